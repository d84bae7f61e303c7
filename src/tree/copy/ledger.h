// What each inode of a copy was made from, so that a later pass can tell what is still good.
// Entries are keyed by the target's inode number. Every inode that a pass makes gets a fresh entry
// at once, so a reused number never has a stale one.
#pragma once

#include "tree/copy/copy.h"
#include "tree/inode_table.h"

struct ledger_entry {
    ino_t source;
    int64_t changed_ns;   // the source's ctime, from before it was read
    bool settled;         // any later change to the source gives it another ctime
    atomic_bool complete; // data and metadata are all there; a worker may set this
};

// Starts the entry afresh, as incomplete. `source` was taken after `writers->listed_ns`.
struct ledger_entry *ledger_open(struct inode_table *ledger, ino_t target,
                                 const struct inode *source, const struct tree_writers *writers);
// Whether any later change to the inode would give it another ctime.
bool ledger_is_settled(const struct inode *source, const struct tree_writers *writers);
// How long until a new change would be sure to give the inode a different ctime; 0 if it would now.
int64_t ledger_settles_in_ms(const struct inode *source);
// Writes out the file's dirty pages, so that stores through mmap change its ctime. Call this
// between ledger_open and reading a regular file that is in use.
void ledger_write_back_source(struct ledger_entry *entry, int source_fd, bool hurry);
// Whether `target` was made from this inode, in whatever state.
bool ledger_made_from(const struct inode_table *ledger, ino_t target, const struct inode *source);
// Whether `target` is provably a copy of the source as it is now. For a directory that covers its
// metadata and its names, but not the files and directories that have those names.
bool ledger_is_current(const struct inode_table *ledger, ino_t target, const struct inode *source,
                       const struct tree_writers *writers);
