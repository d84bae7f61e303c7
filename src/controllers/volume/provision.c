// Makes a claim's volume, and then its PersistentVolume. The fixed name of that object is what
// finally decides between nodes; reclaim.c collects the volume of one that lost.
#include "controllers/operation.h"
#include "controllers/reconcilers.h"
#include "controllers/recovery/recovery.h"
#include "controllers/recovery/retention.h"
#include "controllers/volume/origin.h"
#include "controllers/volume/placement.h"
#include "model/pv_body.h"

enum {
    TURN_TO_TAKE_MS = 2000, // for each node that is ahead in an Immediate claim's order
    GIVE_BACK_MS = 2000,    // slows the round trip, should the scheduler select this node again
    RECHECK_SPACE_MS = 10 * 1000,
    RECHECK_REFUSAL_MS = 5 * 60 * 1000,
};

struct order {
    const struct view *view;
    const struct turn *turn;
    const struct claim *claim;
    const struct storage_class *class;
    struct volume_spec spec;
};

static struct event *claim_event(const struct order *order, enum event_type type,
                                 const char *reason, const char *message)
{
    return event_new(order->turn->arena, &claim_kind, &order->claim->meta, type, reason,
                     arena_strdup(order->turn->arena, message));
}

static struct event *failure_event(const struct order *order, const char *message)
{
    return claim_event(order, EVENT_WARNING, "ProvisioningFailed", message);
}

static struct step refuse(const struct order *order, const struct err *err)
{
    return step_with_event(step_wake(err->code == -ENOSPC ? RECHECK_SPACE_MS : RECHECK_REFUSAL_MS),
                           failure_event(order, err->msg));
}

static int check_request(const struct order *order, struct err *err)
{
    const struct claim *claim = order->claim;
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
    for (const char *const *mode = claim->access_modes; mode && *mode; mode++)
        if (!str_after(*mode, "ReadWriteOnce"))
            return err_set(err, -EINVAL,
                           "access mode %s is not supported, since a volume lives on one node; "
                           "use ReadWriteOnce or ReadWriteOncePod",
                           *mode);
    if (view_check_no_twin(order->view, err) < 0)
        return err_code(err);
    if (volume_check(order->view->volumes, &order->spec, err) < 0)
        return err_wrap(err, "class %s", order->class->meta.name);
    return 0;
}

static struct step create_volume(const struct order *order)
{
    struct step step = step_create_volume(order->view, order->turn, &order->spec);
    step.event = claim_event(
        order, EVENT_NORMAL, "Provisioning",
        arena_printf(order->turn->arena, "Making the volume on node %s", order->view->node_name));
    step.failure_event = failure_event(order, NULL);
    return step;
}

static struct step create_pv(const struct order *order, const struct record *volume)
{
    struct arena *arena = order->turn->arena;
    const struct claim *claim = order->claim;
    const struct storage_class *class = order->class;
    // A restored database may have a claim pending whose volume was set to Retain since.
    const char *policy =
        retention_is_wanted(order->view, volume) ? "Retain" : class->reclaim_policy;
    const struct pv_terms terms = {order->spec.name, order->view->store_id, order->spec.owner,
                                   policy,           claim->access_modes,   class->mount_options};
    struct step step =
        step_create(order->turn, order->view->caches[PVS], pv_body(arena, volume, &terms));
    step.event = claim_event(order, EVENT_NORMAL, "ProvisioningSucceeded",
                             arena_printf(arena, "Made volume %s", volume->id));
    step.failure_event = failure_event(order, NULL);
    return step;
}

