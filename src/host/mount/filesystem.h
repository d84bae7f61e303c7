// What kind of filesystem a directory is on, and whether it is the one that was meant. These block.
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "host/mount/mount_table.h"

// "ext4" (ext2 and ext3 too), "xfs", "btrfs", "f2fs", "tmpfs", "overlay", ... or "unknown". Static.
const char *filesystem_type(int fd);
// Whether the filesystem has shut itself down after an error, and fails every call.
bool filesystem_has_stopped(const char *path);
// Whether an ext4 that is mounted from this device has met errors since its last repair. Its
// superblock on the disk shows that only after the next flush.
bool filesystem_has_errors(const char *device_path);
// -EROFS or -EIO if the filesystem that holds this regular file refuses writes; else 0. It writes
// nothing.
int filesystem_check_writable(const char *file);

enum filesystem_fault {
    FILESYSTEM_READ_ONLY = 1,
    FILESYSTEM_STOPPED = 2,
    FILESYSTEM_FULL = 4,
    FILESYSTEM_OUT_OF_INODES = 8,
};

// A set of those. `file_name` is that of a regular file in the directory.
unsigned filesystem_faults(const char *directory, const char *file_name);
// Whether the disk that the filesystem was mounted from has been unplugged.
bool filesystem_has_lost_disk(const struct mount_entry *mount);

// Resolves the links in as much of the path as exists, and drops trailing slashes.
const char *path_resolve_existing(struct arena *arena, const char *path);

// The disk that /etc/fstab has for the mount point, if that is certain not to be plugged in.
const char *fstab_missing_device(struct arena *arena, const char *mount_point);
// The mount point at or above `path` that /etc/fstab lists but that is not mounted, or NULL. The
// path need not exist. `nofail` and `noauto` entries count: they are how a data disk goes missing.
const char *fstab_missing_mount(struct arena *arena, const char *path);
// The same, given the file's text and the mount table.
const char *fstab_find_missing(struct arena *arena, const char *fstab,
                               const struct mount_table *table, const char *path);
