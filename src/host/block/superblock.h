// What an image's filesystem says about itself. This blocks.
#pragma once

#include <stdint.h>

// The size of the ext4 or XFS that the file starts with; 0 if it has no such superblock, or a
// negative errno.
int64_t superblock_filesystem_bytes(int fd, const char *fs_type);
