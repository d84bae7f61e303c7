#include "controllers/schedule/series.h"

#include "controllers/store_steps.h"
#include "volume/health.h"

const struct content *series_content(const struct series *series, const struct snapshot *member)
{
    return view_get(series->view, CONTENTS, member->bound_content);
}

// One whose data is gone or damaged is no restore point, whatever its status still says.
static void add_ready(struct series *series, const struct snapshot *snapshot, int64_t number)
{
    struct series_member member = {snapshot, NULL, number};
    if (series->store) {
        const struct volumes *volumes = series->view->volumes;
        const struct content *content = series_content(series, snapshot);
        member.record =
            volumes_find(volumes, ITEM_SNAPSHOT, content ? content_handle(content) : NULL);
        if (!member.record || health_fault(volumes, member.record))
            return;
    }
    series->ready[series->ready_count++] = member;
}

// The store's sequence comes first, since an older release may number snapshots afresh after an OS
// rollback. Those that such a release made share one sequence, and their own numbers order them.
static int oldest_first(const void *first, const void *second)
{
    const struct series_member *a = first, *b = second;
    int64_t later_by = a->record ? record_sequence(a->record) - record_sequence(b->record) : 0;
    if (later_by == 0)
        later_by = a->number - b->number;
    return (later_by > 0) - (later_by < 0);
}

static void find_members(struct series *series)
{
    struct arena *arena = series->ctx->arena;
    const struct kube_object *claim = &series->claim->meta;
    const struct map *keys = index_keys(&series->view->snapshots_by_claim, claim->key);
    series->ready = arena_alloc(arena, (keys->count + 1) * sizeof *series->ready);
    int64_t newest = 0, oldest = INT64_MAX;
    MAP_FOREACH (const char, key, keys) {
        const struct snapshot *snapshot = view_get(series->view, SNAPSHOTS, key);
        if (!snapshot || !str_eq(snapshot->schedule_claim_uid, claim->uid))
            continue;
        int64_t sequence = scheduled_sequence(arena, snapshot->meta.name, claim->name);
        if (sequence > series->last_sequence)
            series->last_sequence = sequence;
        series->is_pruning |= sequence > 0 && snapshot->meta.terminating;
        if (sequence == 0 || snapshot->meta.terminating)
            continue;
        if (snapshot->ready)
            add_ready(series, snapshot, sequence);
        if (sequence < oldest) {
            oldest = sequence;
            series->spoiled = snapshot->ready ? NULL : snapshot;
        }
        const struct snapshot *older = snapshot;
        if (sequence > newest) {
            newest = sequence;
            older = series->newest;
            series->newest = snapshot;
        }
        if (older && !older->ready && !older->was_cut)
            series->superseded = older;
    }
    qsort(series->ready, series->ready_count, sizeof *series->ready, oldest_first);
}

int series_read(const struct view *view, const struct reconcile_context *ctx,
                const struct claim *claim, struct series *ret, struct err *err)
{
    *ret = (struct series){
        .view = view, .ctx = ctx, .claim = claim, .pv = claim_bound_pv(view, claim)};
    if (!ret->pv)
        return 0;
    // Nodes whose clocks differ would each find the other's snapshot stale, and between them prune
    // the whole history. So one node keeps its own volume's schedule, and all go by the API
    // server's clock for another driver's.
    ret->store = pv_store(view, ret->pv);
    if (str_eq(ret->pv->driver, HOSTPATH_DRIVER) && !view_is_my_store(view, ret->store))
        return 0;
    ret->now_ns = ret->store ? ctx->now_ns : ctx->server_now_ns;
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    const struct schedule_annotations *of_class = class ? &class->schedule : NULL;
    ret->warning = timetable_warning(ctx->arena, &claim->schedule, of_class);
    if (timetable_read(&claim->schedule, of_class, &ret->timetable, err) < 0)
        return err_code(err);
    if (ret->timetable.interval_ns)
        find_members(ret);
    return 0;
}

struct event *series_warning(const struct series *series, const char *reason, const char *message)
{
    return event_new(series->ctx->arena, &claim_kind, &series->claim->meta, EVENT_WARNING, reason,
                     message);
}

bool series_may_prune(const struct series *series, struct step *ret)
{
    *ret = step_done();
    if (!series->store)
        return true;
    const struct volumes *volumes = series->view->volumes;
    const struct record *volume = volumes_find(volumes, ITEM_VOLUME, series->pv->handle);
    if (volume && !health_is_fresh(volumes, volume))
        *ret = step_check_volume(series->ctx, volume->id);
    return volume && ret->kind == STEP_DONE && !health_is_damage(health_fault(volumes, volume));
}

struct step series_prune(const struct series *series, const struct snapshot *member)
{
    struct step step = step_delete(series->ctx, &series->view->caches[SNAPSHOTS], &member->meta);
    const struct content *content = series_content(series, member);
    if (member->ready && content && !str_eq(content->deletion_policy, "Delete"))
        step.event = series_warning(
            series, "SnapshotRetained",
            arena_printf(series->ctx->arena,
                         "pruned snapshot %s, but its data stays, since VolumeSnapshotContent %s "
                         "has policy Retain; name a class with deletionPolicy Delete "
                         "in " SCHEDULE_CLASS_ANNOTATION,
                         member->meta.name, content->meta.name));
    return step;
}
