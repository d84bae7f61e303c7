// The tmpfs of one volume. These block.
#pragma once

#include <sys/types.h>

#include "base/err.h"

// Makes the directory `target` if need be, and mounts a tmpfs with room for two versions of the
// largest content, and under SELinux with a label that pods may read. A failure leaves nothing
// mounted.
int tmpfs_mount(const char *target, const char *source, dev_t *ret_device, struct err *err);
// A descriptor of `target`; -ESTALE if that tmpfs is no longer there, since writing to what lies
// beneath it would put secrets on a disk.
int tmpfs_open(const char *target, dev_t device, struct err *err);
// Unmounts and removes `target`. Succeeds if that has been done.
int tmpfs_remove(const char *target, struct err *err);
