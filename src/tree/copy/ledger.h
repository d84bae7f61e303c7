// What each inode of a copy was made from, so that a later pass can tell what is still good.
// Entries are keyed by the target's inode number. Every inode that a pass makes gets a fresh entry
// at once, so a reused number never has a stale one. Any thread may use a ledger.
#pragma once

#include <pthread.h>

#include "tree/copy/copy.h"
#include "tree/copy/notes.h"
#include "tree/inode.h"

struct ledger_entry {
    ino_t source;       // 0 if there is no entry
    int64_t changed_ns; // the source's ctime, from before it was read
    bool settled;       // any later change to the source gives it another ctime
    bool complete;      // data and metadata are all there
};

struct ledger {
    pthread_mutex_t lock;
    struct notes notes;
};

void ledger_init(struct ledger *ledger, int scratch_fd);
void ledger_free(struct ledger *ledger);
struct ledger_entry ledger_get(struct ledger *ledger, ino_t target);
void ledger_put(struct ledger *ledger, ino_t target, const struct ledger_entry *entry);
// Fails if an entry has been lost. The ledger is empty from then on.
int ledger_check(struct ledger *ledger, struct err *err);

// Starts the entry afresh, as incomplete. `source` was taken after `writers->listed_ns`.
struct ledger_entry ledger_open(struct ledger *ledger, ino_t target, const struct inode *source,
                                const struct tree_writers *writers);
// Whether any later change to the inode would give it another ctime.
bool ledger_is_settled(const struct inode *source, const struct tree_writers *writers);
// How long until a new change would be sure to give the inode a different ctime; 0 if it would now.
int64_t ledger_settles_in_ms(const struct inode *source);
// Writes out the file's dirty pages, so that stores through mmap change its ctime. Call this
// between ledger_open and reading a regular file that is in use, and put the entry afterwards.
void ledger_write_back_source(struct ledger_entry *entry, int source_fd, bool hurry);
// Whether `target` is provably a copy of the source as it is now. For a directory that covers its
// metadata and its names, but not the files and directories that have those names.
bool ledger_is_current(struct ledger *ledger, ino_t target, const struct inode *source,
                       const struct tree_writers *writers);
