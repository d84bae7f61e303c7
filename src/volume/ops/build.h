// Making a planned item on disk, from an empty draft to its commit.
#pragma once

#include "volume/backend/backend.h"
#include "volume/ops/item_plan.h"

// What the worker needs, beyond the operation's record.
struct build {
    bool exists;
    struct record source, previous; // without an id if there is none
    enum consistency consistency;
    int64_t max_pause_ms;
    // Optional, for a volume without a source: puts data into its directory or its finished image,
    // and flushes that.
    int (*fill)(struct operation *operation, int data_fd, struct err *err);
};

// On the loop. The operation must hold the lock on the plan's source.
void build_prepare(struct operation *operation, const struct item_plan *plan, struct build *ret);
// On the worker. After a failure, what was made is in the trash. A large copy in JOB_LONG does
// nothing but move the operation to JOB_BULK, so return at once.
int build_run(struct operation *operation, const struct build *build, struct err *err);
// The middle of build_run: makes ITEM_DATA in a draft, and flushes all but a volume's top
// directory.
int build_make_data(struct operation *operation, const struct build *build, int item_fd,
                    struct err *err);
// The spec with all that it points to, in the operation's arena.
struct volume_spec volume_spec_copy(struct operation *operation, const struct volume_spec *spec);
