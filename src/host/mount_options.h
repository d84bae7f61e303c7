// A class's or a volume's mountOptions, split as the kernel wants them. Pure.
#pragma once

#include <sys/mount.h>

#include "base/arena.h"
#include "base/err.h"

struct mount_options {
    unsigned long flags; // MS_RDONLY, MS_NOEXEC, MS_NOATIME, ...: these suit a bind mount too
    const char *data;    // the rest, for the filesystem, joined by commas; "" if there is none
};

// Each of `options` (NULL-terminated; NULL for none) may hold several, joined by commas; a comma
// between double quotes is text, as in context="a,b". Options that grant more than a volume should
// have or that harm an image (dev, suid, bind, discard, nobarrier, ...) give -EINVAL.
int mount_options_parse(struct arena *arena, const char *const *options, struct mount_options *ret,
                        struct err *err);
