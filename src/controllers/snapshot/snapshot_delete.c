// Deletes a VolumeSnapshot's content, and removes the finalizers of snapshots and source claims.
// Whether a finalizer is needed is worked out from the objects that exist now, so no sequence of
// failures and deletions leaves one behind. A content's own finalizer is for its driver to remove.
#include "controllers/groups.h"
#include "controllers/reconcilers.h"
#include "controllers/snapshot/snapshot.h"

const struct claim *snapshot_claim_restoring(const struct view *view,
                                             const struct snapshot *snapshot)
{
    if (!snapshot->ready)
        return NULL;
    KEY_INDEX_FOREACH (key, &view->unbound_claims, UNBOUND_GROUP) {
        const struct claim *claim = view_get(view, CLAIMS, key);
        if (!claim->meta.terminating && claim_restores_snapshot(claim) &&
            str_eq(claim->source_name, snapshot->meta.name) &&
            str_eq(str_or(claim->source_namespace, claim->meta.namespace),
                   snapshot->meta.namespace))
            return claim;
    }
    return NULL;
}

// Tells the driver that no snapshot needs the content any more.
static struct step mark_released(const struct view *view, const struct reconcile_context *ctx,
                                 const struct content *content)
{
    struct json *finalizers =
        content->meta.terminating
            ? NULL
            : finalizers_changed(ctx->arena, &content->meta, NAMES(CONTENT_FINALIZER), NULL);
    return step_patch(ctx, &view->caches[CONTENTS], &content->meta,
                      json_build(ctx->arena, "{metadata: {annotations: {%s: yes}, finalizers: %p}}",
                                 BEING_DELETED_ANNOTATION, finalizers));
}

static struct step release_content(const struct view *view, const struct reconcile_context *ctx,
                                   const struct snapshot *snapshot, const struct content *content)
{
    const struct claim *restore = snapshot_claim_restoring(view, snapshot);
    if (!restore)
        return mark_released(view, ctx, content);
    return step_with_event(
        step_done(),
        snapshot_event(ctx, snapshot, EVENT_WARNING, "SnapshotDeletePending",
                       arena_printf(ctx->arena,
                                    "claim %s is to be restored from this snapshot, which goes "
                                    "once that claim is bound or deleted",
                                    restore->meta.name)));
}

static bool needs_its_claim(const struct snapshot *snapshot)
{
    bool broke_after_cut = snapshot->was_cut && snapshot->error;
    return !snapshot->ready && !snapshot->meta.terminating && !broke_after_cut &&
           has_finalizer(&snapshot->meta, SNAPSHOT_SOURCE_FINALIZER);
}

static struct step release_claim(const struct view *view, const struct reconcile_context *ctx,
                                 const struct claim *claim)
{
    if (!claim || !has_finalizer(&claim->meta, CLAIM_SOURCE_FINALIZER))
        return step_done();
    KEY_INDEX_FOREACH (key, &view->snapshots_by_claim, claim->meta.key) {
        const struct snapshot *snapshot = view_get(view, SNAPSHOTS, key);
        if (needs_its_claim(snapshot))
            return step_done();
    }
    return step_change_finalizers(ctx, &view->caches[CLAIMS], &claim->meta, NULL,
                                  NAMES(CLAIM_SOURCE_FINALIZER));
}

// Whether the member has to stay until its group is deleted. *ret is then the next step.
static bool waits_for_group(const struct view *view, const struct reconcile_context *ctx,
                            const struct snapshot *member, struct step *ret)
{
    const struct cached_objects *groups = &view->caches[GROUPS];
    const char *namespace = member->meta.namespace, *name = member->owning_group;
    const struct snapshot *group = cached_object(groups, namespace, name);
    *ret = step_done();
    if (!groups_are_known(view))
        return true;
    if (!group && kube_is_name(name) && !reconcile_has_refreshed(ctx, groups, namespace, name)) {
        *ret = step_refresh(ctx, groups, namespace, name);
        return true;
    }
    if (!group || !str_eq(group->meta.uid, member->group_uid))
        return false;
    const struct group_content *content = group_bound_content(view, group);
    if (group->meta.terminating)
        return content && !content->content.being_deleted;
    ret->event = snapshot_event(ctx, member, EVENT_WARNING, "SnapshotDeletePending",
                                arena_printf(ctx->arena,
                                             "this snapshot belongs to VolumeGroupSnapshot %s, and "
                                             "goes when that is deleted",
                                             name));
    return true;
}

