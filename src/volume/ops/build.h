// Making a planned item on disk, from an empty draft to its commit.
#pragma once

#include "volume/backend/backend.h"
#include "volume/ops/item_plan.h"

// What the worker needs to make one item.
struct build {
    struct record *record; // of the new item
    bool exists;
    struct booking *booking;        // with the pool that it is made in
    struct record source, previous; // without an id if there is none
    struct pool *source_pool;
    const char *previous_draft; // in place of `previous`: the name of a draft in the same pool
    int64_t source_bytes;       // about the most that the source holds
    enum consistency consistency;
    int64_t max_pause_ms;
    // Optional, for a volume without a source: puts data into its directory or its finished image,
    // and flushes that.
    int (*fill)(struct operation *operation, const struct build *build, int data_fd,
                struct err *err);
    const struct build *conversion; // for convert.h: how to copy the source as it is
    // For a move; as in struct capture.
    int (*await_unmount)(void *operation, struct err *err);
    _Atomic int64_t *progress;
};

// On the loop. The operation must hold the lock on the plan's source.
void build_prepare(struct operation *operation, const struct item_plan *plan, struct build *ret);
// The same for one of several items, which has a record of its own.
void build_prepare_member(struct operation *operation, const struct item_plan *plan,
                          struct build *ret);
// On the worker. After a failure, what was made is in the trash. A large copy in JOB_LONG does
// nothing but move the operation to JOB_BULK, so return at once.
int build_run(struct operation *operation, const struct build *build, struct err *err);
// The middle of build_run: makes ITEM_DATA in a draft, and flushes all but a volume's top
// directory.
int build_make_data(struct operation *operation, const struct build *build, int item_fd,
                    struct err *err);
// For an operation on several items. On the worker.

// True if the copies are large, and the job has been moved to JOB_BULK: return at once.
bool build_moves_to_bulk_lane(struct operation *operation, const struct build *builds,
                              size_t count);
// Begins a draft for each, and makes their data as of one instant. End them after a failure too.
int build_drafts(struct operation *operation, const struct build *builds, size_t count,
                 struct draft **ret_drafts, struct err *err);
void build_end_drafts(const struct build *builds, struct draft *drafts, size_t count);

// The spec with all that it points to, in the operation's arena. Its pool is the one wanted.
struct volume_spec volume_spec_copy(struct operation *operation, const struct volume_spec *spec);
