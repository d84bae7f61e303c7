// A class's or a volume's mountOptions, split as the kernel wants them. Pure.
#pragma once

#include <stdbool.h>
#include <sys/mount.h>

#include "base/arena.h"
#include "base/err.h"

struct mount_options {
    unsigned long flags; // MS_RDONLY, MS_NOEXEC, MS_NOATIME, ...: these suit a bind mount too
    const char *data;    // the rest, for the filesystem, joined by commas; "" if there is none
};

// Each of `options` (NULL-terminated; NULL for none) may hold several, joined by commas; a comma
// between double quotes is text, as in context="a,b". Options that grant more than a volume should
// have or that harm an image (dev, suid, bind, discard, nobarrier, ...) give -EINVAL. Those that
// only mount(8) knows (_netdev, nofail, x-*, ...) are left out.
int mount_options_parse(struct arena *arena, const char *const *options, struct mount_options *ret,
                        struct err *err);
// Takes the next option off a struct mount_options' `data`; NULL at its end.
const char *mount_option_next(struct arena *arena, const char **data);
// Whether it is for SELinux, and not for the filesystem.
bool mount_option_is_label(const char *option);

// The MS_* flags in a mount's own options, as the mount table gives them.
unsigned long mount_flags_parse(const char *text);
// Whether an existing mount, with the flags `present`, matches a request for `wanted` on a source
// whose own mount has the flags `inherited`. Read-only, nosuid and nodev are not compared.
bool mount_flags_fit(unsigned long present, unsigned long wanted, unsigned long inherited);
