#include "controllers/schedule/series.h"

#include "controllers/groups.h"
#include "controllers/store_steps.h"
#include "volume/group.h"
#include "volume/health.h"

const struct content *series_content(const struct series *series, const struct snapshot *member)
{
    if (!series->group)
        return view_get(series->view, CONTENTS, member->bound_content);
    return (const struct content *)group_bound_content(series->view, member);
}

const struct cached_objects *series_cache(const struct series *series)
{
    return &series->view->caches[series->group ? GROUPS : SNAPSHOTS];
}

static int oldest_first(const void *first, const void *second)
{
    const struct series_member *a = first, *b = second;
    int64_t later_by =
        a->sequence != b->sequence ? a->sequence - b->sequence : a->number - b->number;
    return (later_by > 0) - (later_by < 0);
}

// Sorts a series without regard to any clock. The store's sequence decides, since an older release
// may number snapshots afresh after an OS rollback. The number in the name breaks ties: such a
// release's snapshots share one sequence, and another driver's have none. (record_compare_age would
// break ties by time.) A snapshot with no record, such as one that is not ready, follows all that
// have a lower number.
static void sort_oldest_first(struct series_member *members, size_t count)
{
    qsort(members, count, sizeof *members, oldest_first); // by number, as no sequence is set yet
    int64_t highest = 0;
    for (struct series_member *member = members; member < members + count; member++) {
        member->sequence = member->records ? record_sequence(*member->records) : highest;
        if (member->sequence > highest)
            highest = member->sequence;
    }
    qsort(members, count, sizeof *members, oldest_first);
}

static const struct record **records_of(const struct series *series,
                                        const struct snapshot *snapshot)
{
    const struct content *content = series_content(series, snapshot);
    if (!series->store || !snapshot->ready || !content)
        return NULL;
    const struct volumes *volumes = series->view->volumes;
    struct arena *arena = series->ctx->arena;
    if (series->group) {
        const struct record **members = group_members(volumes, content_handle(content), arena);
        return group_check_whole(members, &(struct err){0}) == 0 ? members : NULL;
    }
    const struct record **alone = arena_alloc(arena, 2 * sizeof *alone);
    *alone = volumes_find(volumes, ITEM_SNAPSHOT, content_handle(content));
    return *alone ? alone : NULL;
}

// Fills `ret`, and returns true, if the schedule has made this snapshot and it is not being
// deleted.
static bool read_member(struct series *series, const struct snapshot *snapshot,
                        struct series_member *ret)
{
    const struct kube_object *claim = &series->claim->meta;
    int64_t number = scheduled_sequence(series->ctx->arena, snapshot->meta.name,
                                        str_or(series->group, claim->name));
    if (number == 0 || !str_eq(snapshot_scheduled_for(snapshot), str_or(series->group, claim->uid)))
        return false;
    if (number > series->last_number)
        series->last_number = number;
    series->is_pruning |= snapshot->meta.terminating;
    if (snapshot->meta.terminating || !series_covers(series, snapshot))
        return false;
    *ret = (struct series_member){snapshot, records_of(series, snapshot), .number = number};
    return true;
}

// Returns how many it has put in `members`.
static size_t list_members(struct series *series, struct series_member *members)
{
    const struct kube_object *claim = &series->claim->meta;
    size_t count = 0;
    if (series->group) {
        VIEW_FOREACH (struct snapshot, group, series->view, GROUPS)
            if (str_eq(group->meta.namespace, claim->namespace))
                count += read_member(series, group, &members[count]);
        return count;
    }
    KEY_INDEX_FOREACH (key, &series->view->snapshots_by_claim, claim->key)
        count += read_member(series, view_get(series->view, SNAPSHOTS, key), &members[count]);
    return count;
}

// A snapshot whose data is gone or damaged is no restore point, whatever its status still says.
static bool is_restore_point(const struct series *series, const struct series_member *member)
{
    if (!series->store)
        return member->snapshot->ready;
    for (const struct record **record = member->records; record && *record; record++)
        if (health_fault(series->view->volumes, *record) != FAULT_NONE)
            return false;
    return member->records != NULL;
}

static void find_members(struct series *series)
{
    struct arena *arena = series->ctx->arena;
    size_t most = series->group
                      ? series_cache(series)->by_key->count
                      : key_index_count(&series->view->snapshots_by_claim, series->claim->meta.key);
    struct series_member *members = arena_alloc(arena, (most + 1) * sizeof *members);
    size_t count = list_members(series, members);
    if (count == 0)
        return;
    sort_oldest_first(members, count);
    series->newest = members[count - 1].snapshot;
    const struct snapshot *oldest_unready = NULL;
    size_t ready_before_it = 0;
    series->ready = arena_alloc(arena, count * sizeof *members);
    for (const struct series_member *member = members; member < members + count; member++) {
        const struct snapshot *snapshot = member->snapshot;
        if (snapshot != series->newest && !snapshot->ready && !snapshot->was_cut)
            series->superseded = snapshot;
        if (!snapshot->ready && !oldest_unready) {
            oldest_unready = snapshot;
            ready_before_it = series->ready_count;
        }
        if (is_restore_point(series, member))
            series->ready[series->ready_count++] = *member;
    }
    if (series->ready_count - ready_before_it >= series->timetable.keep)
        series->outdated_unready = oldest_unready;
    series_mark_long_term(series);
}

bool schedule_lacks_class(const struct view *view, const struct claim *claim)
{
    const char *name = claim_class_name(claim);
    return !str_empty(name) && !view_get(view, STORAGE_CLASSES, name);
}

const struct schedule_annotations *schedule_of_class(const struct view *view,
                                                     const struct claim *claim)
{
    // A class is changed by deleting and creating it, which must not cost the snapshots it kept.
    static const struct schedule_annotations of_missing_class = {.keep = "1000"};
    if (schedule_lacks_class(view, claim))
        return &of_missing_class;
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    return class ? &class->schedule : NULL;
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
    const struct schedule_annotations *of_class = schedule_of_class(view, claim);
    ret->lacks_class = schedule_lacks_class(view, claim);
    ret->warning = timetable_warning(ctx->arena, &claim->schedule, of_class);
    ret->volume_ids = strv_copy(ctx->arena, NAMES(ret->pv->handle));
    if (series_read_group(ret, err) < 0 ||
        (!ret->group && timetable_read(&claim->schedule, of_class, &ret->timetable, err) < 0))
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
    for (const char **id = series->volume_ids; *id; id++) {
        const struct record *volume = volumes_find(volumes, ITEM_VOLUME, *id);
        if (volume && !health_is_fresh(volumes, volume))
            *ret = step_check_volumes(series->ctx, series->volume_ids);
        if (!volume || ret->kind != STEP_DONE || health_is_damage(health_fault(volumes, volume)))
            return false;
    }
    return true;
}

struct step series_prune(const struct series *series, const struct snapshot *member)
{
    struct step step = step_delete(series->ctx, series_cache(series), &member->meta);
    const struct content *content = series_content(series, member);
    if (member->ready && content && !str_eq(content->deletion_policy, "Delete"))
        step.event = series_warning(
            series, "SnapshotRetained",
            arena_printf(series->ctx->arena,
                         "pruned snapshot %s, but its data stays, since %s %s "
                         "has policy Retain; name a class with deletionPolicy Delete "
                         "in " SCHEDULE_CLASS_ANNOTATION,
                         member->meta.name,
                         (series->group ? group_content_kind : content_kind).kind,
                         content->meta.name));
    const struct record **records = records_of(series, member);
    return records ? step_with_pruned(series->ctx, step, records_ids(series->ctx->arena, records))
                   : step;
}
