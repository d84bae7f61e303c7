// Names what changes in a tree, so that the pass under a pause need not look at everything. It
// starts before a walk, which shows it every inode and tells which are out of date already. From
// then on fanotify reports the changes. A watch that may have missed one is lost, for good.
#pragma once

#include "tree/walk.h"

struct change_watch;

// Borrows both directories. NULL if the kernel, the filesystem or Orlop's rights do not allow it.
struct change_watch *change_watch_new(int root_fd, int scratch_fd);
// Can take some milliseconds, so not for a pause. NULL is fine.
void change_watch_free(struct change_watch *watch);

// Call this for each step of the walk but WALK_LEAVE, before the next step.
void change_watch_add(struct change_watch *watch, struct walk *walk);
// The inode has to be looked at, under all its names. One that is not in the tree is ignored.
void change_watch_note_inode(struct change_watch *watch, ino_t inode);
// A name in the directory has come or gone, so all below it has to be looked at too.
void change_watch_note_name(struct change_watch *watch, ino_t directory, const char *name);

// Reads the events so far, and returns all that has to be looked at; NULL if the watch is lost.
const struct walk_choice *change_watch_collect(struct change_watch *watch);
// Whether that leads to every name of the file.
bool change_watch_has_all_names(struct change_watch *watch, ino_t inode);
