// The kernel's mount table, as this process sees it. Any thread may read one; it is a copy, lives
// in the arena, and does not follow later changes.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/err.h"

struct mount_entry {
    int id, parent_id;
    dev_t device;     // the filesystem's; on btrfs, stat() reports another for each subvolume
    const char *root; // what is mounted, as a path within its filesystem
    const char *path; // where, without symbolic links
    const char *type, *source;
    const char *options; // of the mount itself, such as "rw,noexec,relatime"
    bool read_only;      // the mount, or its whole filesystem
    bool mount_read_only, filesystem_read_only;
};

struct mount_table {
    struct mount_entry *entries;
    size_t count;
};

int mount_table_read(struct arena *arena, struct mount_table *ret, struct err *err);
// `text` has the format of /proc/self/mountinfo.
int mount_table_parse(struct arena *arena, const char *text, struct mount_table *ret,
                      struct err *err);

// The topmost mount at exactly `path`, whose parents may be symbolic links; NULL if there is none.
const struct mount_entry *mount_table_at(const struct mount_table *table, const char *path);
// The topmost mount that holds `path`, going by its text alone, so that a dead filesystem or an
// automount on the way is not touched.
const struct mount_entry *mount_table_above(const struct mount_table *table, const char *path);
// The table also lists mounts that a later one, at a directory above them, has covered. These two
// ask the kernel what a path leads to, and so block. They fail if it cannot tell them, as when
// descriptors have run out.
int mount_table_visible_at(const struct mount_table *table, const char *path,
                           const struct mount_entry **ret, struct err *err);
// Advances a NULL-terminated vector to its first mount that is not covered, or to its end.
int mounts_skip_covered(const struct mount_entry ***mounts, bool skip_read_only, struct err *err);
// The mount that `fd` was opened through, or NULL.
const struct mount_entry *mount_table_holding(const struct mount_table *table, int fd);

// Where `path`, which must be at or below the mount's own, lies within the mount's filesystem.
const char *mount_entry_inner_path(struct arena *arena, const struct mount_entry *mount,
                                   const char *path);

// The next two give NULL-terminated vectors. Propagation can show one mount at several paths.
// The bind mounts of the directory or device node `fd`, and of anything below it (a pod's subPath).
int mount_table_binds_of(const struct mount_table *table, int fd, struct arena *arena,
                         const struct mount_entry ***ret, struct err *err);
// Every mount of the filesystem that lies on the block device.
const struct mount_entry **mount_table_on_device(const struct mount_table *table, dev_t device,
                                                 struct arena *arena);

// Cuts the next field off a line of the mount table or of /etc/fstab, in place, and decodes its
// octal escapes. NULL at the end of the line.
char *mount_field_next(char **line, const char *separators);

// Whether `path` is `folder` or lies below it, going by their text.
bool path_is_within(const char *path, const char *directory);
