// Ties a volume to its PersistentVolume, and erases it when that very object is released with
// policy Delete. Nothing else is erased here but a provisioning attempt that came to nothing.
//
// Kubernetes also releases a PersistentVolume whose claim has bound to another. So a volume that
// was not made for its claim, but adopted, imported or migrated, is tied to the object only once
// the claim names that. Until then no release erases it.
#include <inttypes.h>

#include "base/clock.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

enum {
    AWAIT_PROVISIONER_MS = 200,
    RECHECK_REFUSAL_MS = 5 * 60 * 1000,
    MADE_TOGETHER_SECONDS = 10 * 60
};

static const struct claim *claim_with_uid(const struct view *view, const char *namespace,
                                          const char *name, const char *uid)
{
    const struct claim *claim = view_find(view, CLAIMS, namespace, name);
    return claim && str_eq(claim->meta.uid, uid) ? claim : NULL;
}

// `pv` is NULL, or another node's.
static struct step erase_if_never_used(const struct view *view, const struct reconcile_context *ctx,
                                       const struct pv *pv)
{
    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, ctx->key);
    if (!volume || !volume->provisional || view_duplicate_store(view))
        return step_done();
    const struct record_owner *owner = &volume->owner;
    const struct claim *claim = claim_with_uid(view, owner->namespace, owner->name, owner->uid);
    if (!pv && claim && !claim->meta.terminating && !claim->pv_name)
        return step_done();
    if (map_get(view->provisions_in_flight, kube_key(ctx->arena, owner->namespace, owner->name)))
        return step_wake(AWAIT_PROVISIONER_MS);
    if (!reconcile_has_refreshed(ctx, &view->caches[PVS], NULL, ctx->key))
        return step_refresh(ctx, &view->caches[PVS], NULL, ctx->key);
    return step_erase_provisional(ctx, ctx->key);
}

static bool is_still_bound(const struct view *view, const struct record *volume)
{
    VOLUME_PVS_FOREACH (pv, view, volume->id)
        if (str_eq(pv->meta.uid, volume->pv_uid))
            return str_eq(pv->phase, "Bound");
    return false;
}

// It may be released already: a pod can come and go while Orlop restarts. A saved copy that was
// applied again names the same claim, so once there may be data, the time must fit as well.
static bool is_first_object(const struct pv *pv, const struct record *volume)
{
    if (volume->pv_uid || volume->released || !volume->owner.uid ||
        !str_eq(pv->claim_uid, volume->owner.uid))
        return false;
    int64_t apart_seconds =
        pv->meta.created_ns / NS_PER_SECOND - volume->created_ns / NS_PER_SECOND;
    return volume->provisional || imaxabs(apart_seconds) <= MADE_TOGETHER_SECONDS;
}

// Of two bound objects for one volume, the first keeps it; else they would take turns forever.
static bool should_bind(const struct view *view, const struct pv *pv, const struct record *volume)
{
    if (!volume || volume->ephemeral)
        return false;
    bool is_used = str_eq(pv->phase, "Bound") && pv_is_named_by_its_claim(view, pv);
    // A retained object can be bound again, to any claim.
    if (str_eq(volume->pv_uid, pv->meta.uid))
        return is_used && (volume->released || !str_eq(volume->owner.uid, pv->claim_uid));
    if (is_still_bound(view, volume))
        return false;
    return is_used || is_first_object(pv, volume);
}

static struct step note_binding(const struct view *view, const struct reconcile_context *ctx,
                                const struct pv *pv, const struct record *volume)
{
    struct record_owner owner = {pv->claim_namespace, pv->claim_name, pv->claim_uid,
                                 pv->class_name};
    struct step step = step_bind_volume(ctx, volume->id, &owner, pv->meta.uid);
    const char *why_unenforced = volumes_why_size_unenforced(view->volumes, volume);
    struct kube_object claim = {.namespace = owner.namespace, .name = owner.name, .uid = owner.uid};
    if (why_unenforced && claim.name)
        step.event = event_new(ctx->arena, &claim_kind, &claim, EVENT_WARNING,
                               "SizeLimitNotEnforced", why_unenforced);
    return step;
}

static bool is_used_by_another(const struct view *view, const struct pv *pv)
{
    VOLUME_PVS_FOREACH (other, view, pv->handle)
        if (other != pv && (!other->meta.terminating || str_eq(other->phase, "Bound")))
            return true;
    return false;
}

static struct step add_finalizer(const struct view *view, const struct reconcile_context *ctx,
                                 const struct pv *pv)
{
    // Once the volume is erased, only the annotation would say whose the finalizer is.
    return step_patch(
        ctx, &view->caches[PVS], &pv->meta,
        json_build(ctx->arena, "{metadata: {finalizers: %p, annotations: {%s: %s}}}",
                   finalizers_changed(ctx->arena, &pv->meta, NAMES(PV_FINALIZER), NULL),
                   STORE_ANNOTATION, pv->store ? NULL : view->store_id));
}

