// Makes a claim's volume, and then its PersistentVolume. Two nodes may each make a volume, but the
// PersistentVolume's name is fixed, so only one can create it. reclaim.c erases the other's volume.
#include "controllers/own_node.h"
#include "controllers/reconcilers.h"
#include "controllers/recovery/description.h"
#include "controllers/recovery/recovery.h"
#include "controllers/recovery/retention.h"
#include "controllers/store_steps.h"
#include "controllers/volume/origin.h"
#include "controllers/volume/placement.h"
#include "model/pv_body.h"
#include "store/access_modes.h"

enum {
    DELAY_PER_NODE_MS = 2000, // for each node that is ahead in placement_peers
    GIVE_BACK_MS = 2000,      // slows the round trip, should the scheduler select this node again
    RECHECK_SPACE_MS = 10 * 1000,
    RECHECK_REFUSAL_MS = 5 * 60 * 1000,
};

struct provision_request {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct claim *claim;
    const struct storage_class *class;
    struct volume_spec spec;
};

static struct event *claim_event(const struct provision_request *request, enum event_type type,
                                 const char *reason, const char *message)
{
    return event_new(request->ctx->arena, &claim_kind, &request->claim->meta, type, reason,
                     arena_strdup(request->ctx->arena, message));
}

static struct event *failure_event(const struct provision_request *request, const char *message)
{
    return claim_event(request, EVENT_WARNING, "ProvisioningFailed", message);
}

// A refusal for space or size may rest on old usage figures, so the next try gets fresh ones.
static struct step after_refusal(const struct err *err, struct step step)
{
    return err->code == -ENOSPC || err->code == -ERANGE ? step_with_measuring(step) : step;
}

static struct step refuse(const struct provision_request *request, const struct err *err)
{
    struct step wait = step_wake(err->code == -ENOSPC ? RECHECK_SPACE_MS : RECHECK_REFUSAL_MS);
    return step_with_event(after_refusal(err, wait), failure_event(request, err->msg));
}

static int check_request(const struct provision_request *request, struct err *err)
{
    const struct claim *claim = request->claim;
    if (claim->has_selector)
        return err_set(err, -EINVAL,
                       "a claim with spec.selector only binds to a volume that "
                       "exists; remove the selector to have one made");
    if (!str_empty(claim->attributes_class))
        return err_set(err, -EINVAL,
                       "volumes of " HOSTPATH_DRIVER " have no attributes to set; "
                       "remove spec.volumeAttributesClassName");
    if (claim->requested_bytes <= 0)
        return err_set(err, -EINVAL, "the requested storage is beyond any disk; request less");
    if (access_modes_check(request->spec.owner.access_modes, request->spec.block, err) < 0 ||
        view_check_no_duplicate_store(request->view, err) < 0)
        return err_code(err);
    if (volume_check(request->view->volumes, &request->spec, err) < 0)
        return err_wrap(err, "class %s", request->class->meta.name);
    return 0;
}

static struct step create_volume(const struct provision_request *request)
{
    struct step step = step_create_volume(request->ctx, &request->spec);
    step.event = claim_event(request, EVENT_NORMAL, "Provisioning",
                             arena_printf(request->ctx->arena, "Making the volume on node %s",
                                          request->view->node_name));
    step.failure_event = failure_event(request, NULL);
    return step;
}

// Whoever asks for many nodes may expect the claim's pods to spread over them.
static struct event *pinning_event(const struct provision_request *request)
{
    if (!(request->spec.owner.access_modes & (READ_WRITE_MANY | READ_ONLY_MANY)))
        return NULL;
    const char *node_name = request->view->node_name;
    VIEW_FOREACH (struct node, node, request->view, NODES)
        if (!str_eq(node->meta.name, node_name))
            return claim_event(request, EVENT_NORMAL, "VolumePinnedToNode",
                               arena_printf(request->ctx->arena,
                                            "The volume is on the disk of node %s. Many pods can "
                                            "share it, but all of them have to run on that node",
                                            node_name));
    return NULL;
}

static struct step create_pv(const struct provision_request *request, const struct record *volume)
{
    struct arena *arena = request->ctx->arena;
    const struct storage_class *class = request->class;
    // A restored database may have a claim pending whose volume was set to Retain since.
    const char *policy =
        retention_is_wanted(request->view, volume) ? "Retain" : class->reclaim_policy;
    const struct pv_terms terms = {request->spec.name, request->view->store_id, request->spec.owner,
                                   policy, class->mount_options};
    struct step step =
        step_create(request->ctx, &request->view->caches[PVS], pv_body(arena, volume, &terms));
    step.event = claim_event(request, EVENT_NORMAL, "ProvisioningSucceeded",
                             arena_printf(arena, "Made volume %s", volume->id));
    step.failure_event = failure_event(request, NULL);
    return step_with_event(step, pinning_event(request));
}

