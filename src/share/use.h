// Who mounts which share. Pure.
#pragma once

#include "share/kinds.h"

// What an access review asks about.
struct share_user {
    enum share_type type;
    const char *share;
    const char *namespace, *account;
};

struct share_use {
    struct share_user user;
    const char *pod, *pod_uid;
    bool refresh;
};

// Reads a volume's context, which the result points into. -EINVAL says what to change. Every name
// in the result is a valid one.
int share_use_from_attributes(const struct json *attributes, struct share_use *ret,
                              struct err *err);

// A use is kept as the source of its tmpfs, so the kernel's mount table is the only record: it
// appears and goes with the mount, and cannot be torn or left behind. Later versions must read it.
const char *share_use_encode(struct arena *arena, const struct share_use *use);
// False for the source of any other mount. The result's strings live in the arena.
bool share_use_decode(struct arena *arena, const char *source, struct share_use *ret);

// -EINVAL if the share's reference is blank, or its name is reserved for another target.
int share_validate(enum share_type type, const struct share *share, struct err *err);