static struct step drop_finalizer(const struct view *view, const struct reconcile_context *ctx,
                                  const struct pv *pv)
{
    if (!has_finalizer(&pv->meta, PV_FINALIZER))
        return step_done();
    return step_change_finalizers(ctx, &view->caches[PVS], &pv->meta, NULL, NAMES(PV_FINALIZER));
}

static struct event *delete_failure(const struct reconcile_context *ctx, const struct pv *pv,
                                    const char *message)
{
    return event_new(ctx->arena, &pv_kind, &pv->meta, EVENT_WARNING, "VolumeFailedDelete",
                     arena_strdup(ctx->arena, message));
}

// Why the release of this object says nothing about the volume; NULL if it does.
static const char *why_kept(const struct view *view, const struct reconcile_context *ctx,
                            const struct pv *pv, const struct record *volume)
{
    if (!str_eq(volume->pv_uid, pv->meta.uid))
        return "this object is not the one that the volume was last bound through";
    if (!str_eq(volume->owner.uid, pv->claim_uid))
        return "this object's claim is not the one that last used the volume";
    // An older release tied the two before the claim named the object.
    const struct claim *claim = pv_claim(view, pv);
    if (claim && !str_eq(claim->pv_name, pv->meta.name) &&
        !str_eq(claim_volume_name(ctx->arena, claim), volume->id))
        return "its claim was not deleted, but has bound to another volume";
    return NULL;
}

static struct step release(const struct view *view, const struct reconcile_context *ctx,
                           const struct pv *pv, const struct record *volume)
{
    bool erases = volume && !is_used_by_another(view, pv);
    const char *why = erases ? why_kept(view, ctx, pv, volume) : NULL;
    if (why) {
        if (pv->meta.terminating)
            return drop_finalizer(view, ctx, pv);
        return step_with_event(
            step_done(),
            delete_failure(ctx, pv,
                           arena_printf(ctx->arena,
                                        "the data is kept: %s. Use it again with `orlop volume "
                                        "adopt %s`, or delete this object",
                                        why, volume->id)));
    }
    struct err err;
    if (view_check_no_duplicate_store(view, &err) < 0)
        return step_with_event(step_wake(RECHECK_REFUSAL_MS), delete_failure(ctx, pv, err.msg));
    // The deletion comes first, because its precondition proves that the policy is still Delete.
    bool is_held = has_finalizer(&pv->meta, PV_FINALIZER);
    if (is_held && !pv->store && !pv->noted_store)
        return add_finalizer(view, ctx, pv);
    if (!pv->meta.terminating)
        return is_held ? step_delete(ctx, &view->caches[PVS], &pv->meta)
                       : add_finalizer(view, ctx, pv);
    if (!is_held || (!erases && !volumes_is_damaged(view->volumes, ITEM_VOLUME, pv->handle)))
        return drop_finalizer(view, ctx, pv);
    // That deletion may be long ago, and the policy changed since.
    if (!reconcile_has_refreshed(ctx, &view->caches[PVS], NULL, pv->meta.name))
        return step_refresh(ctx, &view->caches[PVS], NULL, pv->meta.name);
    struct step step = step_erase_volume(ctx, pv->handle);
    step.failure_event = delete_failure(ctx, pv, NULL);
    return step;
}

// Whether Kubernetes is yet to mark it Released.
static bool awaits_release(const struct view *view, const struct pv *pv)
{
    return str_eq(pv->phase, "Bound") ||
           (str_eq(pv->phase, "Pending") && pv->claim_uid && !pv_claim(view, pv));
}

struct step reclaim_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct pv *pv = view_get(view, PVS, ctx->key);
    struct err err;
    if (pv && str_eq(pv->phase, "Released") && str_eq(pv->reclaim_policy, "Delete") &&
        !volumes_find(view->volumes, ITEM_VOLUME, ctx->key) &&
        view_check_store_present(view, pv_store(view, pv), &err) < 0)
        return step_with_event(step_done(), delete_failure(ctx, pv, err.msg));
    if (!pv || !view_is_my_store(view, pv_store(view, pv)))
        return erase_if_never_used(view, ctx, pv);

    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, pv->handle);
    if (should_bind(view, pv, volume))
        return note_binding(view, ctx, pv, volume);
    if (!str_eq(pv->reclaim_policy, "Delete"))
        return drop_finalizer(view, ctx, pv);
    if (str_eq(pv->phase, "Released"))
        return release(view, ctx, pv, volume);
    if (pv->meta.terminating)
        return awaits_release(view, pv) ? step_done() : drop_finalizer(view, ctx, pv);
    if (str_eq(pv->phase, "Bound") && !has_finalizer(&pv->meta, PV_FINALIZER))
        return add_finalizer(view, ctx, pv);
    return step_done();
}
