// Deleting a tree of any depth. It blocks, follows no link and needs no free space.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/err.h"

// Removes `name`, a single component of any type, with all below it: immutable and append-only
// files and btrfs subvolumes too. A missing name succeeds. Flushes nothing. After a failure part of
// the tree is left, and another call carries on. `cancel` may be NULL.
//   -EBUSY  something is mounted there    -ENOTEMPTY  someone keeps adding files    -ECANCELED
int tree_remove(int parent_fd, const char *name, const atomic_bool *cancel, struct err *err);

struct copy_control;

// The same within a copy's deadline. Adds the space of files that lost their last name to *freed.
int tree_remove_counting(int parent_fd, const char *name, const struct copy_control *control,
                         int64_t *freed_bytes, struct err *err);
