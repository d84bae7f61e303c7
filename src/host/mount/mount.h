// Making and undoing mounts. These block. A failure leaves nothing mounted.
#pragma once

#include <stdbool.h>

#include "host/mount/mount_options.h"

// Binds the directory or device node `source_fd` (O_PATH will do) onto `target`, which must exist,
// be of the same kind, and not be a symbolic link. `flags` are MS_* as in struct mount_options, and
// add to those of the source's mount. They hold from the first instant, in the copies that
// propagate to other namespaces too. MS_RDONLY does not stop writes to a device node: bind a
// read-only loop device for that.
int mount_bind(int source_fd, const char *target, unsigned long flags, struct err *err);

// Mounts an image's "ext4" or "xfs", always nosuid and nodev, and with what images need: a
// restored XFS mounts beside its source, and ext4 never punches holes to clear its inode tables.
int mount_filesystem(const char *device_path, const char *type, const char *target,
                     const struct mount_options *options, struct err *err);

// As mount_filesystem, attached nowhere. Returns an O_PATH descriptor of its root; the kernel
// unmounts it when the last descriptor inside it is closed.
int mount_detached(const char *device_path, const char *type, bool read_only, struct err *err);

// Makes the whole filesystem that is mounted at `path` read-only, or writable again. Unlike a bind
// mount's flag, that holds in every mount of it. The mount at `path` gets the flag too, which tells
// this from a filesystem that errors have made read-only. -EBUSY if a file is open for writing.
int mount_set_read_only(const char *path, bool read_only, struct err *err);

// -EINVAL if the kernel says that a filesystem of this type never takes one of the options. It
// mounts nothing and is quick, so the loop may call it. An option that fsconfig cannot check is
// accepted.
int mount_check_options(const char *type, const struct mount_options *options, struct err *err);

// Undoes every mount stacked at `target`. Succeeds if there is none, or no such path. Never lazy:
// a mount that is in use gives -EBUSY.
int mount_undo(const char *target, struct err *err);

// Takes the mount with this id of the mount table off `path`, even while it is in use: files that
// are open in it stay so. Returns 1, or 0 if `path` does not lead to that mount.
int mount_detach(const char *path, int id, struct err *err);

// 1 if `path` is a mount of exactly the directory or device node `fd`, else 0 (no such path too),
// or a negative errno.
int mount_shows(const char *path, int fd, struct err *err);

// 1 if this process shares PID 1's mount namespace, 0 if not, or a negative errno.
int mount_namespace_is_init(struct err *err);
