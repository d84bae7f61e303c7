// The lock table: which operations may work on an item at the same time. lock.c explains the rules.
// It belongs to the loop, and nothing in it blocks.
#pragma once

#include "base/list.h"
#include "store/record.h"

// What an operation does to an item.
enum access {
    ACCESS_COPY,    // reads the data, perhaps for hours
    ACCESS_CUT,     // needs the mounts to stay as they are, during part of a copy
    ACCESS_MOUNT,   // makes or undoes a mount
    ACCESS_RECORD,  // edits the record
    ACCESS_INSPECT, // opens the loop device or a mount, which would make an unmount fail
    ACCESS_WALK,    // measures a directory, and does not mind what happens to it meanwhile
    ACCESS_REPLACE, // grows or replaces the data, or needs it to have no user
    ACCESS_CREATE,
    ACCESS_DELETE, // the only one that may remove a known item, since that frees its struct item
    ACCESSES
};

struct lock {
    enum item_kind kind;
    const char *id;
    enum access access;
};

// Locks that are granted all at once or not at all. The caller owns it.
struct lock_request {
    struct lock *locks;
    size_t count;
    bool is_granted;
    struct list_link link;
};

// Zeroed, it is empty.
struct lock_table {
    struct list requests; // granted and waiting, oldest first
};

// The request waits until lock_table_try_grant succeeds.
void lock_table_add(struct lock_table *table, struct lock_request *request);
// Try the waiting requests afterwards.
void lock_table_remove(struct lock_table *table, struct lock_request *request);
bool lock_table_try_grant(struct lock_table *table, struct lock_request *request);
// Whether the request, which is in the table, could have this lock too.
bool lock_table_allows(const struct lock_table *table, const struct lock_request *request,
                       const struct lock *wanted);

// Whether a later request for the lock has to wait for this one.
bool lock_request_blocks(const struct lock_request *request, const struct lock *wanted);
bool lock_is_on_same_item(const struct lock *a, const struct lock *b);
