// The runner behind every call in volume.h: locks, joining, workers and completion.
#pragma once

#include "volume/space.h"
#include "volume/state.h"

// What an operation does to an item, which decides what may run beside it.
enum access {
    ACCESS_NONE,
    ACCESS_COPY,   // reads the data; goes with other copies and with mounts
    ACCESS_MOUNT,  // changes mounts or the record; never waits behind what waits for a copy
    ACCESS_RESIZE, // alone
    ACCESS_CREATE, // alone
    ACCESS_DELETE, // alone; the only one that may remove a known item, since that frees it
};

struct lock {
    enum item_kind kind;
    const char *id;
    enum access access;
};

enum { LOCK_SUBJECT, LOCK_SOURCE, LOCK_PREVIOUS, LOCKS };

struct operation;

struct operation_type {
    const char *verb; // for messages: "create"
    size_t size;      // of the structure that starts with the struct operation
    // On the loop, once the locks are held: checks, and gathers what `run` needs.
    int (*begin)(struct operation *operation, struct err *err);
    // On a worker, unless `begin` failed.
    int (*run)(struct operation *operation, struct err *err);
    // Optional. On the loop, after the outcome has been applied and before the waiters hear.
    void (*end)(struct operation *operation);
};

enum outcome { OUTCOME_UNCHANGED, OUTCOME_STORED, OUTCOME_REMOVED };

struct operation {
    const struct operation_type *type;
    struct volumes *volumes;
    struct pool *pool;  // of its subject
    struct arena arena; // holds the operation itself
    struct lock locks[LOCKS];
    const char *inputs; // operations of one type on one subject join if these are equal
    enum job_lane lane; // JOB_SHORT, unless `begin` chooses another
    atomic_bool cancel;
    _Atomic int64_t claimed_bytes; // space set aside for it while it runs
    struct space_budget budget;
    bool mounts_subject;    // so it ends the exports that read the volume in place
    bool found_unmountable; // the filesystem in its subject's image

    // See operation_continue_unlocked.
    int (*unlocked_run)(struct operation *operation, struct err *err);
    bool unlocked;
    bool reads_in_place;       // its subject is a volume that no pod may write to meanwhile
    atomic_bool lost_to_mount; // why it was cancelled
    bool holds_erased_data;    // which gives its space back only when the operation ends

    // The worker's own copy of the subject's record, and what became of that on disk. The outcome
    // counts even if the operation fails later.
    struct record record;
    enum outcome outcome;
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
    struct list_link link;
};

// The result is zeroed beyond its struct operation. Copy the inputs into its arena, then start it.
void *operation_new(struct volumes *volumes, const struct operation_type *type,
                    struct lock subject);
void operation_start(struct operation *operation, struct waiter waiter);
// For `begin`: takes one more lock if nothing stands in its way.
bool operation_try_lock(struct operation *operation, size_t slot, struct lock lock);
// For `run`, which must then return 0: the operation gives up its locks, and `next` runs on a
// worker whatever happens. Work at a client's pace belongs there. It may use no struct item, and
// only data that it has copied or pinned.
void operation_continue_unlocked(struct operation *operation,
                                 int (*next)(struct operation *operation, struct err *err));
// For `begin`: finds the subject and copies its record, or fails as item_require does.
struct item *operation_load(struct operation *operation, struct err *err);
// For `run`: makes `changed` the subject's record, durably.
int operation_update(struct operation *operation, const struct record *changed, struct err *err);
// A copy of a NULL-terminated vector in the operation's arena; never NULL itself.
const char **operation_copy_strings(struct operation *operation, const char *const *vector);
