// The runner behind every call in volume.h: locks, joining, workers and completion.
#pragma once

#include "volume/space.h"
#include "volume/state.h"

struct operation;

struct operation_type {
    const char *verb; // for messages: "create"
    size_t size;      // of the structure that starts with the struct operation
    // On the loop, once the locks are held: checks, and gathers what `run` needs.
    int (*begin)(struct operation *operation, struct err *err);
    // On a worker, unless `begin` failed.
    int (*run)(struct operation *operation, struct err *err);
    // Optional. On the loop, after the outcomes have been applied and before the waiters hear.
    void (*end)(struct operation *operation);
};

enum item_change { ITEM_STORED, ITEM_REMOVED };

// What an operation has done to one item on disk. It counts even if the operation fails later.
struct outcome {
    enum item_change change;
    struct record record;
    struct list_link link;
};

struct operation {
    const struct operation_type *type;
    struct volumes *volumes;
    struct pool *pool;  // of its subject
    struct arena arena; // holds the operation itself
    // The first of its locks. The subject names the operation, and its record goes to the waiters.
    struct lock subject;
    struct lock_request request;
    struct cut *cut;    // while its worker waits in operation_hold_mounts, or holds the mounts
    const char *inputs; // operations of one type on one subject join if these are equal
    enum job_lane lane; // JOB_SHORT, unless `begin` chooses another
    atomic_bool cancel;
    _Atomic int64_t claimed_bytes; // space set aside for it while it runs
    struct space_budget budget;
    struct space_reading space_afterwards;
    bool needs_space; // `begin` admits or books space, so the free space is read just before it
    // Kept items have been measured for it, or have given way. `begin` runs again after each.
    bool has_awaited_kept, has_made_room;
    bool spares_kept;    // it fails for lack of space rather than have kept items give way
    bool mounts_subject; // so it ends the exports that read the volume in place
    bool unstages_subject;
    bool found_unmountable; // the filesystem in its subject's image

    // See operation_continue_unlocked.
    int (*unlocked_run)(struct operation *operation, struct err *err);
    bool unlocked;
    bool reads_in_place;       // its subject is a volume that no pod may write to meanwhile
    bool borrows_filesystem;   // of an image among its volumes, which may be mounted
    atomic_bool lost_to_mount; // why it was cancelled
    bool holds_erased_data;    // which gives its space back only when the operation ends

    struct record record; // the worker's own copy of the subject's
    struct list outcomes; // at most one for each item
    bool left_trash;
    struct volume_usage *usage; // what a measurement found

    int64_t asked_ms; // by clock_steady_ms
    bool running;
    struct err err;
    struct list waiters;
    struct job job;
    struct list_link link;
};

// One of the two callbacks is set.
struct waiter {
    struct volume_waiter for_record;
    void (*for_usage)(void *context, const struct volume_usage *usage, const struct err *err);
    const struct operation *operation; // operation_start sets it
};

// The result is zeroed beyond its struct operation. Copy the inputs into its arena, then start it.
void *operation_new(struct volumes *volumes, const struct operation_type *type,
                    struct lock subject);
// Before operation_start: asks for one more lock. The id is copied.
void operation_add_lock(struct operation *operation, struct lock lock);
void operation_start(struct operation *operation, struct waiter waiter);
// For `begin`: takes one more lock if nothing stands in its way.
bool operation_try_lock(struct operation *operation, struct lock lock);
// For `run`: takes ACCESS_CUT on all the volumes on which the operation has ACCESS_COPY. The worker
// sleeps until mounts that are under way, and the cut of another copy, have ended. Release them
// before `run` returns.
int operation_hold_mounts(struct operation *operation, struct err *err);
void operation_release_mounts(struct operation *operation);
// For `run`, which must then return 0: the operation gives up its locks, and `next` runs on a
// worker whatever happens. Work at a client's pace belongs there. It may use no struct item, and
// only data that it has copied or pinned.
void operation_continue_unlocked(struct operation *operation,
                                 int (*next)(struct operation *operation, struct err *err));
// For `begin`: finds the subject and copies its record, or fails as item_require does.
struct item *operation_load(struct operation *operation, struct err *err);
// For `run`: makes `changed` the subject's record, durably.
int operation_update(struct operation *operation, const struct record *changed, struct err *err);
// For `run`: notes a change on disk to an item that the operation has locked. The record's strings
// must last as long as the operation.
void operation_report(struct operation *operation, enum item_change change,
                      const struct record *record);
// Whether the last change that was reported for the subject is ITEM_STORED.
bool operation_has_stored(const struct operation *operation);
// Whether an operation other than a measurement would keep a new request for the lock waiting.
bool operations_block(const struct volumes *volumes, struct lock wanted);