struct step snapshot_finalize(const struct view *view, const struct reconcile_context *ctx,
                              const struct snapshot *snapshot, const struct content *content)
{
    if (!has_finalizer(&snapshot->meta, SNAPSHOT_SOURCE_FINALIZER) &&
        !has_finalizer(&snapshot->meta, SNAPSHOT_BOUND_FINALIZER) &&
        !has_finalizer(&snapshot->meta, SNAPSHOT_IN_GROUP_FINALIZER))
        return step_done();
    struct step waiting;
    if (snapshot->owning_group && waits_for_group(view, ctx, snapshot, &waiting))
        return waiting;
    if (content_is_bound_to(content, snapshot)) {
        if (!content->being_deleted)
            return release_content(view, ctx, snapshot, content);
        if (str_eq(content->deletion_policy, "Delete")) {
            if (content->meta.terminating)
                return step_done();
            struct step step = step_delete(ctx, &view->caches[CONTENTS], &content->meta);
            step.failure_event = snapshot_event(ctx, snapshot, EVENT_WARNING,
                                                "SnapshotContentObjectDeleteError", NULL);
            return step;
        }
    } else {
        const char *name = snapshot_content_name(view, ctx->arena, snapshot);
        if (kube_is_name(name) &&
            !reconcile_has_refreshed(ctx, &view->caches[CONTENTS], NULL, name))
            return step_refresh(ctx, &view->caches[CONTENTS], NULL, name);
    }
    // The claim's finalizer is removed first. Upstream's controller finds a claim only through a
    // snapshot, so if it took over after the snapshot had gone, the claim would be stuck.
    struct step step = release_claim(
        view, ctx, view_find(view, CLAIMS, snapshot->meta.namespace, snapshot->source_claim));
    if (step.kind != STEP_DONE)
        return step;
    return step_change_finalizers(
        ctx, &view->caches[SNAPSHOTS], &snapshot->meta, NULL,
        NAMES(SNAPSHOT_SOURCE_FINALIZER, SNAPSHOT_BOUND_FINALIZER, SNAPSHOT_IN_GROUP_FINALIZER));
}

static struct step reconcile_content(const struct content_family *family, const struct view *view,
                                     const struct reconcile_context *ctx,
                                     const struct content *content)
{
    bool is_held = has_finalizer(&content->meta, family->finalizer);
    if (!content->meta.terminating)
        return is_held ? step_done()
                       : step_change_finalizers(ctx, &view->caches[family->contents],
                                                &content->meta, NAMES(family->finalizer), NULL);

    // If a VolumeSnapshot's finalizers were removed by hand, nothing has marked its content as
    // released, and the driver would wait for that for ever.
    const struct cached_objects *snapshots = &view->caches[family->snapshots];
    const char *namespace = content->snapshot_namespace, *name = content->snapshot_name;
    if (!is_held || content->being_deleted ||
        content_is_bound_to(content, cached_object(snapshots, namespace, name)))
        return step_done();
    if (namespace && name && kube_is_name(namespace) && kube_is_name(name) &&
        !reconcile_has_refreshed(ctx, snapshots, namespace, name))
        return step_refresh(ctx, snapshots, namespace, name);
    return family->mark_released(view, ctx, content);
}

struct step content_next_of(const struct content_family *family, const struct view *view,
                            const struct reconcile_context *ctx)
{
    const struct content *content = view_get(view, family->contents, ctx->key);
    if (!content || str_empty(content->snapshot_uid))
        return step_done();
    return step_by_owner(view, content_store(view, content),
                         reconcile_content(family, view, ctx, content));
}

struct step content_next(const struct view *view, const struct reconcile_context *ctx)
{
    static const struct content_family singles = {CONTENTS, SNAPSHOTS, CONTENT_FINALIZER,
                                                  mark_released};
    return content_next_of(&singles, view, ctx);
}

struct step source_claim_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct claim *claim = view_get(view, CLAIMS, ctx->key);
    return step_by_owner(view, pv_store(view, claim_bound_pv(view, claim)),
                         release_claim(view, ctx, claim));
}
