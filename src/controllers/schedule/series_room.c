// Prunes a claim's scheduled snapshots early, when space is short. All of these must hold:
//
// - The claim itself needs the room. Either its next snapshot does not fit, or it has rewritten so
//   many blocks that it shared with its snapshots that the space promised to volumes is no longer
//   there. If another claim or a file has used that space, this claim loses no snapshot.
// - Pruning would free enough. An audit measures the shortfall and what the snapshots would free,
//   and its answer counts for one second only. It is repeated for each snapshot, once the
//   filesystem has given back the space of the last.
// - `keep-min` snapshots stay.
// - Its volumes and snapshots are all in one pool, so that what is freed is what is short.
#include "controllers/reconcilers.h"
#include "controllers/schedule/series.h"
#include "controllers/store_steps.h"

enum { AWAIT_STORE_MS = 2000, TRUSTED_MS = 1000, ASK_AGAIN_MS = 30 * 1000 };

// Other drivers report throttling and quotas with the same code, and pruning cures neither.
static bool next_snapshot_does_not_fit(const struct series *series)
{
    const struct snapshot *newest = series->newest;
    return !newest->ready && str_after(newest->error, NO_SPACE_MARKER);
}

// NULL unless that pool has all of the items.
static struct pool *pool_of_all(const struct volumes *volumes, enum item_kind kind,
                                const char *const *ids)
{
    struct pool *pool = volumes_pool_of(volumes, volumes_find(volumes, kind, *ids));
    for (; *ids; ids++)
        if (volumes_pool_of(volumes, volumes_find(volumes, kind, *ids)) != pool)
            return NULL;
    return pool;
}

// An image's snapshots count at their full size from the start, so rewriting it breaks no promise.
static bool can_overdraw(const struct series *series, const struct pool *pool)
{
    const struct volumes *volumes = series->view->volumes;
    for (const char **id = series->volume_ids; pool_shares_blocks(pool) && *id; id++) {
        const struct record *volume = volumes_find(volumes, ITEM_VOLUME, *id);
        if (volume && !volume_is_preallocated(volume))
            return true;
    }
    return false;
}

// Fills `ids` with the snapshots that may be pruned, and returns the first to go: the oldest, with
// those of a day, week or month last. One with policy Retain is left out, since deleting it frees
// no space.
static const struct snapshot *find_prunable(const struct series *series, const char **ids)
{
    const struct snapshot *first = NULL;
    size_t keep_min = series->timetable.keep_min, left = series->ready_count - keep_min;
    for (int is_long_term = 0; is_long_term <= 1; is_long_term++)
        for (size_t i = 0; left > 0 && i + 1 < series->ready_count; i++) {
            const struct series_member *member = &series->ready[i];
            if (member->is_long_term != is_long_term ||
                series_count_stand_ins(series, i, 0, keep_min) < keep_min)
                continue;
            left--;
            if (!str_eq(series_content(series, member->snapshot)->deletion_policy, "Delete"))
                continue;
            for (const struct record **record = member->records; *record; record++)
                *ids++ = (*record)->id;
            first = first ? first : member->snapshot;
        }
    return first;
}

static bool calls_for_pruning(const struct pruning_answer *answer, int64_t spare_now)
{
    // The higher figure counts, so that neither one alone can cause pruning. The present one is too
    // low by what pods have written since they were measured, which it counts as both used and
    // owed.
    int64_t spare = answer->spare_bytes > spare_now ? answer->spare_bytes : spare_now;
    int64_t shortfall = answer->needed_bytes - spare;
    return -spare <= answer->overdraft_bytes && shortfall > 0 && shortfall <= answer->freed_bytes;
}

struct step series_make_room(const struct series *series)
{
    if (!series->store || series->ready_count <= series->timetable.keep_min)
        return step_done();
    const struct view *view = series->view;
    struct arena *arena = series->ctx->arena;
    const char **ids =
        arena_alloc(arena, series->ready_count * strv_length(series->volume_ids) * sizeof *ids);
    const struct pruning_question question = {series->volume_ids, ids,
                                              next_snapshot_does_not_fit(series)};
    const struct snapshot *first = find_prunable(series, ids);
    struct pool *pool = pool_of_all(view->volumes, ITEM_VOLUME, series->volume_ids);
    if (!first || !pool || pool != pool_of_all(view->volumes, ITEM_SNAPSHOT, ids) ||
        (!question.for_next_snapshot && !can_overdraw(series, pool)))
        return step_done();
    if (!pool_space_is_fresh(pool))
        return step_read_space(series->ctx, pool);
    int64_t spare = pool_space(pool).spare_bytes;
    if (!question.for_next_snapshot && spare >= 0)
        return step_done();
    if (series->is_pruning || pool_is_sweeping(pool) || pool_is_taking_space(pool))
        return step_wake(AWAIT_STORE_MS);

    struct step audit = step_audit(series->ctx, pool, &question);
    const struct pruning_answer *answer = volumes_pruning_answer(view->volumes, &question);
    int64_t now_ms = series->ctx->steady_ms;
    if (reconcile_failure(series->ctx, audit.name))
        return step_done();
    if (!answer)
        return audit;
    if (!calls_for_pruning(answer, spare))
        return now_ms - answer->measured_ms > ASK_AGAIN_MS && pool_audit_is_due(pool) ? audit
                                                                                      : step_done();
    if (now_ms < answer->settled_ms)
        return step_wake(answer->settled_ms - now_ms);
    if (answer->measured_ms < answer->settled_ms || now_ms - answer->measured_ms > TRUSTED_MS)
        return audit;
    struct step check;
    if (!series_may_prune(series, &check))
        return check;
    const char *why = question.for_next_snapshot
                          ? str_join(arena, "to make room for ", series->newest->meta.name, NULL)
                          : "since the claim's snapshots hold space that is promised to volumes";
    return step_with_event(series_prune(series, first),
                           series_warning(series, "SnapshotPrunedForSpace",
                                          arena_printf(arena, "deleted snapshot %s early, %s",
                                                       first->meta.name, why)));
}
