// Creates the scheduled snapshots of a claim or a group, and prunes those that it no longer keeps.
#include "base/clock.h"
#include "codec/times.h"
#include "controllers/reconcilers.h"
#include "controllers/schedule/series.h"
#include "controllers/store_steps.h"

// Timers run on the steady clock, so a step of the wall clock is noticed within this.
#define RECHECK_EVERY_NS (60 * NS_PER_SECOND)
// A snapshot that is made this soon is named for its slot, so that a retry finds the same name.
#define ON_TIME_NS (5 * NS_PER_SECOND)

// The claims of a group are annotated and bound one after another.
enum { AWAIT_MEMBERS_MS = 2000 };

static struct step wait_for_next_slot(const struct series *series)
{
    int64_t now_ns = series->now_ns;
    int64_t to_slot_ns =
        timetable_slot(&series->timetable, now_ns) + series->timetable.interval_ns - now_ns;
    // On the minute, so that all schedules share one wake-up.
    int64_t to_recheck_ns = RECHECK_EVERY_NS - now_ns % RECHECK_EVERY_NS;
    const char *why = series_why_overdue(series);
    return step_with_event(
        step_wake((to_slot_ns < to_recheck_ns ? to_slot_ns : to_recheck_ns) / NS_PER_MS + 1),
        why ? series_warning(series, "SnapshotScheduleOverdue", why) : NULL);
}

static struct json *spec_of(const struct series *series)
{
    struct arena *arena = series->ctx->arena;
    const char *class_name = series->timetable.snapshot_class;
    if (series->group)
        return json_build(
            arena,
            "{source: {selector: {matchLabels: {%s: %s}}}, volumeGroupSnapshotClassName: %s}",
            SCHEDULE_MEMBER_LABEL, series->group, class_name);
    return json_build(arena,
                      "{source: {persistentVolumeClaimName: %s}, volumeSnapshotClassName: %s}",
                      series->claim->meta.name, class_name);
}

static struct step create(const struct series *series)
{
    const struct reconcile_context *ctx = series->ctx;
    const struct kube_object *claim = &series->claim->meta;
    const struct cached_objects *snapshots = series_cache(series);
    int64_t slot_ns = timetable_slot(&series->timetable, series->now_ns);
    int64_t time_ns = series->now_ns - slot_ns < ON_TIME_NS ? slot_ns : series->now_ns;
    // The name may be that of an earlier claim's snapshot, or of a claim whose long name starts
    // alike.
    const char *name;
    int64_t number = series->last_number;
    do
        name = scheduled_name(ctx->arena, str_or(series->group, claim->name), time_ns, ++number);
    while (cached_object(snapshots, claim->namespace, name));
    struct step step = step_create(
        ctx, snapshots,
        json_build(ctx->arena,
                   "{metadata: {namespace: %s, name: %s, labels: {%s: %s}, annotations: {%s: %s}}, "
                   "spec: %p}",
                   claim->namespace, name,
                   series->group ? SCHEDULE_GROUP_KEY : SCHEDULE_CLAIM_LABEL,
                   str_or(series->group, claim->uid), SCHEDULE_DUE_ANNOTATION,
                   time_format(slot_ns).text, spec_of(series)));
    if (series->group && (!series->newest || series_has_joined_since(series, series->newest)))
        step.delay_ms = AWAIT_MEMBERS_MS;
    // The runner keeps its backoff by the step's name, so that must not hold the snapshot's name,
    // which changes every second.
    step.name = str_join(ctx->arena, "create a scheduled snapshot of ", claim->key, NULL);
    step.failure_event = series_warning(series, "SnapshotScheduleOverdue", NULL);
    return step;
}

static bool has_volume_away(const struct series *series)
{
    for (const char **id = series->volume_ids; series->store && *id; id++)
        if (volumes_is_away(series->view->volumes, ITEM_VOLUME, *id))
            return true;
    return false;
}

static struct step follow(const struct series *series)
{
    const struct snapshot *newest = series->newest;
    // Its snapshots are unknown, and the pool's return queues the claim again.
    if (has_volume_away(series))
        return step_done();
    if (series->superseded)
        return series_prune(series, series->superseded);
    // A snapshot that keeps failing would block the claim's deletion for ever, perhaps for want of
    // the very space that the deletion would free.
    if (series->claim->meta.terminating)
        return newest && newest->error && !newest->was_cut ? series_prune(series, newest)
                                                           : step_done();
    const struct snapshot *surplus = series_surplus(series);
    struct step check = step_done();
    if (surplus && series_may_prune(series, &check))
        return series_prune(series, surplus);
    if (check.kind != STEP_DONE)
        return check;
    bool in_progress = newest && !newest->ready && !newest->error;
    if (!newest ||
        (!in_progress && (timetable_is_due(&series->timetable, newest->due_ns, series->now_ns) ||
                          series_has_joined_since(series, newest))))
        return create(series);
    struct step relabel = series_relabel_long_term(series);
    if (relabel.kind != STEP_DONE && !reconcile_failure(series->ctx, relabel.name))
        return relabel;
    struct step wait = wait_for_next_slot(series), room = series_make_room(series);
    if (room.kind == STEP_WAKE && room.wake_ms < wait.wake_ms)
        wait.wake_ms = room.wake_ms;
    return room.kind == STEP_DONE || room.kind == STEP_WAKE ? wait : room;
}

struct step schedule_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct claim *claim = view_get(view, CLAIMS, ctx->key);
    struct step label = series_label_member(view, ctx, claim);
    if (label.kind != STEP_DONE)
        return label;
    struct series series;
    struct err err;
    if (series_read(view, ctx, claim, &series, &err) < 0)
        return step_with_event(step_done(), series_warning(&series, "SnapshotScheduleInvalid",
                                                           arena_strdup(ctx->arena, err.msg)));
    struct step step = series.timetable.interval_ns
                           ? step_by_owner(view, series.store, follow(&series))
                           : step_done();
    if (series.warning)
        step = step_with_event(
            step, series_warning(&series, "SnapshotScheduleUnknownKey", series.warning));
    return step;
}
