// Binds a VolumeSnapshot to its content, for any driver. Each step leaves the objects in a state
// that upstream's controller also knows, so either can finish what the other began.
#include "controllers/snapshot/snapshot.h"

#include "controllers/groups.h"
#include "controllers/reconcilers.h"

struct step snapshot_protect(const struct view *view, const struct reconcile_context *ctx,
                             const struct snapshot *snapshot, const char *deletion_policy,
                             const char *class_name)
{
    const char *bound = str_eq(deletion_policy, "Delete") ? SNAPSHOT_BOUND_FINALIZER : NULL;
    if (has_finalizer(&snapshot->meta, SNAPSHOT_SOURCE_FINALIZER) &&
        (!bound || has_finalizer(&snapshot->meta, bound)) &&
        (!class_name || str_eq(snapshot->class_name, class_name)))
        return step_done();
    struct json *finalizers = finalizers_changed(ctx->arena, &snapshot->meta,
                                                 NAMES(SNAPSHOT_SOURCE_FINALIZER, bound), NULL);
    struct step step = step_patch(
        ctx, &view->caches[SNAPSHOTS], &snapshot->meta,
        json_build(ctx->arena, "{metadata: {finalizers: %p}, spec: {volumeSnapshotClassName: %s}}",
                   finalizers, class_name));
    step.failure_event =
        snapshot_event(ctx, snapshot, EVENT_WARNING, "SnapshotFinalizerError", NULL);
    return step;
}

static struct step handle_missing(const struct view *view, const struct reconcile_context *ctx,
                                  const struct snapshot *snapshot, const char *content_name)
{
    // A snapshot that was once taken is never taken again: it would show later data.
    if (snapshot->source_claim && !snapshot->was_cut)
        return snapshot_make_content(view, ctx, snapshot);
    if (kube_is_name(content_name) &&
        !reconcile_has_refreshed(ctx, &view->caches[CONTENTS], NULL, content_name))
        return step_refresh(ctx, &view->caches[CONTENTS], NULL, content_name);
    return snapshot_fail(view, ctx, snapshot, "SnapshotContentMissing",
                         "VolumeSnapshotContent %s does not exist; create it, or delete this "
                         "snapshot",
                         content_name);
}

static struct step bind_content(const struct view *view, const struct reconcile_context *ctx,
                                const struct snapshot *snapshot, const struct content *content)
{
    struct json *finalizers =
        finalizers_changed(ctx->arena, &content->meta, NAMES(CONTENT_FINALIZER), NULL);
    struct step step = step_patch(
        ctx, &view->caches[CONTENTS], &content->meta,
        json_build(
            ctx->arena,
            "{metadata: {finalizers: %p, annotations: {%s: null}}, spec: {volumeSnapshotRef: "
            "{uid: %s}, volumeSnapshotClassName: %s}}",
            finalizers, BEING_DELETED_ANNOTATION, snapshot->meta.uid, snapshot->class_name));
    step.failure_event = snapshot_event(ctx, snapshot, EVENT_WARNING, "SnapshotBindFailed", NULL);
    return step;
}

static struct step follow_content(const struct view *view, const struct reconcile_context *ctx,
                                  const struct snapshot *snapshot, const struct content *content)
{
    if (snapshot->source_content && !content->source_handle)
        return snapshot_fail(view, ctx, snapshot, "SnapshotContentMismatch",
                             "VolumeSnapshotContent %s was made for a claim; name one that has "
                             "spec.source.snapshotHandle",
                             content->meta.name);
    if (snapshot->source_claim && !content->source_volume)
        return snapshot_fail(view, ctx, snapshot, "SnapshotContentMismatch",
                             "VolumeSnapshotContent %s is pre-provisioned, but this snapshot names "
                             "a claim; use spec.source.volumeSnapshotContentName",
                             content->meta.name);
    bool is_bound = content_is_bound_to(content, snapshot);
    if (!is_bound && !content_is_free_for(content, snapshot))
        return snapshot_fail(view, ctx, snapshot,
                             snapshot->ready ? "SnapshotMisbound" : "SnapshotContentMisbound",
                             "VolumeSnapshotContent %s is meant for another snapshot, or is being "
                             "deleted; see its spec.volumeSnapshotRef",
                             content->meta.name);

    struct step protect = snapshot_protect(view, ctx, snapshot, content->deletion_policy, NULL);
    if (protect.kind != STEP_DONE)
        return protect;
    // The claim's finalizer may have been removed for another snapshot just as this one was
    // created.
    const struct claim *claim =
        view_find(view, CLAIMS, snapshot->meta.namespace, snapshot->source_claim);
    if (claim && !content->has_status && !snapshot->was_cut && !snapshot->ready &&
        !claim->meta.terminating && !has_finalizer(&claim->meta, CLAIM_SOURCE_FINALIZER))
        return step_change_finalizers(ctx, &view->caches[CLAIMS], &claim->meta,
                                      NAMES(CLAIM_SOURCE_FINALIZER), NULL);
    return is_bound ? snapshot_report(view, ctx, snapshot, content)
                    : bind_content(view, ctx, snapshot, content);
}

// The group's reconciler makes and binds a member's content.
static struct step follow_member(const struct view *view, const struct reconcile_context *ctx,
                                 const struct snapshot *snapshot, const struct content *content)
{
    if (!content)
        return snapshot->was_cut ? handle_missing(view, ctx, snapshot,
                                                  snapshot_content_name(view, ctx->arena, snapshot))
                                 : step_done();
    if (!content_is_bound_to(content, snapshot))
        return step_done();
    struct step protect = snapshot_protect(view, ctx, snapshot, content->deletion_policy, NULL);
    return protect.kind != STEP_DONE ? protect : snapshot_report(view, ctx, snapshot, content);
}

static const char *store_of(const struct view *view, const struct snapshot *snapshot,
                            const struct content *content)
{
    if (content)
        return content_store(view, content);
    const struct claim *claim =
        view_find(view, CLAIMS, snapshot->meta.namespace, snapshot->source_claim);
    return pv_store(view, claim_bound_pv(view, claim));
}

struct step snapshot_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct snapshot *snapshot = view_get(view, SNAPSHOTS, ctx->key);
    if (!snapshot)
        return step_done();
    const char *content_name = snapshot_content_name(view, ctx->arena, snapshot);
    const struct content *content = view_get(view, CONTENTS, content_name);

    struct step step;
    if (snapshot->meta.terminating)
        step = snapshot_finalize(view, ctx, snapshot, content);
    else if (snapshot_is_member(view, snapshot))
        step = follow_member(view, ctx, snapshot, content);
    else if (str_empty(snapshot->source_claim) == str_empty(snapshot->source_content))
        step = snapshot_fail(view, ctx, snapshot, "SnapshotValidationError",
                             "spec.source must name either a claim or a content");
    else if (!content)
        step = handle_missing(view, ctx, snapshot, content_name);
    else
        step = follow_content(view, ctx, snapshot, content);
    return step_by_owner(view, store_of(view, snapshot, content), step);
}
