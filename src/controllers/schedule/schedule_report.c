// Says what is amiss with schedules.
#include "controllers/findings.h"
#include "controllers/reconcilers.h"
#include "controllers/schedule/schedule.h"
#include "controllers/schedule/series.h"

const char *series_why_overdue(const struct series *series)
{
    const struct snapshot *newest = series->newest;
    if (!newest || series->claim->meta.terminating)
        return NULL;
    struct arena *arena = series->ctx->arena;
    int64_t age_ns = series->now_ns - newest->due_ns;
    if (newest->error)
        return arena_printf(arena, "snapshot %s has failed: %s", newest->meta.name, newest->error);
    if (!newest->ready && llabs(age_ns) > series->timetable.interval_ns)
        return arena_printf(arena, "snapshot %s is still not ready; see its events and its driver",
                            newest->meta.name);
    if (age_ns > 2 * series->timetable.interval_ns)
        return arena_printf(arena, "no snapshot was made since %s; see the claim's events",
                            newest->meta.name);
    return NULL;
}

// A schedule deletes only VolumeSnapshots. Under policy Retain their contents and data pile up.
static void report_retained(const struct view *view, struct arena *arena, struct list *conditions)
{
    const struct content *example = NULL;
    size_t count = 0;
    VIEW_FOREACH (struct content, content, view, CONTENTS) {
        const char *store = content_store(view, content);
        if (content->being_deleted && !content->meta.terminating &&
            !str_eq(content->deletion_policy, "Delete") &&
            (!store || view_is_my_store(view, store)) &&
            scheduled_sequence(arena, content->snapshot_name, NULL)) {
            example = content;
            count++;
        }
    }
    if (example)
        condition_add_with_remedy(
            conditions, arena, CONDITION_NOTICE, "Schedules", "Retained",
            arena_printf(arena,
                         "%zu pruned snapshots still take space, since their policy is Retain, "
                         "such as %s/%s",
                         count, example->snapshot_namespace, example->snapshot_name),
            arena_printf(arena,
                         "to erase one, set deletionPolicy Delete on its VolumeSnapshotContent "
                         "(here %s) and delete that, and to stop this, name a class with that "
                         "policy in " SCHEDULE_CLASS_ANNOTATION,
                         example->meta.name));
}

// A claim that is made again from a manifest lacks the annotations that were added by hand.
static bool has_lost_its_schedule(const struct series *series)
{
    const struct view *view = series->view;
    const struct claim *claim = series->claim;
    if (!view_is_my_store(view, series->store) || schedule_is_annotated(view, claim))
        return false;
    const struct record *newest = volumes_newest_snapshot(view->volumes, series->pv->handle);
    if (!newest || !scheduled_sequence(series->ctx->arena,
                                       str_or(newest->group_name, newest->owner.name), NULL))
        return false;
    // A group snapshot does not name its claims. One that is older than this claim shows another.
    if (newest->group_name) {
        const struct snapshot *group =
            view_find(view, GROUPS, newest->owner.namespace, newest->group_name);
        return !group || group->meta.created_ns < claim->meta.created_ns;
    }
    const struct snapshot *snapshot =
        view_find(view, SNAPSHOTS, newest->owner.namespace, newest->owner.name);
    return !snapshot || !str_eq(snapshot_scheduled_for(snapshot), claim->meta.uid);
}

bool schedule_is_annotated(const struct view *view, const struct claim *claim)
{
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    return claim->schedule.interval || claim->schedule.at || claim->member_of ||
           (class && (class->schedule.interval || class->schedule.at));
}

void schedule_report(const struct view *view, const struct runner *runner, struct arena *arena,
                     struct list *conditions)
{
    struct findings overdue = {0}, unknown = {0}, ended = {0}, classless = {0};
    VIEW_FOREACH (struct claim, claim, view, CLAIMS) {
        auto_arena struct arena scratch = {0};
        const char *key = claim->meta.key;
        const struct reconcile_context ctx = runner_context(runner, &scratch, key);
        struct series series;
        struct err err;
        const char *why = series_read(view, &ctx, claim, &series, &err) < 0
                              ? err.msg
                              : series_why_overdue(&series);
        const struct err *failure = runner_failure(runner, SCHEDULE, key);
        if (why || failure)
            findings_add(&overdue,
                         arena_printf(arena, "claim %s: %s", key, why ? why : failure->msg), NULL);
        if (has_lost_its_schedule(&series))
            findings_add(
                &ended,
                arena_printf(
                    arena, "claim %s had a schedule before it was adopted, and has none now", key),
                "annotate it again, or with " SCHEDULE_INTERVAL_ANNOTATION "=off");
        if (series.lacks_class && series.timetable.interval_ns && !claim->schedule.keep)
            findings_add(&classless,
                         arena_printf(arena,
                                      "claim %s keeps up to 1000 snapshots while its StorageClass "
                                      "does not exist",
                                      key),
                         "create the class, or annotate the claim with " SCHEDULE_KEEP_ANNOTATION);
        if (series.warning)
            findings_add(&unknown, arena_printf(arena, "claim %s: %s", key, series.warning), NULL);
    }
    findings_report(&overdue, conditions, arena, CONDITION_PROBLEM, "Schedules", "Overdue");
    findings_report(&unknown, conditions, arena, CONDITION_NOTICE, "Schedules",
                    "UnknownAnnotation");
    findings_report(&classless, conditions, arena, CONDITION_NOTICE, "Schedules", "ClassMissing");
    findings_report(&ended, conditions, arena, CONDITION_NOTICE, "Schedules", "Ended");
    report_retained(view, arena, conditions);
}