// The node that has the source makes the copy, whichever was selected. The scheduler then finds
// the claim bound elsewhere, and moves the pod.
static struct step provision_copy(struct provision_request *request)
{
    const struct view *view = request->view;
    if (claim_restores_snapshot(request->claim) &&
        (view->caches[SNAPSHOTS].state == KUBE_CACHE_WAITING ||
         view->caches[CONTENTS].state == KUBE_CACHE_WAITING))
        return step_done();
    struct err err;
    struct origin origin = {0};
    if (origin_find(view, request->claim, &origin, &err) < 0)
        return refuse(request, &err);
    if (view_check_store_present(view, origin.store, &err) < 0)
        return refuse(request, &err);
    if (!view_is_my_store(view, origin.store))
        return step_done();
    if (!placement_allows_me(view, request->ctx->arena, request->class)) {
        err_format(&err, -EINVAL,
                   "the source is on node %s, which the allowedTopologies of class %s rule out; "
                   "use another class",
                   view->node_name, request->class->meta.name);
        return refuse(request, &err);
    }
    request->spec.source_id = origin.id;
    request->spec.source_kind = origin.kind;
    return check_request(request, &err) < 0 ? refuse(request, &err) : create_volume(request);
}

// A pod that is bound to this node already, and waits for the claim; or NULL.
static const char *pod_on_this_node(const struct provision_request *request)
{
    return key_index_next(&request->view->pods_by_claim, request->claim->meta.key,
                          &(const struct index_entry *){NULL});
}

// It lacks the room, or the pool.
static bool may_fit_elsewhere(int refusal)
{
    return refusal == -ENOSPC || refusal == -ENOMEDIUM;
}

static struct step provision_selected(const struct provision_request *request)
{
    struct err err;
    if (check_request(request, &err) == 0)
        return create_volume(request);
    // No other node can serve that pod, and nothing would select this one again.
    if (!may_fit_elsewhere(err.code) || pod_on_this_node(request))
        return refuse(request, &err);
    struct step step = step_select_node(request->view, request->ctx, request->claim, NULL);
    step.delay_ms = GIVE_BACK_MS;
    return step_with_event(after_refusal(&err, step), failure_event(request, err.msg));
}

static struct step provision_unplaced(const struct provision_request *request)
{
    const struct view *view = request->view;
    if (!placement_allows_me(view, request->ctx->arena, request->class))
        return step_done();
    struct peers peers = placement_peers(view, request->ctx->arena, request->claim, request->class);
    struct err err;
    if (check_request(request, &err) < 0)
        return peers.ahead == 0 ? refuse(request, &err)
                                : after_refusal(&err, step_wake(RECHECK_SPACE_MS));
    if (peers.count == 0)
        return create_volume(request);
    struct step step = step_select_node(view, request->ctx, request->claim, view->node_name);
    step.delay_ms = (int64_t)peers.ahead * DELAY_PER_NODE_MS;
    return step;
}

// The scheduler never selects a node whose capacity is too small, and says so only in the pod's
// events. The claim gets an event here.
static struct step warn_if_too_large(const struct provision_request *request)
{
    struct err err;
    if (placement_peers(request->view, request->ctx->arena, request->claim, request->class).count ==
            0 &&
        may_fit_elsewhere(check_request(request, &err)))
        return step_with_event(after_refusal(&err, step_done()), failure_event(request, err.msg));
    return step_done();
}

// Only the scheduler selects a node, and it never sees a pod that has spec.nodeName.
static struct step await_scheduler(const struct provision_request *request)
{
    const struct view *view = request->view;
    const struct claim *claim = request->claim;
    const char *pod = pod_on_this_node(request);
    if (!pod)
        return warn_if_too_large(request);
    struct err err;
    err_format(
        &err, -EINVAL,
        "pod %.100s has spec.nodeName, so no node is ever selected for its claim; use a "
        "nodeSelector in its place, or run `kubectl -n %s annotate pvc %s " SELECTED_NODE_ANNOTATION
        "=%s`",
        pod, claim->meta.namespace, claim->meta.name, view->node_name);
    return refuse(request, &err);
}

static bool suits(const struct pv *pv, const struct claim *claim)
{
    return pv->capacity_bytes >= claim->requested_bytes &&
           str_eq(pv->volume_mode, claim->volume_mode);
}

const struct pv *provision_reserved_pv(const struct view *view, const struct claim *claim)
{
    KEY_INDEX_FOREACH (name, &view->pvs_by_claim, claim->meta.key) {
        const struct pv *pv = view_get(view, PVS, name);
        bool may_hold_its_data =
            str_eq(pv->driver, HOSTPATH_DRIVER) && !str_eq(claim->recovery, RECOVERY_START_EMPTY);
        if (pv_is_reserved_for(pv, claim) && !pv->meta.terminating &&
            (may_hold_its_data || suits(pv, claim)))
            return pv;
    }
    return NULL;
}

