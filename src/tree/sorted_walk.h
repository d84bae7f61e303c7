// A walk in order of name, as safe as that of walk.h. Its memory does not grow with the number of
// names, since it keeps them in a spool, and so it is not for the daemon.
#pragma once

#include "base/spool.h"
#include "tree/walk.h"

// Set the first two members, and leave the rest zeroed.
struct sorted_walk {
    int root_fd;
    // Patterns for fnmatch, NULL-terminated. One with a slash is matched against the whole path, as
    // "/a/b", and any other against each name. What matches is passed over, with all below it.
    const char *const *excluded;

    // The current step. Its directory, or on entering the directory itself, is the top of `trail`.
    const char *name;
    struct buf path;    // "" for the root, and else "/a/b"
    struct inode inode; // not on leaving
    struct trail trail;

    bool has_started;
    struct spool names;
    struct buf levels;
};

// Returns WALK_ENTER, WALK_LEAVE, WALK_FILE, WALK_DONE, or a negative errno: -EXDEV for a mount
// point. Names that go meanwhile are left out.
int sorted_walk_next(struct sorted_walk *walk, struct err *err);
// Starts to read the first bytes of the next few files of the current directory, unless the last
// call has covered the current one. The disk then works on many small files at once. Only for a
// tree that nobody else can change.
void sorted_walk_read_ahead(struct sorted_walk *walk);
// Puts the end of the current path before the message.
int sorted_walk_blame(const struct sorted_walk *walk, struct err *err);
void sorted_walk_free(struct sorted_walk *walk);

#define auto_sorted_walk __attribute__((cleanup(sorted_walk_free)))
