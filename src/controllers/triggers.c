#include "controllers/triggers.h"

#include <assert.h>

#include "controllers/recovery/recovery.h"
#include "controllers/recovery/retention.h"
#include "controllers/schedule/schedule.h"

static void enqueue(const struct view *view, enum reconciler_id reconciler, const char *namespace,
                    const char *name)
{
    auto_arena struct arena arena = {0};
    runner_enqueue(view->runner, reconciler, kube_key(&arena, namespace, name));
}

static void enqueue_copies_of(const struct view *view, const char *namespace, const char *name)
{
    MAP_FOREACH (const char, key, index_keys(&view->unbound_claims, UNBOUND_GROUP)) {
        const struct claim *claim = view_get(view, CLAIMS, key);
        if (claim && claim->source_name && str_eq(claim->source_name, name) &&
            str_eq(claim->meta.namespace, namespace))
            runner_enqueue(view->runner, PROVISION, key);
    }
}

static void enqueue_claim(const struct view *view, const struct claim *claim)
{
    const char *key = claim->meta.key;
    runner_enqueue(view->runner, claim->pv_name ? EXPAND : PROVISION, key);
    if (has_finalizer(&claim->meta, CLAIM_SOURCE_FINALIZER))
        runner_enqueue(view->runner, SOURCE_CLAIM, key);
    runner_enqueue(view->runner, SCHEDULE, key);
}

static void enqueue_claim_and_dependants(const struct view *view, const struct claim *claim)
{
    enqueue_claim(view, claim);
    enqueue_copies_of(view, claim->meta.namespace, claim->meta.name);
    MAP_FOREACH (const char, key, index_keys(&view->snapshots_by_claim, claim->meta.key))
        runner_enqueue(view->runner, SNAPSHOT, key);
}

static void enqueue_capacities(const struct view *view)
{
    VIEW_FOREACH (struct storage_class, class, view, STORAGE_CLASSES)
        runner_enqueue(view->runner, CAPACITY, class->meta.key);
}

// A list that is empty only grows when a PersistentVolume goes, or a cache is listed anew.
static void enqueue_lost_claims_if_any(const struct view *view)
{
    const struct node *node = view_get(view, NODES, view->node_name);
    if (node && node->lost_claims)
        runner_enqueue(view->runner, LOST_CLAIMS, view->node_name);
}

// A snapshot stays protected until the claim restored from it is Bound, not merely matched.
static bool is_unbound(const struct claim *claim)
{
    return claim && str_eq(str_or(claim->phase, "Pending"), "Pending");
}

static void on_claim(void *context, const struct kube_object *old_object,
                     const struct kube_object *object)
{
    struct view *view = context;
    const struct claim *old = (const struct claim *)old_object;
    const struct claim *current = (const struct claim *)object;
    if (is_unbound(old))
        index_remove(&view->unbound_claims, UNBOUND_GROUP, old->meta.key);
    if (is_unbound(current))
        index_add(&view->unbound_claims, UNBOUND_GROUP, current->meta.key);

    auto_arena struct arena arena = {0};
    if (is_unbound(old)) {
        const char *volume = claim_volume_name(&arena, old);
        bool is_abandoned =
            !current || current->meta.terminating || !str_eq(current->meta.uid, old->meta.uid);
        if (is_abandoned && view->volumes)
            volumes_cancel(view->volumes, ITEM_VOLUME, volume);
        runner_enqueue(view->runner, RECLAIM, volume);
        if (claim_restores_snapshot(old))
            enqueue(view, SNAPSHOT, str_or(old->source_namespace, old->meta.namespace),
                    old->source_name);
    }
    if (!view_is_current(view, CLAIMS))
        return;
    enqueue_claim_and_dependants(view, current ? current : old);
    // A volume that was not made for its claim is tied to it once the claim names it.
    if (current && (!old || !str_eq(old->pv_name, current->pv_name) ||
                    !str_eq(old->meta.uid, current->meta.uid)))
        runner_enqueue(view->runner, RECLAIM, current->pv_name);
    if (current && current->recovery)
        runner_enqueue(view->runner, LOST_CLAIMS, view->node_name);
    if (is_unbound(current) && !current->selected_node)
        runner_enqueue(view->runner, CAPACITY, claim_class_name(current));
}

static bool has_own_name(const struct pv *pv)
{
    return pv && pv->handle && str_eq(pv->driver, HOSTPATH_DRIVER) &&
           !str_eq(pv->meta.name, pv->handle);
}

// NULL for an object that names no claim, or was made for its claim and is not being migrated.
static const char *reserved_claim_key(struct arena *arena, const struct pv *pv)
{
    if (!pv || (!pv_is_migrating(pv) && pv->claim_uid &&
                str_eq(str_after(pv->meta.name, "pvc-"), pv->claim_uid)))
        return NULL;
    return kube_key(arena, pv->claim_namespace, pv->claim_name);
}

