// What files will take once they are copied. It is the same whichever filesystem has them now, and
// however that packs or compresses them: whole blocks of 4 KiB, as on ext4.
#pragma once

#include "tree/copy_control.h"
#include "tree/metadata.h"

enum { FOOTPRINT_BLOCK = 4096 };

// The top directory, which every volume has anyway, is not counted.
struct footprint {
    int64_t bytes, inodes;
};

// The blocks that a stretch of a file's data adds to those of the one before, which ended at
// `previous_end`.
int64_t footprint_of_data(int64_t previous_end, int64_t offset, int64_t length);
// `content_bytes` is the sum of that for a regular file, and the length of a symbolic link.
int64_t footprint_of_inode(mode_t mode, const char *name, int64_t content_bytes,
                           const struct attribute *attributes);
// The space that each additional hard link takes.
int64_t footprint_of_name(const char *name);

// Leaves out what is mounted below the directory. `cancel` may be NULL. This blocks.
int tree_footprint(int dir_fd, const atomic_bool *cancel, struct footprint *ret, struct err *err);
