// The directories from a root down to one deep inside it. Only the root and the deepest few stay
// open; the others are reopened on the way back up, and checked by device and inode number.
#pragma once

#include "base/buf.h"
#include "tree/inode.h"
#include "tree/listing.h"

struct trail_level {
    int fd; // negative while closed; at the top, that means that the directory has moved or gone
    dev_t device;
    ino_t number;
    size_t name_offset; // in the trail's `names`
    struct listing listing;
    // In a walk of chosen names: this directory's choice, and the next name in it.
    const struct walk_choice *choice, *next_choice;
    uint32_t path_id; // in a path log; 0 until it is logged
};

// A zeroed trail is empty.
struct trail {
    struct trail_level *levels;
    size_t count, capacity;
    struct buf names; // each ends in a NUL
};

// Opens the root anew, so the caller's descriptor keeps its position. Failures, here and below,
// are a negative errno.
int trail_start(struct trail *trail, int root_fd, struct inode *ret);
// A failure changes nothing.
int trail_push(struct trail *trail, const char *name, struct inode *ret);
// Returns to the parent, if any. Failing to find it again is no error; see `fd` above.
// Unless `ret_left_fd` is NULL, the caller gets the descriptor of the directory that was left.
int trail_pop(struct trail *trail, int *ret_left_fd);
void trail_free(struct trail *trail);

static inline struct trail_level *trail_top(const struct trail *trail)
{
    return &trail->levels[trail->count - 1];
}

static inline const char *trail_name(const struct trail *trail, size_t level)
{
    return trail->names.data + trail->levels[level].name_offset;
}

// Whether opening a directory failed because the name is gone, or now means something else.
bool trail_name_changed(int negative_errno);

#define auto_trail __attribute__((cleanup(trail_free)))
