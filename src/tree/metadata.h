// Owner, mode, times and extended attributes, which include ACLs and file capabilities. Descriptors
// may be O_PATH, and of any type. Inode flags and project ids are never copied.
#pragma once

#include "base/err.h"
#include "tree/inode.h"

// Comes after the data, since a write changes times and clears privileges. Removes attributes that
// the source lacks, such as an inherited ACL. A negative `source_fd` leaves attributes alone.
int metadata_copy(int source_fd, const struct inode *source, int target_fd, bool drop_selinux_label,
                  struct err *err);
// 1 if metadata_copy would change nothing but the access time, else 0, or a negative errno.
int metadata_equal(int source_fd, const struct inode *source, int target_fd,
                   const struct inode *target, bool drop_selinux_label, struct err *err);
