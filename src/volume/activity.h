// What the operations are doing, and what they have done since the start. Belongs to the loop.
#pragma once

#include "codec/json.h"
#include "volume/volume.h"

enum { DURATION_BUCKETS = 7 };
extern const int64_t duration_bounds_ms[DURATION_BUCKETS];

// The finished operations of one type. Their time includes the wait for their locks.
struct operation_stats {
    enum item_kind kind;
    const char *verb;
    int64_t count, errors, total_ms;
    int64_t within[DURATION_BUCKETS]; // how many took no longer than each bound
    struct list_link link;
};

const struct list *volumes_operation_stats(const struct volumes *volumes);
// Oldest first, and without measurements: [{operation, kind, id, running, seconds}].
struct json *volumes_work(const struct volumes *volumes, struct arena *arena);

// For volume/ alone.
struct operation;
void activity_count(const struct operation *finished);
void activity_free(struct volumes *volumes);
