// Where a file has data. These block. SEEK_DATA alone will not do: space that was allocated but
// never written passes for data once somebody has read it, as long as it stays cached.
#pragma once

#include <sys/types.h>

#include "base/err.h"

// Moves forwards through one file. Start with only `fd` and `size` set.
struct file_data {
    int fd;
    off_t size;       // nothing from here on is looked at; the file may be shrinking
    off_t start, end; // the range that was found; both are `size` if there is no more
    off_t hole;       // private: where the kernel sees the next hole
};

// Finds the first data from `offset` on. All that it skips reads as zeros. Returns 1, or 0 if there
// is no more, or a negative errno.
int file_data_seek(struct file_data *data, off_t offset, struct err *err);
// The same for two files of one size, and skips only what is a hole in both. Moves *offset to the
// start of the range.
int file_data_seek_either(struct file_data *a, struct file_data *b, off_t *offset, off_t *ret_end,
                          struct err *err);
