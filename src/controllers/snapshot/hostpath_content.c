// Takes and erases the snapshots of Orlop's own volumes, as a driver's csi-snapshotter sidecar
// would, under either snapshot controller. The store knows which snapshots exist, so no annotation
// is needed to record an attempt.
#include "codec/times.h"
#include "controllers/groups.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

enum { AWAIT_OWNER_MS = 5000 };

const char *hostpath_content_id(const struct view *view, struct arena *arena,
                                const struct content *content)
{
    if (content_handle(content))
        return content_handle(content);
    return snapshot_id_for(arena, arena_printf(arena, "snapshot-%s", content->snapshot_uid),
                           view->store_id);
}

static struct event *warning(const struct reconcile_context *ctx, const struct content *content,
                             const char *reason, const char *message)
{
    return event_new(ctx->arena, &content_kind, &content->meta, EVENT_WARNING, reason, message);
}

static struct step report_error(const struct view *view, const struct reconcile_context *ctx,
                                const struct content *content, const char *message)
{
    if (str_eq(content->error, message) && !content->ready)
        return step_done();
    const char *reason =
        content_handle(content) ? "SnapshotContentCheckandUpdateFailed" : "SnapshotCreationFailed";
    return step_with_event(
        step_patch_status(
            ctx, &view->caches[CONTENTS], &content->meta,
            json_build(ctx->arena, "{status: {readyToUse: false, error: {message: %s, time: %s}}}",
                       message, time_format(ctx->now_ns).text)),
        warning(ctx, content, reason, arena_strdup(ctx->arena, message)));
}

static struct step report_ready(const struct view *view, const struct reconcile_context *ctx,
                                const struct content *content, const struct record *snapshot)
{
    if (!content->ready || content->error || !str_eq(content->handle, snapshot->id))
        return step_patch_status(ctx, &view->caches[CONTENTS], &content->meta,
                                 json_build(ctx->arena,
                                            "{status: {snapshotHandle: %s, creationTime: %ld, "
                                            "restoreSize: %ld, readyToUse: true, error: null}}",
                                            snapshot->id, snapshot->created_ns, snapshot->bytes));
    if (content->being_created)
        return step_patch(ctx, &view->caches[CONTENTS], &content->meta,
                          json_build(ctx->arena, "{metadata: {annotations: {%s: null}}}",
                                     BEING_CREATED_ANNOTATION));
    // Adoption may have given it another name, and commands find a snapshot by its record's.
    struct record renamed = *snapshot;
    renamed.owner.namespace = content->snapshot_namespace;
    renamed.owner.name = content->snapshot_name;
    if (str_after(content->meta.name, ADOPTED_CONTENT_PREFIX) &&
        (!str_eq(renamed.owner.namespace, snapshot->owner.namespace) ||
         !str_eq(renamed.owner.name, snapshot->owner.name)))
        return step_amend(ctx, &renamed, AMEND_OWNER);
    return step_done();
}

// Done before the snapshot is taken. The annotation says which node has the data, and the finalizer
// keeps the content from being deleted while the data stays behind.
static struct step note_store_and_finalizer(const struct view *view,
                                            const struct reconcile_context *ctx,
                                            const struct content *content)
{
    return step_patch(
        ctx, &view->caches[CONTENTS], &content->meta,
        json_build(ctx->arena, "{metadata: {annotations: {%s: %s}, finalizers: %p}}",
                   STORE_ANNOTATION, view->store_id,
                   finalizers_changed(ctx->arena, &content->meta, NAMES(CONTENT_FINALIZER), NULL)));
}

static struct step take(const struct view *view, const struct reconcile_context *ctx,
                        const struct content *content)
{
    struct arena *arena = ctx->arena;
    bool is_held = has_finalizer(&content->meta, CONTENT_FINALIZER);
    if (!is_held && content->meta.terminating)
        return step_done();
    if (!is_held || !content->store)
        return note_store_and_finalizer(view, ctx, content);

    const struct snapshot_class *class = view_get(view, SNAPSHOT_CLASSES, content->class_name);
    if (!class && !str_empty(content->class_name)) {
        if (!reconcile_has_refreshed(ctx, &view->caches[SNAPSHOT_CLASSES], NULL,
                                     content->class_name))
            return step_refresh(ctx, &view->caches[SNAPSHOT_CLASSES], NULL, content->class_name);
        return report_error(view, ctx, content,
                            arena_printf(arena, "VolumeSnapshotClass %s does not exist; create it",
                                         content->class_name));
    }
    struct err duplicate;
    if (view_check_no_duplicate_store(view, &duplicate) < 0)
        return step_with_event(step_done(), warning(ctx, content, "SnapshotCreationFailed",
                                                    arena_strdup(arena, duplicate.msg)));
    struct snapshot_spec spec = {.name = arena_printf(arena, "snapshot-%s", content->snapshot_uid),
                                 .volume_id = content->source_volume,
                                 .parameters =
                                     class ? json_parse_or_null(arena, class->parameters) : NULL,
                                 .owner = {content->snapshot_namespace, content->snapshot_name,
                                           content->snapshot_uid, content->class_name},
                                 .retained = str_eq(content->deletion_policy, "Retain")};
    struct step step = step_take_snapshot(ctx, &spec);
    const struct err *failure = reconcile_failure(ctx, step.name);
    if (!failure || failure->code == -ECANCELED)
        return step;
    struct step report = report_error(
        view, ctx, content,
        arena_printf(arena, "%s%s", failure->code == -ENOSPC ? NO_SPACE_MARKER ": " : "",
                     failure->msg));
    return report.kind == STEP_DONE ? step : report;
}