// No volume is made while a PersistentVolume is reserved for the claim. Given two, Kubernetes would
// bind the claim to either one and release the other.
static struct step await_reserved(const struct provision_request *request, const struct pv *pv)
{
    if (suits(pv, request->claim))
        return step_done();
    struct err err;
    err_format(&err, -EINVAL,
               "PersistentVolume %s is reserved for this claim, but is too small or has another "
               "volumeMode; make the claim again to match it, or annotate the claim "
               "with " RECOVERY_ANNOTATION "=" RECOVERY_START_EMPTY,
               pv->meta.name);
    return refuse(request, &err);
}

// The node that has the volume may not have reached the cluster yet.
static struct step await_lost_volume(const struct provision_request *request)
{
    struct err err;
    err_format(
        &err, -ENOENT,
        "the claim asks to adopt a lost volume, and no node has reported one of its name; "
        "finish `orlop backup restore`, bring that node back, or choose one with "
        "`orlop volume adopt ID`. To start empty, remove the annotation " RECOVERY_ANNOTATION);
    return refuse(request, &err);
}

static struct step await_migration(const struct provision_request *request, const struct pv *old_pv)
{
    struct err err;
    err_format(&err, -EBUSY,
               "the migration of this claim is unfinished; run `orlop volume migrate %s` again. To "
               "start empty, run `kubectl label pv %s " MIGRATION_STATE_LABEL "-`",
               request->claim->meta.key, old_pv->meta.name);
    return refuse(request, &err);
}

static struct volume_spec spec_of(const struct view *view, struct arena *arena,
                                  const struct claim *claim, const struct storage_class *class)
{
    const struct description description = description_of(view, arena, claim, NULL);
    return (struct volume_spec){.name = claim_volume_name(arena, claim),
                                .parameters = json_parse_or_null(arena, class->parameters),
                                .required_bytes = claim->requested_bytes,
                                .limit_bytes = claim->limit_bytes,
                                .block = str_eq(claim->volume_mode, "Block"),
                                .mount_options = class->mount_options,
                                .owner = {claim->meta.namespace, claim->meta.name, claim->meta.uid,
                                          class->meta.name,
                                          access_modes_parse(claim->access_modes)},
                                .description = description.text,
                                .namespace_uid = description.namespace_uid,
                                .disposable = description.disposable,
                                .provisional = true,
                                .retained = !str_eq(class->reclaim_policy, "Delete")};
}

struct step provision_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct claim *claim = view_get(view, CLAIMS, ctx->key);
    if (!claim || claim->pv_name || claim->meta.terminating || own_node_is_unconfirmed(view))
        return step_done();
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    if (!class || !str_eq(class->provisioner, HOSTPATH_DRIVER))
        return step_done();
    bool is_copy = claim_restores_snapshot(claim) || claim_clones_claim(claim);
    bool is_for_populator = claim->source_kind && !is_copy;
    struct provision_request request = {view, ctx, claim, class,
                                        spec_of(view, ctx->arena, claim, class)};
    if (is_for_populator || view_get(view, PVS, request.spec.name))
        return step_done();

    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, request.spec.name);
    const struct pv *reserved = provision_reserved_pv(view, claim);
    if (volume && !reserved && !view_duplicate_store(view))
        return create_pv(&request, volume);
    struct pool *pool = volumes_pool_for(view->volumes, request.spec.parameters);
    if (!ctx->is_for_report && !pool_space_is_fresh(pool))
        return step_read_space(ctx, pool);
    struct step recovery;
    if (recovery_holds(view, ctx, claim, class, &recovery))
        return recovery;
    if (reserved)
        return await_reserved(&request, reserved);
    const struct pv *migrating = claim_unfinished_migration(view, claim);
    if (migrating)
        return await_migration(&request, migrating);
    if (str_eq(claim->recovery, RECOVERY_ADOPT))
        return await_lost_volume(&request);
    if (class_waits_for_consumer(class) && !claim->selected_node)
        return await_scheduler(&request);
    // Kubernetes sets this once it has found no existing volume that suits.
    if (!str_eq(str_or(claim->provisioner, claim->beta_provisioner), HOSTPATH_DRIVER))
        return step_done();
    if (is_copy)
        return provision_copy(&request);
    if (!claim->selected_node)
        return provision_unplaced(&request);
    if (!placement_selects_me(view, claim))
        return placement_watch_selected(view, ctx, claim, class);
    return provision_selected(&request);
}