// The node that has the source makes the copy, whichever was selected. The scheduler then finds
// the claim bound elsewhere, and moves the pod.
static struct step provision_copy(struct order *order)
{
    const struct view *view = order->view;
    if (claim_restores_snapshot(order->claim) &&
        (kube_cache_state(view->caches[SNAPSHOTS]) == KUBE_CACHE_WAITING ||
         kube_cache_state(view->caches[CONTENTS]) == KUBE_CACHE_WAITING))
        return step_done();
    struct err err;
    struct origin origin = {0};
    if (origin_find(view, order->claim, &origin, &err) < 0)
        return refuse(order, &err);
    if (view_check_store_present(view, origin.store, &err) < 0)
        return refuse(order, &err);
    if (!view_is_my_store(view, origin.store))
        return step_done();
    if (!placement_allows_me(view, order->turn->arena, order->class)) {
        err_format(&err, -EINVAL,
                   "the source is on node %s, which the allowedTopologies of class %s rule out; "
                   "use another class",
                   view->node_name, order->class->meta.name);
        return refuse(order, &err);
    }
    order->spec.source_id = origin.id;
    order->spec.source_kind = origin.kind;
    return check_request(order, &err) < 0 ? refuse(order, &err) : create_volume(order);
}

static struct step provision_selected(const struct order *order)
{
    struct err err;
    if (check_request(order, &err) == 0)
        return create_volume(order);
    if (err.code != -ENOSPC)
        return refuse(order, &err);
    struct step step = step_select_node(order->view, order->turn, order->claim, NULL);
    step.patience_ms = GIVE_BACK_MS;
    return step_with_event(step, failure_event(order, err.msg));
}

static struct step provision_unplaced(const struct order *order)
{
    const struct view *view = order->view;
    if (!placement_allows_me(view, order->turn->arena, order->class))
        return step_done();
    struct peers peers = placement_peers(view, order->turn->arena, order->claim, order->class);
    struct err err;
    if (check_request(order, &err) < 0)
        return peers.ahead == 0 ? refuse(order, &err) : step_wake(RECHECK_SPACE_MS);
    if (peers.count == 0)
        return create_volume(order);
    struct step step = step_select_node(view, order->turn, order->claim, view->node_name);
    step.patience_ms = (int64_t)peers.ahead * TURN_TO_TAKE_MS;
    return step;
}

// The scheduler never selects a node whose capacity is too small, and tells only the pod.
static struct step warn_if_too_large(const struct order *order)
{
    struct err err;
    if (placement_peers(order->view, order->turn->arena, order->claim, order->class).count == 0 &&
        check_request(order, &err) == -ENOSPC)
        return step_with_event(step_done(), failure_event(order, err.msg));
    return step_done();
}

// Only the scheduler selects a node, and it never sees a pod that has spec.nodeName.
static struct step await_scheduler(const struct order *order)
{
    const struct view *view = order->view;
    const struct claim *claim = order->claim;
    const char *pod = map_next(index_keys(&view->pods_by_claim, claim->meta.key), &(size_t){0});
    if (!pod)
        return warn_if_too_large(order);
    struct err err;
    err_format(
        &err, -EINVAL,
        "pod %.100s has spec.nodeName, so no node is ever selected for its claim; use a "
        "nodeSelector in its place, or run `kubectl -n %s annotate pvc %s " SELECTED_NODE_ANNOTATION
        "=%s`",
        pod, claim->meta.namespace, claim->meta.name, view->node_name);
    return refuse(order, &err);
}

static bool suits(const struct pv *pv, const struct claim *claim)
{
    return pv->capacity_bytes >= claim->requested_bytes &&
           str_eq(pv->volume_mode, claim->volume_mode);
}

const struct pv *provision_reserved_pv(const struct view *view, const struct claim *claim)
{
    MAP_FOREACH (const char, name, index_keys(&view->pvs_by_claim, claim->meta.key)) {
        const struct pv *pv = view_get(view, PVS, name);
        bool may_hold_its_data = pv && str_eq(pv->driver, HOSTPATH_DRIVER) &&
                                 !str_eq(claim->recovery, RECOVERY_START_EMPTY);
        if (pv_is_reserved_for(pv, claim) && !pv->meta.terminating &&
            (may_hold_its_data || suits(pv, claim)))
            return pv;
    }
    return NULL;
}

