// What a mount should hold, given what is known. Pure.
#pragma once

#include "share/review.h"

// What the API server has said of an object. An outage makes it unknown, never missing.
enum presence { PRESENCE_UNKNOWN, PRESENCE_MISSING, PRESENCE_UNUSABLE, PRESENCE_THERE };

struct mount_facts {
    bool disabled;
    enum verdict verdict;
    enum presence share, backing;
    bool refresh;
    bool filled;
    bool retargeted; // filled from another object than the share now refers to
};

enum mount_state {
    MOUNT_WAITING,
    MOUNT_CURRENT,
    MOUNT_PINNED,
    MOUNT_DISABLED,
    MOUNT_DENIED,
    MOUNT_SHARE_MISSING,
    MOUNT_SHARE_INVALID,
    MOUNT_BACKING_MISSING,
    MOUNT_BACKING_UNREADABLE,
    MOUNT_WRITE_FAILED, // set by mounts.c after a failure, never by mount_decide
};

struct mount_decision {
    enum mount_state state;
    enum { FILES_KEEP, FILES_CLEAR, FILES_WRITE } files;
};

struct mount_decision mount_decide(const struct mount_facts *facts);
// One word, for `orlop share list`.
const char *mount_state_name(enum mount_state state);
