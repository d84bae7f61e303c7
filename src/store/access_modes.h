// A claim's access modes as a set, which a record can keep. Pure.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/err.h"

// A set of these. ReadWriteOnce alone is the usual set, and is written as 0.
enum access_mode {
    READ_WRITE_ONCE = 1 << 0,
    READ_WRITE_ONCE_POD = 1 << 1,
    READ_WRITE_MANY = 1 << 2,
    READ_ONLY_MANY = 1 << 3,
};

// `names` is NULL-terminated, or NULL. Unknown names are left out.
unsigned access_modes_parse(const char *const *names);
// NULL-terminated, and never empty. ReadOnlyMany comes last, because the kubelet mounts a
// PersistentVolume by its first mode alone.
const char *const *access_modes_names(struct arena *arena, unsigned modes);
// -EINVAL if a volume of that volume mode cannot have them all.
int access_modes_check(unsigned modes, bool block, struct err *err);
