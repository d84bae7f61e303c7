// Creates and prunes a claim's scheduled VolumeSnapshots. They are the schedule's only memory.
#include "base/clock.h"
#include "codec/times.h"
#include "controllers/reconcilers.h"
#include "controllers/timetable.h"

// Timers run on the steady clock, so a step of the wall clock is noticed within this.
#define LOOK_EVERY_NS (60 * NS_PER_SECOND)
// Erased data comes back as free space a little later; on btrfs, a few commits later.
#define AWAIT_SPACE_NS (10 * NS_PER_SECOND)
#define AWAIT_BTRFS_SPACE_NS (120 * NS_PER_SECOND)
enum { RECHECK_STORE_MS = 2000 };

// The snapshots that this schedule made. Those that are going count only for the sequence.
struct series {
    const struct snapshot *newest, *oldest_ready;
    const struct snapshot *superseded; // one that never became ready, and is not the newest
    const struct snapshot
        *spoiled; // one that was taken, is not ready, and is older than all that are
    int64_t last_sequence;
    unsigned ready;
};

struct plan {
    const struct view *view;
    const struct turn *turn;
    const struct claim *claim;
    const char *store; // NULL for another driver's claim
    int64_t now_ns;
    struct timetable timetable;
    struct series series;
};

static struct series series_of(const struct plan *plan)
{
    const struct kube_object *claim = &plan->claim->meta;
    struct series series = {0};
    int64_t newest = 0, oldest_ready = INT64_MAX, oldest = INT64_MAX;
    MAP_FOREACH (const char, key, index_keys(&plan->view->snapshots_by_claim, claim->key)) {
        const struct snapshot *snapshot = view_get(plan->view, SNAPSHOTS, key);
        if (!snapshot || !str_eq(snapshot->schedule_claim_uid, claim->uid))
            continue;
        int64_t sequence = scheduled_sequence(plan->turn->arena, snapshot->meta.name, claim->name,
                                              snapshot->due_ns);
        if (sequence > series.last_sequence)
            series.last_sequence = sequence;
        if (sequence == 0 || snapshot->meta.terminating)
            continue;
        series.ready += snapshot->ready;
        if (snapshot->ready && sequence < oldest_ready) {
            oldest_ready = sequence;
            series.oldest_ready = snapshot;
        }
        if (sequence < oldest) {
            oldest = sequence;
            series.spoiled = snapshot->ready ? NULL : snapshot;
        }
        const struct snapshot *older = snapshot;
        if (sequence > newest) {
            newest = sequence;
            older = series.newest;
            series.newest = snapshot;
        }
        if (older && !older->ready && !older->was_cut)
            series.superseded = older;
    }
    return series;
}

// Leaves the interval 0 if the claim has no schedule that can run.
static int make_plan(struct plan *plan, struct err *err)
{
    const struct claim *claim = plan->claim;
    const struct pv *pv = claim_bound_pv(plan->view, claim);
    if (!pv)
        return 0;
    // Nodes whose clocks differ would each find the other's snapshot stale, and between them prune
    // the whole history. So one node keeps its own volume's schedule, and all go by the API
    // server's clock for another driver's.
    plan->store = pv_store(plan->view, pv);
    if (str_eq(pv->driver, HOSTPATH_DRIVER) && !view_is_my_store(plan->view, plan->store))
        return 0;
    plan->now_ns =
        plan->store ? plan->turn->now_ns : kube_client_server_time_ns(plan->view->client);
    const struct storage_class *class =
        view_get(plan->view, STORAGE_CLASSES, claim_class_name(claim));
    if (timetable_read(&claim->schedule, class ? &class->schedule : NULL, &plan->timetable, err) <
        0)
        return err_code(err);
    if (plan->timetable.interval_ns)
        plan->series = series_of(plan);
    return 0;
}

static const char *why_overdue(const struct plan *plan)
{
    const struct snapshot *newest = plan->series.newest;
    if (!newest || plan->claim->meta.terminating)
        return NULL;
    struct arena *arena = plan->turn->arena;
    int64_t age_ns = plan->now_ns - newest->due_ns;
    if (newest->error)
        return arena_printf(arena, "snapshot %s has failed: %s", newest->meta.name, newest->error);
    if (!newest->ready && age_ns > plan->timetable.interval_ns)
        return arena_printf(arena, "snapshot %s is still not ready; see its events and its driver",
                            newest->meta.name);
    if (age_ns > 2 * plan->timetable.interval_ns)
        return arena_printf(arena, "no snapshot was made since %s; see the claim's events",
                            newest->meta.name);
    return NULL;
}

const char *schedule_trouble(const struct view *view, const struct turn *turn,
                             const struct claim *claim)
{
    struct plan plan = {.view = view, .turn = turn, .claim = claim};
    struct err err;
    return make_plan(&plan, &err) < 0 ? arena_strdup(turn->arena, err.msg) : why_overdue(&plan);
}

static struct event *warning(const struct plan *plan, const char *reason, const char *message)
{
    return event_new(plan->turn->arena, &claim_kind, &plan->claim->meta, EVENT_WARNING, reason,
                     message);
}

static struct event *overdue_event(const struct plan *plan)
{
    const char *why = why_overdue(plan);
    return why ? warning(plan, "SnapshotScheduleOverdue", why) : NULL;
}

static struct step prune(const struct plan *plan, const struct snapshot *snapshot)
{
    return step_delete(plan->turn, plan->view->caches[SNAPSHOTS], &snapshot->meta);
}

