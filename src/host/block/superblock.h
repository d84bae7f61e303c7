// What an image's filesystem says about itself. This blocks.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct superblock {
    int64_t filesystem_bytes; // 0 if the file has no such superblock
    // ext4 goes on after an error, and notes it here until e2fsck has run. XFS stops instead.
    bool has_errors;
    bool was_never_mounted; // only ext4 tells
};

// Of the ext4 or XFS that the file starts with. Returns 0 or a negative errno.
int superblock_read(int fd, const char *fs_type, struct superblock *ret);
