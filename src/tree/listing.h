// The names in one directory, a batch at a time, so that memory does not grow with their number. A
// zeroed listing is at the start. It keeps its place when the directory is closed and opened again.
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct listing {
    char *batch;
    uint32_t used, length;
    off_t position;
};

// 1 and a name, valid until the next call; 0 at the end; or a negative errno. Skips "." and "..".
int listing_next(struct listing *listing, int dir_fd, const char **ret_name);
// Gives the memory back, and keeps the place.
void listing_release(struct listing *listing);

#define auto_listing __attribute__((cleanup(listing_release)))
