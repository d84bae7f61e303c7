// The store on disk: items that appear and go by one rename. docs/store.md describes the layout.
// All calls block. Any thread may make them, one at a time for each item.
#pragma once

#include <stdatomic.h>

#include "base/err.h"
#include "store/record.h"

// Beside the record in an item's directory: a directory, a btrfs subvolume or an image file.
#define ITEM_DATA "data"

#define STORE_IDENTITY_FILE "store.json"

enum { STORE_ID_DIGITS = 16 };

struct store {
    char id[STORE_ID_DIGITS + 1];
    char node_id[STORE_ID_DIGITS + 1]; // of the default store; empty in that one itself
    uint64_t opening_id; // random, and new whenever its filesystem may have been mounted again
    volume_type_finder *find_type; // a record of any other type counts as damaged
    int root_fd;                   // holds the lock
    int incoming_fd, trash_fd;
    int items_fd[ITEM_KINDS];
    struct item_directory
        *item_directories[ITEM_KINDS];     // the same directories, for changing and flushing
    struct item_directory *kept_directory; // see kept_files.h
    struct item_directory *root_directory; // which that is made in
    struct journal *journal;               // see moves.h
};

// Makes the store at first boot, locks it (-EBUSY if it is taken), and moves what a crash left
// unfinished to the trash. -ENOMEDIUM if the store's disk seems to be missing.
int store_open(const char *path, const char *marker_dir, volume_type_finder *find_type,
               struct store *ret, struct err *err);
// What a pool's store has to be. The pool default is opened by store_open.
struct pool_identity {
    const char *node_id; // that of the default store
    bool must_exist;     // nothing is made, since the pool has been seen before
    const char *id;      // empty if any will do
    int label_fd;        // a new store gets this directory's SELinux label
};

// The same for any other pool. -ENOMEDIUM if it is missing or is another one.
int store_open_pool(const char *path, const struct pool_identity *wanted,
                    volume_type_finder *find_type, struct store *ret, struct err *err);
void store_close(struct store *store);
// "volumes" or "snapshots"
const char *store_directory_name(enum item_kind kind);

int store_read(const struct store *store, enum item_kind kind, const char *id, struct arena *arena,
               struct record *ret, struct err *err);
// Returns a descriptor. `access` is O_RDONLY or, for an image, O_RDWR. -EUCLEAN if the data is
// gone.
int store_open_data(const struct store *store, const struct record *record, int access,
                    struct err *err);
// After a failure the record on disk is whole, and either old or new.
int store_update(const struct store *store, const struct record *record, struct err *err);
// For a record that needs no update: the Orlop that wrote it may have been killed before its flush.
int store_flush_record(const struct store *store, const struct record *record, struct err *err);
// Makes durable which items of the kind exist.
int store_flush(const struct store *store, enum item_kind kind, struct err *err);
// The same for every kind, and for the kept items.
int store_flush_all(const struct store *store, struct err *err);

// Keeps the item's data whole for a reader: the item may go to the trash, but stays there until
// store_unpin. Returns a descriptor.
int store_pin(const struct store *store, const struct record *record, struct err *err);
void store_unpin(int *pin_fd);
bool store_is_pinned(const struct store *store, const struct record *record);

// An item under construction: a directory under incoming/, in which the caller makes ITEM_DATA.
struct draft {
    int fd;
    bool in_incoming;
    char name[STORE_ID_DIGITS + 1];
};

int draft_begin(const struct store *store, struct draft *ret, struct err *err);
// Puts the draft in place with this record. Its data must be flushed, but for the top directory of
// a directory volume. *ret_placed tells whether the item is there now: after a failure it is not,
// unless taking it back failed as well.
int draft_commit(const struct store *store, struct draft *draft, const struct record *record,
                 bool *ret_placed, struct err *err);
// The first half of that, for a draft that moves.h puts in place. If it replaces the item of its id
// in the store `replaced_in`, it takes over the unknown members of that one's record.
int draft_seal(const struct draft *draft, const struct record *record,
               const struct store *replaced_in, struct err *err);
// Ends every draft that was begun. One that was not committed moves to the trash.
void draft_end(const struct store *store, struct draft *draft);

// Moves the item to the trash, even with no free byte left. *ret_gone tells whether it has moved;
// only success makes that durable.
int store_remove(const struct store *store, enum item_kind kind, const char *id, bool *ret_gone,
                 struct err *err);
