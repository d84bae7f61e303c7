// Ties a volume to its PersistentVolume (PV), and erases it when that PV is released.
//
// WHEN A VOLUME IS ERASED
//
// The API server can lose its database, be restored to an earlier state, or be given saved copies
// of its objects. So neither a missing PV nor a PV that names the volume shows that the data is
// unwanted. The proof is kept on disk instead: the volume's record holds the UID of one PV and the
// UID of that PV's claim, and a copy that is applied again gets a new UID. The volume is erased
// when all of these hold:
//
// 1. The PV belongs to this store, has reclaim policy Delete, and is in phase Released.
// 2. Its UID and its claim's UID are those in the record.
// 3. Its claim has gone or still names it, or else the volume was made for that claim. Kubernetes
//    also releases a PV whose claim has bound to another, and an adopted volume must survive that.
// 4. No other PV names the volume, except unbound ones that are being deleted.
// 5. No other Ready Node shows this store's id. If one does, either disk may be a copy.
// 6. The PV is being deleted, and still has Orlop's finalizer. Orlop deletes it first, with a
//    resourceVersion precondition, so a change to Retain that the cache has not seen makes the
//    request fail. A PV whose finalizer was removed by hand keeps its data.
// 7. The PV was read from the API server again in this run, since the deletion may be long ago.
//
// The finalizer is removed last, so after a crash the PV is still there and the work resumes. A
// volume whose record is unreadable is never erased: the store refuses the step, and the PV stays,
// with the error as an event, until the record has been repaired. Nor is the PV of a volume in an
// absent pool deleted, since conditions 2 and 3 cannot be checked.
//
// The UIDs enter the record (should_bind) when the PV is Bound and its claim names it and is not
// being deleted. They also do for the PV that was made together with the volume, which may be
// released before Orlop sees it Bound. An adopted, imported or migrated volume has no such PV, so
// no release erases it until a claim has used it.
//
// One other kind of volume is erased here: a provisional one, which has never had a PV or a mount
// and so holds nothing that a pod wrote. It goes when its claim no longer waits for it or another
// node has made the PV, provided that 5 holds, that no request to create the PV is in flight, and
// that a fresh read shows no PV of this store under its name.
//
// The store itself refuses to erase a volume that is mounted, and the step is then retried.
#include <inttypes.h>

#include "base/clock.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"
#include "store/access_modes.h"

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

// `pv` is the PV of the volume's name: NULL, or one that belongs to another store.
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

// Whether the PV was made together with the volume. It may be released already, since a pod can
// come and go while Orlop restarts. A saved copy that was applied again names the same claim, so
// once the volume may hold data, the two creation times must be close as well.
static bool is_first_object(const struct pv *pv, const struct record *volume)
{
    if (volume->pv_uid || volume->released || !volume->owner.uid ||
        !str_eq(pv->claim_uid, volume->owner.uid))
        return false;
    int64_t apart_seconds =
        pv->meta.created_ns / NS_PER_SECOND - volume->created_ns / NS_PER_SECOND;
    return volume->provisional || imaxabs(apart_seconds) <= MADE_TOGETHER_SECONDS;
}

static unsigned access_modes_of(const struct view *view, const struct pv *pv,
                                const struct record *volume)
{
    const struct claim *claim = pv_claim(view, pv);
    return claim ? access_modes_parse(claim->access_modes) : volume->owner.access_modes;
}

// Of two bound PVs for one volume, the one in the record keeps it. Otherwise each would overwrite
// the other's UID for ever.
static bool should_bind(const struct view *view, const struct pv *pv, const struct record *volume)
{
    if (!volume || volume->ephemeral)
        return false;
    // Kubernetes binds even a claim that was deleted while it was Pending, which no pod can use.
    bool is_used = str_eq(pv->phase, "Bound") && pv_is_named_by_its_claim(view, pv) &&
                   !pv_claim(view, pv)->meta.terminating;
    // A retained PV can be bound again, to any claim.
    if (str_eq(volume->pv_uid, pv->meta.uid))
        return is_used && (volume->released || !str_eq(volume->owner.uid, pv->claim_uid) ||
                           volume->owner.access_modes != access_modes_of(view, pv, volume));
    if (is_still_bound(view, volume))
        return false;
    return is_used || is_first_object(pv, volume);
}

static struct step note_binding(const struct view *view, const struct reconcile_context *ctx,
                                const struct pv *pv, const struct record *volume)
{
    struct record_owner owner = {pv->claim_namespace, pv->claim_name, pv->claim_uid, pv->class_name,
                                 access_modes_of(view, pv, volume)};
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
    // A hand-written PV has no node affinity. Once its volume is erased, only this annotation says
    // which node must remove the finalizer.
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

// Why the release of this PV must not erase the volume; NULL if it may.
static const char *why_kept(const struct view *view, const struct reconcile_context *ctx,
                            const struct pv *pv, const struct record *volume)
{
    if (!str_eq(volume->pv_uid, pv->meta.uid))
        return "this PersistentVolume is not the one that the volume was last bound through";
    if (!str_eq(volume->owner.uid, pv->claim_uid))
        return "this PersistentVolume's claim is not the one that last used the volume";
    // An older release of Orlop noted the PV's UID before the claim named the PV.
    const struct claim *claim = pv_claim(view, pv);
    if (claim && !str_eq(claim->pv_name, pv->meta.name) &&
        !str_eq(claim_volume_name(ctx->arena, claim), volume->id))
        return "its claim was not deleted, but has bound to another volume";
    return NULL;
}

static struct step release(const struct view *view, const struct reconcile_context *ctx,
                           const struct pv *pv, const struct record *volume)
{
    if (volumes_is_away(view->volumes, ITEM_VOLUME, pv->handle) ||
        (!volume && volumes_unlisted_pool(view->volumes)))
        return step_with_event(step_done(),
                               delete_failure(ctx, pv,
                                              "the volume's pool is absent, so its deletion waits; "
                                              "see `orlop status` on its node"));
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
    if (!is_held || (!erases && !volumes_is_unreadable(view->volumes, ITEM_VOLUME, pv->handle)))
        return drop_finalizer(view, ctx, pv);
    // The deletion may be long ago, and the policy may have changed since.
    if (!reconcile_has_refreshed(ctx, &view->caches[PVS], NULL, pv->meta.name))
        return step_refresh(ctx, &view->caches[PVS], NULL, pv->meta.name);
    struct step step = step_erase_volume(ctx, pv->handle);
    step.failure_event = delete_failure(ctx, pv, NULL);
    return step;
}

// Whether Kubernetes is yet to mark the PV Released. Dropping the finalizer before that would leave
// the data behind as an orphan.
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
