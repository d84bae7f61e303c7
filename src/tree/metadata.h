// Owner, mode, times and extended attributes, which include ACLs and file capabilities. Descriptors
// may be O_PATH, and of any type. Inode flags and project ids are never copied, and an
// attribute that only some filesystems know is left out on the others.
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "tree/inode.h"

// Comes after the data, since a write changes times and clears privileges. Removes attributes that
// the source lacks, such as an inherited ACL. A negative `source_fd` leaves attributes alone.
int metadata_copy(int source_fd, const struct inode *source, int target_fd, bool drop_selinux_label,
                  struct err *err);
// Whether type, mode, owner, size and time of modification are the same.
bool metadata_status_equal(const struct inode *a, const struct inode *b);
// 1 if metadata_copy would change nothing but the access time, else 0, or a negative errno.
int metadata_equal(int source_fd, const struct inode *source, int target_fd,
                   const struct inode *target, bool drop_selinux_label, struct err *err);

// The two halves of metadata_copy, for what travels through an archive.
struct attribute {
    struct attribute *next;
    const char *name, *value;
    size_t length;
};

bool metadata_is_copied(const char *attribute_name, bool drop_selinux_label);
int metadata_read_attributes(int fd, bool drop_selinux_label, struct arena *arena,
                             struct attribute **ret, struct err *err);
// `attributes` points to the list, or is NULL to leave them alone.
int metadata_apply(const struct inode *source, struct attribute *const *attributes, int target_fd,
                   bool drop_selinux_label, struct err *err);