// With a second volume, Kubernetes would bind the claim to either one and release the other.
static struct step await_reserved(const struct order *order, const struct pv *pv)
{
    if (suits(pv, order->claim))
        return step_done();
    struct err err;
    err_format(&err, -EINVAL,
               "PersistentVolume %s is reserved for this claim, but is too small or has another "
               "volumeMode; make the claim again to match it, or annotate the claim "
               "with " RECOVERY_ANNOTATION "=" RECOVERY_START_EMPTY,
               pv->meta.name);
    return refuse(order, &err);
}

// The node that has the volume may not have reached the cluster yet.
static struct step await_lost_volume(const struct order *order)
{
    struct err err;
    err_format(&err, -ENOENT,
               "the claim asks to adopt a lost volume, and no node has reported one of its name; "
               "bring that node back, or choose one with `orlop volume adopt ID`. To start empty, "
               "remove the annotation " RECOVERY_ANNOTATION);
    return refuse(order, &err);
}

static struct step await_migration(const struct order *order, const struct pv *old_pv)
{
    struct err err;
    err_format(&err, -EBUSY,
               "the migration of this claim is unfinished; run `orlop volume migrate %s` again. To "
               "start empty, run `kubectl label pv %s " MIGRATION_STATE_LABEL "-`",
               order->claim->meta.key, old_pv->meta.name);
    return refuse(order, &err);
}

static struct volume_spec spec_of(struct arena *arena, const struct claim *claim,
                                  const struct storage_class *class)
{
    return (struct volume_spec){
        .name = claim_volume_name(arena, claim),
        .parameters = json_parse_or_null(arena, class->parameters),
        .required_bytes = claim->requested_bytes,
        .limit_bytes = claim->limit_bytes,
        .block = str_eq(claim->volume_mode, "Block"),
        .mount_options = class->mount_options,
        .owner = {claim->meta.namespace, claim->meta.name, claim->meta.uid, class->meta.name},
        .provisional = true,
        .retained = !str_eq(class->reclaim_policy, "Delete")};
}

struct step provision_next(const struct view *view, const struct turn *turn)
{
    const struct claim *claim = view_get(view, CLAIMS, turn->key);
    if (!claim || claim->pv_name || claim->meta.terminating)
        return step_done();
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    if (!class || !str_eq(class->provisioner, HOSTPATH_DRIVER))
        return step_done();
    bool is_copy = claim_restores_snapshot(claim) || claim_clones_claim(claim);
    bool is_for_populator = claim->source_kind && !is_copy;
    struct order order = {view, turn, claim, class, spec_of(turn->arena, claim, class)};
    if (is_for_populator || view_get(view, PVS, order.spec.name))
        return step_done();

    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, order.spec.name);
    const struct pv *reserved = provision_reserved_pv(view, claim);
    if (volume && !reserved && !view_twin(view))
        return create_pv(&order, volume);
    struct step recovery;
    if (recovery_holds(view, turn, claim, class, &recovery))
        return recovery;
    if (reserved)
        return await_reserved(&order, reserved);
    const struct pv *migrating = claim_unfinished_migration(view, claim);
    if (migrating)
        return await_migration(&order, migrating);
    if (str_eq(claim->recovery, RECOVERY_ADOPT))
        return await_lost_volume(&order);
    if (class_waits_for_consumer(class) && !claim->selected_node)
        return await_scheduler(&order);
    // Kubernetes sets this once it has found no existing volume that suits.
    if (!str_eq(str_or(claim->provisioner, claim->beta_provisioner), HOSTPATH_DRIVER))
        return step_done();
    if (is_copy)
        return provision_copy(&order);
    if (!claim->selected_node)
        return provision_unplaced(&order);
    if (!str_eq(claim->selected_node, view->node_name))
        return placement_watch_selected(view, turn, claim, class);
    return provision_selected(&order);
}
