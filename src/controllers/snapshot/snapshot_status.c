// A VolumeSnapshot's status, and the events that go with its changes.
#include "codec/quantity.h"
#include "codec/times.h"
#include "controllers/snapshot/snapshot.h"

// If the driver answers within this time, one status write shows both the binding and the result.
enum { AWAIT_DRIVER_MS = 1000, AWAIT_OWN_DRIVER_MS = 10 * 1000 };

struct event *snapshot_event(const struct reconcile_context *ctx, const struct snapshot *snapshot,
                             enum event_type type, const char *reason, const char *message)
{
    return event_new(ctx->arena, &snapshot_kind, &snapshot->meta, type, reason,
                     arena_strdup(ctx->arena, message));
}

static struct step write_status(const struct view *view, const struct reconcile_context *ctx,
                                const struct snapshot *snapshot, const struct json *status)
{
    struct step step = step_patch_status(ctx, &view->caches[SNAPSHOTS], &snapshot->meta,
                                         json_build(ctx->arena, "{status: %p}", status));
    step.failure_event =
        snapshot_event(ctx, snapshot, EVENT_WARNING, "SnapshotStatusUpdateFailed", NULL);
    return step;
}

struct step snapshot_fail(const struct view *view, const struct reconcile_context *ctx,
                          const struct snapshot *snapshot, const char *reason, const char *format,
                          ...)
{
    va_list args;
    va_start(args, format);
    // It quotes names from the snapshot's spec, which may be longer than a status can hold.
    const char *message =
        arena_printf(ctx->arena, "%.1024s", arena_vprintf(ctx->arena, format, args));
    va_end(args);
    if (str_eq(snapshot->error, message) && !snapshot->ready)
        return step_done();
    struct json *status =
        json_build(ctx->arena, "{readyToUse: false, error: {message: %s, time: %s}}", message,
                   time_format(ctx->now_ns).text);
    return step_with_event(write_status(view, ctx, snapshot, status),
                           snapshot_event(ctx, snapshot, EVENT_WARNING, reason, message));
}

struct step snapshot_report(const struct view *view, const struct reconcile_context *ctx,
                            const struct snapshot *snapshot, const struct content *content)
{
    struct arena *arena = ctx->arena;
    const char *error = content->ready ? NULL : content->error;
    bool newly_cut = content->was_cut && !snapshot->was_cut;
    bool newly_sized =
        content->has_restore_size && (!snapshot->has_restore_size ||
                                      (snapshot->restore_bytes == 0 && content->restore_bytes > 0));
    if (str_eq(snapshot->bound_content, content->meta.name) && snapshot->has_ready &&
        snapshot->ready == content->ready && str_eq(snapshot->error, error) && !newly_cut &&
        !newly_sized && (!snapshot->owning_group || snapshot->group_name))
        return step_done();

    struct json *status = json_build(
        arena,
        "{boundVolumeSnapshotContentName: %s, readyToUse: %d, creationTime: %s, restoreSize: %s, "
        "volumeGroupSnapshotName: %s, error: %p}",
        content->meta.name, content->ready,
        newly_cut ? time_format(content->created_ns).text : NULL,
        newly_sized ? quantity_format(content->restore_bytes).text : NULL, snapshot->owning_group,
        error ? json_build(arena, "{message: %s, time: %s}", error, content->error_time)
              : json_new(arena, JSON_NULL));
    struct step step = write_status(view, ctx, snapshot, status);
    if (!content->has_status)
        step.delay_ms = content->store ? AWAIT_OWN_DRIVER_MS : AWAIT_DRIVER_MS;
    if (newly_cut)
        step = step_with_event(step, snapshot_event(ctx, snapshot, EVENT_NORMAL, "SnapshotCreated",
                                                    "The driver has taken the snapshot"));
    if (content->ready && !snapshot->ready)
        step = step_with_event(step, snapshot_event(ctx, snapshot, EVENT_NORMAL, "SnapshotReady",
                                                    "The snapshot is ready to use"));
    if (error && !str_eq(snapshot->error, error))
        step = step_with_event(
            step, snapshot_event(ctx, snapshot, EVENT_WARNING, "SnapshotCreationFailed", error));
    return step;
}
