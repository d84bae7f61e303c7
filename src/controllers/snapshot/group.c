// Binds a VolumeGroupSnapshot to its content, for any driver, and keeps its status. As for single
// snapshots, upstream's controller can finish what this began, and the reverse.
#include "controllers/snapshot/group.h"

#include "codec/times.h"
#include "controllers/reconcilers.h"

// Making a member takes four requests, and deleting it two.
enum { STEPS_PER_MEMBER = 6 };
// A selector is matched against every claim of its namespace, whenever one of them changes.
enum { LONGEST_SELECTOR_BYTES = 8192 };

struct event *group_event(const struct group_run *run, enum event_type type, const char *reason,
                          const char *message)
{
    struct arena *arena = run->ctx->arena;
    return event_new(arena, &group_snapshot_kind, &run->group->meta, type, reason,
                     arena_strdup(arena, message));
}

static struct step write_status(const struct group_run *run, const struct json *status)
{
    struct step step = step_patch_status(run->ctx, &run->view->caches[GROUPS], &run->group->meta,
                                         json_build(run->ctx->arena, "{status: %p}", status));
    step.failure_event = group_event(run, EVENT_WARNING, "GroupSnapshotStatusUpdateFailed", NULL);
    return step;
}

struct step group_fail(const struct group_run *run, const char *reason, const char *format, ...)
{
    struct arena *arena = run->ctx->arena;
    va_list args;
    va_start(args, format);
    const char *message = arena_printf(arena, "%.1024s", arena_vprintf(arena, format, args));
    va_end(args);
    if (str_eq(run->group->error, message) && !run->group->ready)
        return step_done();
    struct json *status = json_build(arena, "{readyToUse: false, error: {message: %s, time: %s}}",
                                     message, time_format(run->ctx->now_ns).text);
    return step_with_event(write_status(run, status),
                           group_event(run, EVENT_WARNING, reason, message));
}

struct step group_step_or_failure(const struct group_run *run, const char *reason, struct step step)
{
    const struct err *failure = reconcile_failure(run->ctx, step.name);
    struct step report =
        failure ? group_fail(run, reason, "%s: %s", step.name, failure->msg) : step_done();
    return report.kind == STEP_DONE ? step : report;
}

struct step group_protect(const struct group_run *run, const char *class_name)
{
    const struct snapshot *group = run->group;
    struct arena *arena = run->ctx->arena;
    if (has_finalizer(&group->meta, GROUP_FINALIZER) &&
        (!class_name || str_eq(group->class_name, class_name)))
        return step_done();
    struct step step = step_patch(
        run->ctx, &run->view->caches[GROUPS], &group->meta,
        json_build(arena, "{metadata: {finalizers: %p}, spec: {volumeGroupSnapshotClassName: %s}}",
                   finalizers_changed(arena, &group->meta, NAMES(GROUP_FINALIZER), NULL),
                   class_name));
    step.failure_event = group_event(run, EVENT_WARNING, "GroupSnapshotFinalizerError", NULL);
    return step;
}

// A group is ready only once its members are, since whoever sees that goes on to use them.
static struct step report(const struct group_run *run)
{
    struct arena *arena = run->ctx->arena;
    const struct snapshot *group = run->group;
    const struct content *content = &run->content->content;
    bool ready = content->ready && (group->ready || !run->selector || group_members_are_ready(run));
    const char *error = content->ready ? NULL : content->error;
    bool newly_cut = content->was_cut && !group->was_cut;
    if (str_eq(group->bound_content, content->meta.name) && group->has_ready &&
        group->ready == ready && str_eq(group->error, error) && !newly_cut)
        return step_done();

    const struct json *error_status =
        error ? json_build(arena, "{message: %s, time: %s}", error, content->error_time)
              : json_new(arena, JSON_NULL);
    struct json *status =
        json_build(arena, "{boundVolumeGroupSnapshotContentName: %s, readyToUse: %d, error: %p}",
                   content->meta.name, ready, error_status);
    if (newly_cut)
        json_set(status, "creationTime",
                 json_build(arena, "%s", time_format(content->created_ns).text));
    struct step step = write_status(run, status);
    if (newly_cut)
        step = step_with_event(step, group_event(run, EVENT_NORMAL, "GroupSnapshotCreated",
                                                 "The driver has taken the group snapshot"));
    if (ready && !group->ready)
        step = step_with_event(step, group_event(run, EVENT_NORMAL, "GroupSnapshotReady",
                                                 "The group snapshot is ready to use"));
    if (error && !str_eq(group->error, error))
        step = step_with_event(
            step, group_event(run, EVENT_WARNING, "GroupSnapshotCreationFailed", error));
    return step;
}

