// Preallocates a file's blocks with fallocate. This blocks.
#pragma once

#include <stdint.h>

// Allocates what is missing of the file's first `bytes`, and leaves its size alone. Returns 0, or
// -1 with errno set as by fallocate.
int allocate_holes(int fd, int64_t bytes);
// On btrfs, allocated space holds only for a file that is overwritten in place, and a reflink needs
// both files to agree on that. Call this on the empty file, or on the directory that will hold it.
void allocate_in_place(int fd);
