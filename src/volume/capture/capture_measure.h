// What a snapshot would take, found without writing anything. This blocks, on a worker.
#pragma once

#include <stdatomic.h>

#include "base/err.h"
#include "store/record.h"

// The bytes that a snapshot of the volume would book now, by the same rules as the copy:
//   a btrfs subvolume          nothing
//   a folder                   a little for each name, and without reflinks the data of the files
//                              that differ from the previous snapshot's, which it reads to tell
//   an image, with reflinks    its whole size, which rewriting it would take; overcommit waives it
//   an image, without          the blocks that were ever written
// Descriptors are as in struct capture; `previous_fd` may be -1, and `cancel` NULL. Returns the
// bytes, or a negative errno: -EAGAIN if no amount of space would let the snapshot succeed, since
// the volume holds a mount or a subvolume.
int64_t capture_measure(enum volume_type type, int source_fd, int previous_fd, bool reflinks,
                        const atomic_bool *cancel, struct err *err);
