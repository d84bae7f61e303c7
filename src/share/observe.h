// Joins a mount with what the caches and reviews say about it.
#pragma once

#include "share/mounts.h"

struct observation {
    struct mount_decision decision;
    const char *message; // why the files are not current, with the remedy; else NULL
};

// Also takes and drops the mount's grant and backing as it needs them, and has access reviewed anew
// for each version of the backing. If a version is to be written, the backing holds its content.
struct observation mount_observe(struct share_mount *mount, struct arena *arena);

// Sentences that a mount's state and `orlop share check` have in common.
const char *describe_missing_share(struct arena *arena, const struct share_user *user);
const char *describe_backing_trouble(struct arena *arena, enum share_type type,
                                     const struct share *share, const char *refusal);