static void index_pv(struct view *view, const struct pv *old, const struct pv *current)
{
    auto_arena struct arena arena = {0};
    const char *old_claim = reserved_claim_key(&arena, old);
    const char *claim = reserved_claim_key(&arena, current);
    if (old_claim)
        index_remove(&view->pvs_by_claim, old_claim, old->meta.key);
    if (claim)
        index_add(&view->pvs_by_claim, claim, current->meta.key);
    if (old_claim && !str_eq(old_claim, claim))
        runner_enqueue(view->runner, PROVISION, old_claim);
    if (has_own_name(old))
        index_remove(&view->pvs_by_handle, old->handle, old->meta.key);
    if (has_own_name(current))
        index_add(&view->pvs_by_handle, current->handle, current->meta.key);
}

static void on_pv(void *context, const struct kube_object *old, const struct kube_object *current)
{
    struct view *view = context;
    const struct pv *pv = (const struct pv *)(current ? current : old);
    index_pv(view, (const struct pv *)old, (const struct pv *)current);
    retention_note_pv(view, pv);
    recovery_note_volume(view, pv->meta.name);
    if (!view_is_current(view, PVS))
        return;
    enqueue_lost_claims_if_any(view);
    runner_enqueue(view->runner, RECLAIM, pv->meta.key);
    const struct claim *claim =
        kube_cache_get(view->caches[CLAIMS], pv->claim_namespace, pv->claim_name);
    if (claim)
        enqueue_claim_and_dependants(view, claim);
    if (current || !view_is_my_store(view, pv_store(view, pv)))
        return;
    runner_retry_now(view->runner, -ENOSPC);
    if (!volumes_find(view->volumes, ITEM_VOLUME, pv->handle))
        return;
    runner_enqueue(view->runner, LOST_CLAIMS, view->node_name);
    // The volume outlives this object, so another that names it may now be the one.
    VOLUME_PVS_FOREACH (other, view, pv->handle)
        runner_enqueue(view->runner, RECLAIM, other->meta.key);
}

static void on_capacity(void *context, const struct kube_object *old,
                        const struct kube_object *current)
{
    const struct view *view = context;
    const struct capacity *capacity = (const struct capacity *)(current ? current : old);
    runner_enqueue(view->runner, CAPACITY, capacity->class_name);
}

static bool matters_to_its_claim(const struct snapshot *snapshot)
{
    return snapshot && !str_empty(snapshot->source_claim) &&
           (!snapshot->ready || snapshot->schedule_claim_uid);
}

static void on_snapshot(void *context, const struct kube_object *old_object,
                        const struct kube_object *object)
{
    struct view *view = context;
    const struct snapshot *old = (const struct snapshot *)old_object;
    const struct snapshot *current = (const struct snapshot *)object;
    const struct kube_object *either = object ? object : old_object;
    assert(either);
    auto_arena struct arena arena = {0};
    const char *old_claim = old ? kube_key(&arena, either->namespace, old->source_claim) : NULL;
    const char *claim = current ? kube_key(&arena, either->namespace, current->source_claim) : NULL;
    if (matters_to_its_claim(old))
        index_remove(&view->snapshots_by_claim, old_claim, either->key);
    if (matters_to_its_claim(current))
        index_add(&view->snapshots_by_claim, claim, either->key);
    if (!view_is_current(view, SNAPSHOTS))
        return;

    runner_enqueue(view->runner, SNAPSHOT, either->key);
    runner_enqueue(view->runner, SCHEDULE, str_or(claim, old_claim));
    enqueue_copies_of(view, either->namespace, either->name);
    if (old) {
        runner_enqueue(view->runner, SOURCE_CLAIM, old_claim);
        runner_enqueue(view->runner, CONTENT, snapshot_content_name(&arena, old));
    }
}

static void on_content(void *context, const struct kube_object *old,
                       const struct kube_object *current)
{
    struct view *view = context;
    const struct content *content = (const struct content *)(current ? current : old);
    retention_note_content(view, content);
    if (!view_is_current(view, CONTENTS))
        return;
    runner_enqueue(view->runner, CONTENT, content->meta.key);
    runner_enqueue(view->runner, HOSTPATH_CONTENT, content->meta.key);
    enqueue(view, SNAPSHOT, content->snapshot_namespace, content->snapshot_name);
    enqueue_copies_of(view, content->snapshot_namespace, content->snapshot_name);
    if (!view_is_my_store(view, content_store(view, content)))
        return;
    auto_arena struct arena arena = {0};
    bool is_unwanted = !current || (content->meta.terminating && content->being_deleted);
    if (is_unwanted && !content_handle(content) && content->snapshot_uid)
        volumes_cancel(view->volumes, ITEM_SNAPSHOT, hostpath_content_id(view, &arena, content));
    if (!current && content_handle(content))
        runner_retry_now(view->runner, -ENOSPC);
}

