#include "volume/activity.h"

#include "base/clock.h"
#include "base/str.h"
#include "volume/operation.h"

const int64_t duration_bounds_ms[DURATION_BUCKETS] = {10, 50, 250, 1000, 5000, 30000, 300000};

static struct operation_stats *stats_of(struct volumes *volumes, enum item_kind kind,
                                        const char *verb)
{
    LIST_FOREACH (struct operation_stats, stats, &volumes->operation_stats)
        if (stats->kind == kind && str_eq(stats->verb, verb))
            return stats;
    struct operation_stats *stats = xmalloc(sizeof *stats);
    *stats = (struct operation_stats){.kind = kind, .verb = verb};
    list_append(&volumes->operation_stats, &stats->link);
    return stats;
}

void activity_count(const struct operation *finished)
{
    struct operation_stats *stats =
        stats_of(finished->volumes, finished->subject.kind, finished->type->verb);
    int64_t took_ms = clock_steady_ms() - finished->asked_ms;
    stats->count++;
    stats->errors += finished->err.code < 0;
    stats->total_ms += took_ms;
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        stats->within[i] += took_ms <= duration_bounds_ms[i];
}

void activity_free(struct volumes *volumes)
{
    LIST_FOREACH (struct operation_stats, stats, &volumes->operation_stats)
        free(stats);
}

const struct list *volumes_operation_stats(const struct volumes *volumes)
{
    return &volumes->operation_stats;
}

struct json *volumes_work(const struct volumes *volumes, struct arena *arena)
{
    struct json *work = json_new(arena, JSON_ARRAY);
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->subject;
        if (!operation->usage)
            json_append(
                work,
                json_build(
                    arena,
                    "{operation: %s, kind: %s, id: %s, running: %d, seconds: %ld, awaitsPods: %p}",
                    operation->type->verb, item_kind_name(subject->kind), subject->id,
                    operation->running, (clock_steady_ms() - operation->asked_ms) / 1000,
                    operation->refuses_mounts ? json_build(arena, "true") : NULL));
    }
    return work;
}