static struct step drop_finalizer(const struct view *view, const struct reconcile_context *ctx,
                                  const struct content *content)
{
    return step_change_finalizers(ctx, &view->caches[CONTENTS], &content->meta, NULL,
                                  NAMES(CONTENT_FINALIZER));
}

static struct step release(const struct view *view, const struct reconcile_context *ctx,
                           const struct content *content)
{
    if (!has_finalizer(&content->meta, CONTENT_FINALIZER))
        return step_done();
    const char *store = content_store(view, content);
    bool may_have_data = store && (content_handle(content) || content->store);
    if (!may_have_data || !str_eq(content->deletion_policy, "Delete")) {
        struct step step = drop_finalizer(view, ctx, content);
        step.delay_ms = store && !view_is_my_store(view, store) ? AWAIT_OWNER_MS : 0;
        return step;
    }
    bool is_mine = view_is_my_store(view, store);
    struct err err;
    if ((is_mine ? view_check_no_duplicate_store(view, &err)
                 : view_check_store_present(view, store, &err)) < 0)
        return step_with_event(step_done(), warning(ctx, content, "SnapshotDeleteError",
                                                    arena_strdup(ctx->arena, err.msg)));
    if (!is_mine)
        return step_done();
    const char *id = hostpath_content_id(view, ctx->arena, content);
    const struct record *snapshot = volumes_find(view->volumes, ITEM_SNAPSHOT, id);
    if (!snapshot && !volumes_is_unreadable(view->volumes, ITEM_SNAPSHOT, id))
        return drop_finalizer(view, ctx, content);
    // While a group has a content, that alone decides about its members.
    if (snapshot && snapshot->group_id && !groups_are_known(view))
        return step_done();
    if (snapshot && group_content_of(view, snapshot))
        return drop_finalizer(view, ctx, content);
    if (!reconcile_has_refreshed(ctx, &view->caches[CONTENTS], NULL, content->meta.name))
        return step_refresh(ctx, &view->caches[CONTENTS], NULL, content->meta.name);
    struct step step = step_erase_snapshots(ctx, NAMES(id));
    step.failure_event = warning(ctx, content, "SnapshotDeleteError", NULL);
    return step;
}

static struct step report_ownerless(const struct view *view, const struct reconcile_context *ctx,
                                    const struct content *content)
{
    if (content_handle(content))
        return report_error(view, ctx, content,
                            arena_printf(ctx->arena,
                                         "%s is no snapshot handle of " HOSTPATH_DRIVER
                                         "; take one from `orlop snapshot list`",
                                         content_handle(content)));
    struct step step = report_error(
        view, ctx, content,
        arena_printf(ctx->arena, "no node has volume %s", str_or(content->source_volume, "")));
    step.delay_ms = AWAIT_OWNER_MS;
    return step;
}

// Upstream's controller has a group erased before its members go. One that a backup tool has
// detached stays, and must not look ready.
static bool may_have_gone_with_group(const struct view *view, const struct content *content)
{
    const struct snapshot *snapshot =
        view_find(view, SNAPSHOTS, content->snapshot_namespace, content->snapshot_name);
    return content_is_member(content) && (!snapshot || snapshot->group_uid);
}

struct step hostpath_content_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct content *content = view_get(view, CONTENTS, ctx->key);
    if (!content || !str_eq(content->driver, HOSTPATH_DRIVER))
        return step_done();
    if (content_is_released(content))
        return release(view, ctx, content);
    // Its handle comes from its group. A snapshot that was taken now would show another instant.
    if (content_is_member(content) && !content_handle(content))
        return step_done();
    const char *store = content_store(view, content);
    if (!store)
        return report_ownerless(view, ctx, content);
    struct err err;
    if (!content->ready && view_check_store_present(view, store, &err) < 0)
        return step_with_event(step_done(),
                               warning(ctx, content, "SnapshotContentCheckandUpdateFailed",
                                       arena_strdup(ctx->arena, err.msg)));
    if (!view_is_my_store(view, store))
        return step_done();
    if (!content_handle(content) && str_empty(content->snapshot_uid))
        return report_error(view, ctx, content,
                            "the content names a volume but no VolumeSnapshot's UID; to import a "
                            "snapshot, use spec.source.snapshotHandle");

    const char *id = hostpath_content_id(view, ctx->arena, content);
    const struct record *snapshot = volumes_find(view->volumes, ITEM_SNAPSHOT, id);
    if (snapshot)
        return report_ready(view, ctx, content, snapshot);
    // Its status stays as it is, or a schedule would take it for a snapshot that has failed.
    if (volumes_is_away(view->volumes, ITEM_SNAPSHOT, id))
        return step_done();
    if (!content_handle(content))
        return take(view, ctx, content);
    if (view_duplicate_store(view) || may_have_gone_with_group(view, content))
        return step_done();
    return report_error(view, ctx, content,
                        arena_printf(ctx->arena,
                                     "snapshot %s is not in its store; see `orlop snapshot list` "
                                     "on node %s",
                                     id, view->node_name));
}
