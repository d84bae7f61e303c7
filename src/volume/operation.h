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
    struct pool *pool;
    struct record record;
    struct list_link link;
};

struct operation {
    const struct operation_type *type;
    struct volumes *volumes;
    // From `begin` on: the pool of its subject or, if that is in none, `wanted_pool`, or that of
    // another of its items, or the pool default. It runs on the workers of that pool's disk.
    struct pool *pool;
    struct jobs *jobs;
    struct pool *wanted_pool; // optional; set it before operation_start
    struct booking *bookings; // one for each of the node's pools
    // Optional, in one of those pools: for copies besides the item that space is set aside for.
    struct booking second_booking;
    struct arena arena; // holds the operation itself
    // The first of its locks. The subject names the operation, and its record goes to the waiters.
    struct lock subject;
    struct lock_request request;
    struct cut *cut;    // while its worker waits in operation_hold_mounts, or holds the mounts
    const char *inputs; // operations of one type on one subject join if these are equal
    enum job_lane lane; // JOB_SHORT, unless `begin` chooses another
    atomic_bool cancel;
    bool needs_space;    // `begin` admits or books space, so the free space is read just before it
    bool spares_kept;    // it fails for lack of space rather than have kept items give way
    bool mounts_subject; // so it ends the exports that read the volume in place
    bool unstages_subject;
    atomic_bool refuses_mounts; // a move, which waits for its subject's pods to stop
    int64_t refused_mount_ms;   // by clock_steady_ms: when it first did so
    void (*relocked)(struct operation *operation); // see operation_relock
    bool found_unmountable;                        // the filesystem in its subject's image

    // See operation_continue_unlocked.
    int (*unlocked_run)(struct operation *operation, struct err *err);
    bool unlocked;
    bool reads_in_place;       // its subject is a volume that no pod may write to meanwhile
    bool borrows_filesystem;   // of an image among its volumes, which may be mounted
    atomic_bool lost_to_mount; // why it was cancelled
    bool holds_erased_data;    // which gives its space back only when the operation ends

    struct record record; // the worker's own copy of the subject's
    struct list outcomes; // at most one for each item and pool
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

// NOLINTBEGIN(bugprone-macro-parentheses)
// Those of the pools that the operation has to do with.
#define BOOKINGS_FOREACH(each, operation)                                                          \
    for (struct booking *each = (operation)->bookings;                                             \
         each < (operation)->bookings + (operation)->volumes->pool_count; each++)                  \
        if (each->pool)
// NOLINTEND(bugprone-macro-parentheses)

// The result is zeroed beyond its struct operation. Copy the inputs into its arena, then start it.
void *operation_new(struct volumes *volumes, const struct operation_type *type,
                    struct lock subject);
// Before operation_start: asks for one more lock. The id is copied.
void operation_add_lock(struct operation *operation, struct lock lock);
void operation_start(struct operation *operation, struct waiter waiter);
// For `begin`: keeps the pool's store open until the operation ends. The pool must be present. The
// runner has done so for `wanted_pool` and for the pools of the items that are locked.
struct booking *operation_involve(struct operation *operation, struct pool *pool);
bool operation_involves(const struct operation *operation, const struct disk *disk);
// The pool has been lost.
void operations_cancel_in(struct pool *pool);
// On the loop, while the worker sleeps in jobs_call_loop: gives up the locks, and queues for these,
// which are borrowed. `granted` runs once it has them, perhaps inside this call.
void operation_relock(struct operation *operation, struct lock *locks, size_t count,
                      void (*granted)(struct operation *operation));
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
// The same for an item in another pool than the operation's.
void operation_report_in(struct operation *operation, struct pool *pool, enum item_change change,
                         const struct record *record);
// Whether the last change that was reported for the subject is ITEM_STORED.
bool operation_has_stored(const struct operation *operation);
// Whether an operation other than a measurement would keep a new request for the lock waiting.
bool operations_block(const struct volumes *volumes, struct lock wanted);
