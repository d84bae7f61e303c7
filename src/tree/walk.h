// The one walk over a tree: depth first, in no order, and relative to descriptors. Pods own what it
// walks and Orlop is root, so it follows no link, crosses no mount and opens nothing but
// directories. It holds ten descriptors at any depth. Names that come or go meanwhile may be missed
// or repeated.
#pragma once

#include <limits.h>

#include "base/err.h"
#include "tree/trail.h"

enum walk_step {
    WALK_DONE,
    WALK_ENTER, // a directory, before its contents; the root comes first
    WALK_LEAVE, // the same directory, after them
    WALK_FILE,  // anything else, of any type
    WALK_MOUNT, // a mount point, which is not entered
};

// A tree of names, to which a walk can be kept.
struct walk_choice {
    const char *name;
    bool is_whole; // takes in everything below it
    struct walk_choice *first_child, *next;
};

// The first four fields describe the current step, and are valid until the next.
struct walk {
    char name[NAME_MAX + 1]; // "." for the root
    struct inode inode;      // not on leaving
    // The directory that holds `name`; not on entering. On leaving it is negative for the root, and
    // for a directory that has moved or gone.
    int parent_fd;
    int dir_fd; // on entering and leaving, the directory itself; negative if it has moved or gone

    bool disturbed; // something changed under the walk, so it has missed names
    struct trail trail;
    const struct walk_choice *root_choice; // may be set before the first step; NULL for all names
    int root_fd;
    enum walk_step step;
};

// Borrows `root_fd`.
struct walk walk_start(int root_fd);
// Returns an `enum walk_step`, or a negative errno. Stop at WALK_DONE or a failure.
int walk_next(struct walk *walk, struct err *err);
// After WALK_FILE: pins what has the name now, as inode_pin does, and describes that in `inode`.
// -ENOENT, which is no failure of the walk: it has gone, or has become a directory.
int walk_pin(struct walk *walk, struct err *err);
// After WALK_ENTER: visits all below that directory, whatever was chosen.
void walk_choose_all(struct walk *walk);
void walk_free(struct walk *walk);

// The current step's path, for messages: plain ASCII, and without its start if it is long.
struct walk_path {
    char text[160];
};
struct walk_path walk_path(const struct walk *walk);

#define auto_walk __attribute__((cleanup(walk_free)))
