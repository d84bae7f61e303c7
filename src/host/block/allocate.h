// Preallocates a file's blocks with fallocate. This blocks.
#pragma once

#include <stdint.h>

// Allocates what is missing of the file's first `bytes`, and leaves its size alone. Returns 0, or
// -1 with errno set as by fallocate.
int allocate_holes(int fd, int64_t bytes);
