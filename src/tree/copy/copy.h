// Faithful copies of a tree, which may be in use; docs/copies.md lists what they keep. These block.
// One thread at a time drives a copy, and each pass starts and joins its own helpers.
//
// A tree at rest takes one pass. For a tree in use:
//   1. pass, while its users run;
//   2. find the changes: if there are none, the copy is exact already; if catching up would take
//      too long, pass again or give up;
//   3. pause the users, catch up, and resume them.
// Then flush.
#pragma once

#include <sys/types.h>

#include "tree/copy_control.h"

struct tree_copy;

// Descriptors are borrowed until tree_copy_free. They are open directories, not O_PATH.
struct tree_copy_options {
    int source_fd;
    // Empty, and out of reach of the source's users. It takes on the source's metadata.
    int target_fd;
    // An earlier copy that nobody will ever write to, or -1. Without reflinks, a file with the same
    // path, metadata and bytes becomes a hard link to that one's, so set this only if nobody will
    // write to the new copy either. Bytes are compared, unless its ledger vouches for the file.
    int previous_fd;
    int scratch_fd; // a directory for nameless files, with notes that outgrow memory
    // For a tree of at least so many entries, tree_copy_find_changes begins to watch for further
    // changes. 0 for never.
    int64_t watch_from_entries;
    bool drop_selinux_labels;
    struct copy_control *control;
};

// The files that are open or mapped for writing, and so can change without a new ctime. List them
// anew for every call.
struct tree_writers {
    int64_t listed_ns; // clock_wall_ns, read before both the walk and the listing began
    // Whether the file is open or mapped for writing. Each walk asks about every regular file, on
    // the calling thread and before reading it. So the caller may build its list at the first call,
    // and can learn which writers have files in this tree.
    bool (*includes)(void *context, ino_t inode);
    void *context;
};

struct tree_pass {
    int64_t entries, bytes; // what it had to make, and to copy or compare
    bool disturbed;         // it saw the source change; it may also miss a change
    bool was_partial;       // it looked only at what a watch had named
};

struct tree_changes {
    // The copy equals the source as it was at one instant, so no further pass is needed.
    bool quiet;
    int64_t entries, bytes; // what a pass would copy now
    int64_t effort;         // entries and bytes combined, in units of bytes
    int64_t walk_ms;        // how long this walk took; 0 if a watch spares the next pass from it
    int64_t estimated_ms;   // how long that pass would take, going by the earlier ones
    int64_t settles_in_ms;  // until the newest ctime is old enough for a pass to trust it
    int64_t most_bytes;     // what a whole copy takes from the budget, if it shares nothing
};

struct tree_copy *tree_copy_new(const struct tree_copy_options *options);
// Brings the target up to date: exactly, if nothing writes to the source meanwhile. `writers` is
// NULL if there can be none, and `ret` may be NULL. After a failure another pass may follow; the
// caller removes a target that it gives up. Besides the errors of `control`:
//   -EXDEV  the source holds a mount or a nested btrfs subvolume
int tree_copy_pass(struct tree_copy *copy, const struct tree_writers *writers,
                   struct tree_pass *ret, struct err *err);
// Compares the source with what the passes noted. Reads no file's data and writes nothing.
int tree_copy_find_changes(struct tree_copy *copy, const struct tree_writers *writers,
                           struct tree_changes *ret, struct err *err);
// tree_copy_find_changes for use before the first pass. It counts the files that have writers or
// have changed since `listed_ns`, which a second pass would have to copy again. Fails as a pass
// would on a mount.
int tree_copy_preview(struct tree_copy *copy, const struct tree_writers *writers,
                      struct tree_changes *ret, struct err *err);
// For tree_copy_catch_up, which finds only the writers that it is told of here.
void tree_copy_note_writer(struct tree_copy *copy, ino_t inode);
// tree_copy_pass for a source that stands still, after tree_copy_find_changes. If a watch has seen
// all that happened since, it looks only at what changed and at the files that have writers.
int tree_copy_catch_up(struct tree_copy *copy, const struct tree_writers *writers,
                       struct tree_pass *ret, struct err *err);

// Where a copy's ledger is kept. A filesystem that stops uncleanly can keep a write and lose its
// ctime, so the key has to be new whenever the source's filesystem may have been mounted again.
struct ledger_file {
    int dir_fd;
    const char *path;
    uint64_t key;
};

// Before the first pass: files that the previous copy's ledger vouches for are linked unread.
void tree_copy_trust_ledger(struct tree_copy *copy, const struct ledger_file *file);
// After the last pass. It saves nothing for a small copy, or where a ctime proves too little.
void tree_copy_save_ledger(struct tree_copy *copy, const struct ledger_file *file);

// Makes the target durable. It needs nothing from the source, so end a pause first.
int tree_copy_flush(struct tree_copy *copy, struct err *err);
// NULL is fine.
void tree_copy_free(struct tree_copy *copy);

static inline void tree_copy_free_indirect(struct tree_copy **copy)
{
    tree_copy_free(*copy);
}
#define auto_tree_copy __attribute__((cleanup(tree_copy_free_indirect)))