static struct step wait_for_next_slot(const struct plan *plan)
{
    int64_t now_ns = plan->now_ns;
    int64_t to_slot_ns =
        timetable_slot(&plan->timetable, now_ns) + plan->timetable.interval_ns - now_ns;
    // On the minute, so that all schedules share one wake-up.
    int64_t to_look_ns = LOOK_EVERY_NS - now_ns % LOOK_EVERY_NS;
    return step_with_event(
        step_wake((to_slot_ns < to_look_ns ? to_slot_ns : to_look_ns) / NS_PER_MS + 1),
        overdue_event(plan));
}

static struct step create(const struct plan *plan)
{
    const struct turn *turn = plan->turn;
    const struct kube_object *claim = &plan->claim->meta;
    struct kube_cache *snapshots = plan->view->caches[SNAPSHOTS];
    int64_t slot_ns = timetable_slot(&plan->timetable, plan->now_ns);
    const char *name =
        scheduled_name(turn->arena, claim->name, slot_ns, plan->series.last_sequence + 1);
    // Someone took this slot's snapshot out of the schedule, to keep it.
    if (kube_cache_get(snapshots, claim->namespace, name))
        return wait_for_next_slot(plan);
    struct step step = step_create(
        turn, snapshots,
        json_build(turn->arena,
                   "{metadata: {namespace: %s, name: %s, labels: {%s: %s}, annotations: {%s: %s}}, "
                   "spec: {source: {persistentVolumeClaimName: %s}, volumeSnapshotClassName: %s}}",
                   claim->namespace, name, SCHEDULE_CLAIM_LABEL, claim->uid,
                   SCHEDULE_DUE_ANNOTATION, time_format(slot_ns).text, claim->name,
                   plan->timetable.snapshot_class));
    step.failure_event = warning(plan, "SnapshotScheduleOverdue", NULL);
    return step;
}

// Each failed attempt costs one old snapshot, which it names. It is then replaced, so that it takes
// a fresh failure to cost another.
static struct step make_room(const struct plan *plan, const struct snapshot *failed)
{
    const struct turn *turn = plan->turn;
    struct kube_cache *snapshots = plan->view->caches[SNAPSHOTS];
    const struct snapshot *spare = plan->series.ready > 1 ? plan->series.oldest_ready : NULL;
    if (!failed->pruned_for_space)
        return !spare
                   ? step_done()
                   : step_patch(
                         turn, snapshots, &failed->meta,
                         json_build(turn->arena, "{metadata: {annotations: {%s: %s, %s: %s}}}",
                                    SCHEDULE_PRUNED_ANNOTATION, spare->meta.name,
                                    SCHEDULE_PRUNED_AT_ANNOTATION, time_format(plan->now_ns).text));
    if (spare && str_eq(spare->meta.name, failed->pruned_for_space))
        return step_with_event(
            prune(plan, spare),
            warning(plan, "SnapshotPrunedForSpace",
                    arena_printf(turn->arena, "deleted snapshot %s early, to make room for %s",
                                 spare->meta.name, failed->meta.name)));
    if (kube_cache_get(snapshots, failed->meta.namespace, failed->pruned_for_space))
        return step_done();
    struct volumes *volumes = plan->view->volumes;
    int64_t waited_ns = plan->now_ns - failed->pruned_at_ns;
    int64_t wait_ns =
        str_eq(volumes_filesystem(volumes), "btrfs") ? AWAIT_BTRFS_SPACE_NS : AWAIT_SPACE_NS;
    if ((waited_ns >= 0 && waited_ns < wait_ns) || volumes_sweeping(volumes) ||
        runner_is_working(plan->view->runner, HOSTPATH_CONTENT, failed->bound_content))
        return step_wake(RECHECK_STORE_MS);
    return prune(plan, failed);
}

static struct step follow(const struct plan *plan)
{
    const struct series *series = &plan->series;
    const struct snapshot *newest = series->newest;
    if (series->superseded)
        return prune(plan, series->superseded);
    // A failing snapshot would hold the claim forever, perhaps for want of that claim's space.
    if (plan->claim->meta.terminating)
        return newest && newest->error && !newest->was_cut ? prune(plan, newest) : step_done();
    if (series->spoiled && series->ready >= plan->timetable.keep)
        return prune(plan, series->spoiled);
    if (series->ready > plan->timetable.keep)
        return prune(plan, series->oldest_ready);
    if (!newest)
        return create(plan);
    // Other drivers report throttling and quotas with the same code, and pruning cures neither.
    if (plan->store && !newest->ready && str_after(newest->error, NO_SPACE_MARKER)) {
        struct step step = make_room(plan, newest);
        if (step.kind != STEP_DONE)
            return step;
    }
    bool in_progress = !newest->ready && !newest->error;
    if (!in_progress && timetable_is_due(&plan->timetable, newest->due_ns, plan->now_ns))
        return create(plan);
    return wait_for_next_slot(plan);
}

struct step schedule_next(const struct view *view, const struct turn *turn)
{
    struct plan plan = {.view = view, .turn = turn, .claim = view_get(view, CLAIMS, turn->key)};
    struct err err;
    if (make_plan(&plan, &err) < 0)
        return step_with_event(step_done(), warning(&plan, "SnapshotScheduleInvalid",
                                                    arena_strdup(turn->arena, err.msg)));
    if (!plan.timetable.interval_ns)
        return step_done();
    return step_by_owner(view, plan.store, follow(&plan));
}