static bool has_huge_selector(const struct group_run *run)
{
    return strlen(str_or(run->selector, "")) > LONGEST_SELECTOR_BYTES;
}

static struct step handle_missing(const struct group_run *run, const char *content_name)
{
    // A group that was once taken is never taken again: it would show later data.
    if (run->selector && !run->group->was_cut)
        return has_huge_selector(run)
                   ? group_fail(
                         run, "GroupSnapshotValidationError",
                         "the selector is longer than %d bytes; give the claims a label in common",
                         LONGEST_SELECTOR_BYTES)
                   : group_make_content(run);
    const struct cached_objects *contents = &run->view->caches[GROUP_CONTENTS];
    if (kube_is_name(content_name) &&
        !reconcile_has_refreshed(run->ctx, contents, NULL, content_name))
        return step_refresh(run->ctx, contents, NULL, content_name);
    return group_fail(run, "GroupSnapshotContentMissing",
                      "VolumeGroupSnapshotContent %s does not exist; create it, or delete this "
                      "group snapshot",
                      content_name);
}

static struct step bind_content(const struct group_run *run)
{
    struct arena *arena = run->ctx->arena;
    const struct kube_object *content = &run->content->content.meta;
    struct json *patch = json_build(
        arena,
        "{metadata: {finalizers: %p, annotations: {%s: null}}, spec: {volumeGroupSnapshotRef: "
        "{uid: %s}, volumeGroupSnapshotClassName: %s}}",
        finalizers_changed(arena, content, NAMES(GROUP_CONTENT_FINALIZER), NULL),
        GROUP_BEING_DELETED_ANNOTATION, run->group->meta.uid, run->group->class_name);
    return group_step_or_failure(
        run, "GroupSnapshotBindFailed",
        step_patch(run->ctx, &run->view->caches[GROUP_CONTENTS], content, patch));
}

static struct step follow_content(const struct group_run *run)
{
    const struct content *content = &run->content->content;
    if (!run->selector != !content->source_volume)
        return group_fail(run, "GroupSnapshotContentMismatch",
                          "VolumeGroupSnapshotContent %s does not suit spec.source; a group that "
                          "names its content needs one with spec.source.groupSnapshotHandles",
                          content->meta.name);
    bool is_bound = content_is_bound_to(content, run->group);
    if (!is_bound && !content_is_free_for(content, run->group))
        return group_fail(run, "GroupSnapshotContentMisbound",
                          "VolumeGroupSnapshotContent %s is meant for another group, or is being "
                          "deleted; see its spec.volumeGroupSnapshotRef",
                          content->meta.name);
    struct step step = group_protect(run, NULL);
    if (step.kind != STEP_DONE)
        return step;
    if (!is_bound)
        return bind_content(run);
    const struct snapshot *obstacle = group_snapshot_in_the_way(run);
    if (obstacle)
        return group_fail(run, "GroupSnapshotMemberFailed",
                          "VolumeSnapshot %s is in the way of a member of this group; delete it",
                          obstacle->meta.name);
    step = run->selector ? group_make_members(run) : group_own_members(run);
    return step.kind == STEP_DONE ? report(run)
                                  : group_step_or_failure(run, "GroupSnapshotMemberFailed", step);
}

static const char *store_of(const struct group_run *run)
{
    const struct view *view = run->view;
    if (run->content)
        return content_store(view, &run->content->content);
    return run->selector && !has_huge_selector(run)
               ? pv_store(view, claim_bound_pv(view, *group_selected_claims(run)))
               : NULL;
}

struct step group_snapshot_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct group_snapshot *object = view_get(view, GROUPS, ctx->key);
    if (!object)
        return step_done();
    const struct snapshot *group = &object->snapshot;
    const char *content_name = group_content_name(ctx->arena, group);
    const struct group_run run = {view, ctx, group, object->selector,
                                  view_get(view, GROUP_CONTENTS, content_name)};
    struct step step;
    if (group->meta.terminating)
        step = group_finalize(&run);
    else if (!run.selector == str_empty(group->source_content))
        step = group_fail(&run, "GroupSnapshotValidationError",
                          "spec.source must have either a selector or a content's name");
    else if (!run.content)
        step = handle_missing(&run, content_name);
    else
        step = follow_content(&run);
    if (run.content)
        step.extra_steps = STEPS_PER_MEMBER * (unsigned)(strv_length(run.content->volume_handles) +
                                                         strv_length(run.content->source_members));
    return step_by_owner(view, store_of(&run), step);
}
