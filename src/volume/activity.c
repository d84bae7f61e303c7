#include "volume/activity.h"

#include "base/clock.h"
#include "base/str.h"
#include "volume/operation.h"

const int64_t tally_bounds_ms[TALLY_BUCKETS] = {10, 50, 250, 1000, 5000, 30000, 300000};

static struct tally *tally_of(struct volumes *volumes, enum item_kind kind, const char *verb)
{
    LIST_FOREACH (struct tally, tally, &volumes->tallies)
        if (tally->kind == kind && str_eq(tally->verb, verb))
            return tally;
    struct tally *tally = xmalloc(sizeof *tally);
    *tally = (struct tally){.kind = kind, .verb = verb};
    list_append(&volumes->tallies, &tally->link);
    return tally;
}

void activity_count(const struct operation *finished)
{
    struct tally *tally =
        tally_of(finished->volumes, finished->locks[LOCK_SUBJECT].kind, finished->type->verb);
    int64_t took_ms = clock_steady_ms() - finished->asked_ms;
    tally->count++;
    tally->errors += finished->err.code < 0;
    tally->total_ms += took_ms;
    for (size_t i = 0; i < TALLY_BUCKETS; i++)
        tally->within[i] += took_ms <= tally_bounds_ms[i];
}

void activity_free(struct volumes *volumes)
{
    LIST_FOREACH (struct tally, tally, &volumes->tallies)
        free(tally);
}

const struct list *volumes_tallies(const struct volumes *volumes)
{
    return &volumes->tallies;
}

struct json *volumes_work(const struct volumes *volumes, struct arena *arena)
{
    struct json *work = json_new(arena, JSON_ARRAY);
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->locks[LOCK_SUBJECT];
        if (!operation->usage)
            json_append(
                work,
                json_build(arena, "{operation: %s, kind: %s, id: %s, running: %d, seconds: %ld}",
                           operation->type->verb, item_kind_name(subject->kind), subject->id,
                           operation->running, (clock_steady_ms() - operation->asked_ms) / 1000));
    }
    return work;
}
