// Keeps a copy from pushing the workload's pages out of memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/err.h"

enum { PAGE_CACHE_CHUNK = 2 * 1024 * 1024 }; // the largest folio, with 4 KiB pages

// Turns off the kernel's read-ahead, with POSIX_FADV_RANDOM. Read-ahead would cache pages that the
// copy never drops. It would also run into preallocated space, which SEEK_DATA then reports as
// data.
void page_cache_take_over(int fd);
// Starts to read at most a chunk. Returns whether none of it was cached: then nobody else is using
// it, and the caller drops it after use.
bool page_cache_fetch(int fd, off_t offset, size_t length);
void page_cache_drop(int fd, off_t offset, size_t length);

// The last few ranges written, on their way to the disk. A zeroed one is empty.
struct write_behind {
    struct written_range {
        int fd;
        off_t offset;
        size_t length;
    } ranges[8];
    size_t added, retired;
    size_t bytes; // in the ranges
    int error;    // the first errno
};

// Starts to write the range out; if more than `most_bytes` are under way, waits for the oldest ones
// and drops them. `fd` may then be closed.
void write_behind_add(struct write_behind *behind, int fd, off_t offset, size_t length,
                      size_t most_bytes);
// Waits for all and drops them. Fails if any write did; a later fsync would not tell of it again.
int write_behind_finish(struct write_behind *behind, struct err *err);