static void index_pod_claim(struct view *view, const struct pod *pod, const char *claim_key,
                            bool is_there)
{
    (is_there ? index_add : index_remove)(&view->pods_by_claim, claim_key, pod->meta.key);
    if (is_unbound(view_get(view, CLAIMS, claim_key)))
        runner_enqueue(view->runner, PROVISION, claim_key);
}

static void index_pod(struct view *view, const struct pod *pod, bool is_there)
{
    auto_arena struct arena arena = {0};
    for (const char *const *name = pod->claims; name && *name; name++)
        index_pod_claim(view, pod, kube_key(&arena, pod->meta.namespace, *name), is_there);
    for (const char *const *name = pod->ephemeral_volumes; name && *name; name++)
        index_pod_claim(view, pod, str_join(&arena, pod->meta.key, "-", *name, NULL), is_there);
}

static void on_pod(void *view, const struct kube_object *old, const struct kube_object *current)
{
    if (old)
        index_pod(view, (const struct pod *)old, false);
    if (current)
        index_pod(view, (const struct pod *)current, true);
}

// Classes and nodes change rarely, and then anything may depend on them.
static void on_rare_change(struct view *view, enum cache_id cache)
{
    if (view_is_current(view, cache))
        trigger_everything(view);
}

static void on_storage_class(void *view, const struct kube_object *old,
                             const struct kube_object *current)
{
    (void)old;
    (void)current;
    on_rare_change(view, STORAGE_CLASSES);
}

static void on_node(void *view, const struct kube_object *old, const struct kube_object *current)
{
    (void)old;
    (void)current;
    on_rare_change(view, NODES);
}

static void on_snapshot_class(void *context, const struct kube_object *old,
                              const struct kube_object *current)
{
    (void)old;
    (void)current;
    struct view *view = context;
    runner_retry_now(view->runner, -EINVAL);
    on_rare_change(view, SNAPSHOT_CLASSES);
}

trigger_fn *trigger_of(enum cache_id cache)
{
    static trigger_fn *const triggers[CACHE_COUNT] = {
        [CLAIMS] = on_claim,
        [PVS] = on_pv,
        [STORAGE_CLASSES] = on_storage_class,
        [NODES] = on_node,
        [CAPACITIES] = on_capacity,
        [SNAPSHOTS] = on_snapshot,
        [CONTENTS] = on_content,
        [SNAPSHOT_CLASSES] = on_snapshot_class,
        [PENDING_PODS] = on_pod,
    };
    return triggers[cache];
}

void trigger_on_item(void *context, enum item_kind kind, const char *id)
{
    struct view *view = context;
    enqueue_capacities(view);
    retention_note_item(view, kind, id);
    if (kind == ITEM_VOLUME) {
        recovery_note_volume(view, id);
        runner_enqueue(view->runner, RECLAIM, id);
        const struct record *volume = volumes_find(view->volumes, kind, id);
        const struct claim *claim =
            volume
                ? kube_cache_get(view->caches[CLAIMS], volume->owner.namespace, volume->owner.name)
                : NULL;
        if (claim && (volume->schedule || schedule_is_annotated(view, claim)))
            runner_enqueue(view->runner, SCHEDULE, claim->meta.key);
        enqueue_lost_claims_if_any(view);
    } else if (!volumes_find(view->volumes, kind, id)) {
        VIEW_FOREACH (struct content, content, view, CONTENTS)
            if (str_eq(content_handle(content), id))
                runner_enqueue(view->runner, HOSTPATH_CONTENT, content->meta.key);
    }
}

static void enqueue_all(const struct view *view, enum reconciler_id reconciler, enum cache_id cache)
{
    VIEW_FOREACH (struct kube_object, object, view, cache)
        runner_enqueue(view->runner, reconciler, object->key);
}

void trigger_everything(void *context)
{
    struct view *view = context;
    VIEW_FOREACH (struct claim, claim, view, CLAIMS)
        enqueue_claim(view, claim);
    enqueue_all(view, SNAPSHOT, SNAPSHOTS);
    enqueue_all(view, CONTENT, CONTENTS);
    if (!view->volumes)
        return;
    enqueue_all(view, RECLAIM, PVS);
    enqueue_all(view, HOSTPATH_CONTENT, CONTENTS);
    runner_enqueue(view->runner, NODE_LABEL, view->node_name);
    runner_enqueue(view->runner, LOST_CLAIMS, view->node_name);
    enqueue_capacities(view);
    VIEW_FOREACH (struct capacity, capacity, view, CAPACITIES)
        runner_enqueue(view->runner, CAPACITY, capacity->class_name);
    const struct record *volume;
    for (size_t cursor = 0; (volume = volumes_next(view->volumes, ITEM_VOLUME, &cursor));) {
        recovery_note_volume(view, volume->id);
        if (volume->provisional)
            runner_enqueue(view->runner, RECLAIM, volume->id);
    }
}
