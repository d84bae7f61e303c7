#include "controllers/triggers.h"

#include <assert.h>

#include "controllers/groups.h"
#include "controllers/recovery/retention.h"
#include "controllers/schedule/schedule.h"
#include "controllers/view_indexes.h"
#include "volume/group.h"
#include "volume/kept.h"

static void enqueue(const struct triggers *triggers, enum reconciler_id reconciler, const char *key)
{
    runner_enqueue(triggers->runner, reconciler, key);
}

static void enqueue_copies_of(const struct triggers *triggers, const char *namespace,
                              const char *name)
{
    KEY_INDEX_FOREACH (key, &triggers->view->unbound_claims, UNBOUND_GROUP) {
        const struct claim *claim = view_get(triggers->view, CLAIMS, key);
        if (claim && claim->source_name && str_eq(claim->source_name, name) &&
            str_eq(claim->meta.namespace, namespace))
            enqueue(triggers, PROVISION, key);
    }
}

static void enqueue_claim(const struct triggers *triggers, const struct claim *claim)
{
    const char *key = claim->meta.key;
    enqueue(triggers, claim->pv_name ? EXPAND : PROVISION, key);
    if (has_finalizer(&claim->meta, CLAIM_SOURCE_FINALIZER))
        enqueue(triggers, SOURCE_CLAIM, key);
    enqueue(triggers, SCHEDULE, key);
    enqueue(triggers, DESCRIPTION, key);
}

static void enqueue_schedule_of_group(const struct triggers *triggers, const char *namespace,
                                      const char *group)
{
    auto_arena struct arena arena = {0};
    if (!str_empty(group))
        KEY_INDEX_FOREACH (key, &triggers->view->claims_by_group,
                           kube_key(&arena, namespace, group))
            enqueue(triggers, SCHEDULE, key);
}

// The groups that may be waiting for one of the namespace's claims or snapshots.
static void enqueue_waiting_groups(const struct triggers *triggers, const char *namespace)
{
    VIEW_FOREACH (struct snapshot, group, triggers->view, GROUPS)
        if ((!group->ready || group->meta.terminating || group->source_content) &&
            str_eq(group->meta.namespace, namespace))
            enqueue(triggers, GROUP_SNAPSHOT, group->meta.key);
}

static void enqueue_claim_and_dependants(const struct triggers *triggers, const struct claim *claim)
{
    enqueue_claim(triggers, claim);
    enqueue_copies_of(triggers, claim->meta.namespace, claim->meta.name);
    enqueue_schedule_of_group(triggers, claim->meta.namespace, claim->member_of);
    enqueue_waiting_groups(triggers, claim->meta.namespace);
    KEY_INDEX_FOREACH (key, &triggers->view->snapshots_by_claim, claim->meta.key)
        enqueue(triggers, SNAPSHOT, key);
}

static void enqueue_all(const struct triggers *triggers, enum reconciler_id reconciler,
                        enum cache_id cache)
{
    VIEW_FOREACH (struct kube_object, object, triggers->view, cache)
        enqueue(triggers, reconciler, object->key);
}

// The Node's list of lost claims, when empty, grows only if a PersistentVolume goes or a cache is
// listed anew. Other changes need not scan every volume then.
static void enqueue_lost_claims_if_any(const struct triggers *triggers)
{
    const struct view *view = triggers->view;
    const struct node *node = view_get(view, NODES, view->node_name);
    if (node && node->lost_claims)
        enqueue(triggers, LOST_CLAIMS, view->node_name);
}

static void on_claim(const struct triggers *triggers, const struct claim *old,
                     const struct claim *current)
{
    const struct view *view = triggers->view;
    auto_arena struct arena arena = {0};
    if (claim_is_unbound(old)) {
        const char *volume = claim_volume_name(&arena, old);
        if (!current || current->meta.terminating || !str_eq(current->meta.uid, old->meta.uid))
            enqueue(triggers, ABANDONED, volume);
        enqueue(triggers, RECLAIM, volume);
        if (claim_restores_snapshot(old)) {
            const char *namespace = str_or(old->source_namespace, old->meta.namespace);
            enqueue(triggers, SNAPSHOT, kube_key(&arena, namespace, old->source_name));
            enqueue_waiting_groups(triggers, namespace);
        }
    }
    if (!view_is_current(view, CLAIMS))
        return;
    enqueue_claim_and_dependants(triggers, current ? current : old);
    if (old)
        enqueue_schedule_of_group(triggers, old->meta.namespace, old->member_of);
    // A volume that was not made for its claim is tied to it once the claim names it.
    if (current && (!old || !str_eq(old->pv_name, current->pv_name) ||
                    !str_eq(old->meta.uid, current->meta.uid)))
        enqueue(triggers, RECLAIM, current->pv_name);
    if (current && current->recovery)
        enqueue(triggers, LOST_CLAIMS, view->node_name);
    if (current && claim_is_unbound(current) && !current->selected_node)
        enqueue(triggers, CAPACITY, claim_class_name(current));
}

static void on_pv(const struct triggers *triggers, const struct pv *old, const struct pv *current)
{
    const struct view *view = triggers->view;
    const struct pv *pv = current ? current : old;
    auto_arena struct arena arena = {0};
    const char *old_claim = pv_reserved_claim_key(&arena, old);
    if (!str_eq(old_claim, pv_reserved_claim_key(&arena, current)))
        enqueue(triggers, PROVISION, old_claim);
    enqueue(triggers, RETENTION, retention_unsaved_key(view, ITEM_VOLUME, pv->handle));
    if (!view_is_current(view, PVS))
        return;
    enqueue_lost_claims_if_any(triggers);
    enqueue(triggers, RECLAIM, pv->meta.key);
    const struct claim *claim = view_find(view, CLAIMS, pv->claim_namespace, pv->claim_name);
    if (claim)
        enqueue_claim_and_dependants(triggers, claim);
    if (current || !view_is_my_store(view, pv_store(view, pv)))
        return;
    runner_retry_now(triggers->runner, -ENOSPC);
    if (!volumes_find(view->volumes, ITEM_VOLUME, pv->handle) &&
        !volumes_is_away(view->volumes, ITEM_VOLUME, pv->handle))
        return;
    enqueue(triggers, LOST_CLAIMS, view->node_name);
    // The volume outlives this PersistentVolume, so another that names it may now be tied to it.
    VOLUME_PVS_FOREACH (other, view, pv->handle)
        enqueue(triggers, RECLAIM, other->meta.key);
}

static void on_snapshot(const struct triggers *triggers, const struct snapshot *old,
                        const struct snapshot *current)
{
    if (!view_is_current(triggers->view, SNAPSHOTS))
        return;
    const struct kube_object *either = current ? &current->meta : &old->meta;
    auto_arena struct arena arena = {0};
    const char *old_claim = old ? kube_key(&arena, either->namespace, old->source_claim) : NULL;
    const char *claim = current ? kube_key(&arena, either->namespace, current->source_claim) : NULL;
    enqueue(triggers, SNAPSHOT, either->key);
    enqueue(triggers, SCHEDULE, str_or(claim, old_claim));
    enqueue_copies_of(triggers, either->namespace, either->name);
    enqueue_waiting_groups(triggers, either->namespace);
    if (old) {
        enqueue(triggers, SOURCE_CLAIM, old_claim);
        if (old->group_uid && current && !current->group_uid)
            enqueue(triggers, HOSTPATH_CONTENT, current->bound_content);
        enqueue(triggers, CONTENT, snapshot_content_name(triggers->view, &arena, old));
    }
}

static void on_content(const struct triggers *triggers, const struct content *content, bool is_gone)
{
    const struct view *view = triggers->view;
    enqueue(triggers, RETENTION,
            retention_unsaved_key(view, ITEM_SNAPSHOT, content_handle(content)));
    if (!view_is_current(view, CONTENTS))
        return;
    auto_arena struct arena arena = {0};
    enqueue(triggers, CONTENT, content->meta.key);
    enqueue(triggers, HOSTPATH_CONTENT, content->meta.key);
    enqueue(triggers, SNAPSHOT,
            kube_key(&arena, content->snapshot_namespace, content->snapshot_name));
    enqueue_copies_of(triggers, content->snapshot_namespace, content->snapshot_name);
    enqueue_waiting_groups(triggers, content->snapshot_namespace);
    if (!view_is_my_store(view, content_store(view, content)))
        return;
    bool is_unwanted = is_gone || (content->meta.terminating && content->being_deleted);
    if (is_unwanted && !content_handle(content) && content->snapshot_uid)
        enqueue(triggers, ABANDONED, hostpath_content_id(view, &arena, content));
    if (is_gone && content_handle(content))
        runner_retry_now(triggers->runner, -ENOSPC);
}

static void enqueue_members(const struct triggers *triggers, const char *group_uid)
{
    if (group_uid)
        KEY_INDEX_FOREACH (key, &triggers->view->snapshots_by_group, group_uid)
            enqueue(triggers, SNAPSHOT, key);
}

static void on_group(const struct triggers *triggers, const struct snapshot *group)
{
    auto_arena struct arena arena = {0};
    enqueue(triggers, GROUP_SNAPSHOT, group->meta.key);
    enqueue(triggers, GROUP_CONTENT, group_content_name(&arena, group));
    enqueue_members(triggers, group->meta.uid);
    enqueue_schedule_of_group(triggers, group->meta.namespace, group->schedule_claim_uid);
}

static void on_group_content(const struct triggers *triggers, const struct content *content,
                             bool is_gone)
{
    const struct view *view = triggers->view;
    auto_arena struct arena arena = {0};
    const char *group_key = kube_key(&arena, content->snapshot_namespace, content->snapshot_name);
    const struct snapshot *group = view_get(view, GROUPS, group_key);
    if (group)
        on_group(triggers, group);
    enqueue(triggers, GROUP_CONTENT, content->meta.key);
    enqueue(triggers, HOSTPATH_GROUP, content->meta.key);
    if (!view_is_my_store(view, content_store(view, content)))
        return;
    const char *id = hostpath_group_id(view, &arena, content);
    for (const struct record **member = group_members(view->volumes, id, &arena); *member; member++)
        enqueue(triggers, RETENTION, retention_unsaved_key(view, ITEM_SNAPSHOT, (*member)->id));
    if ((is_gone || content_is_released(content)) && !content_handle(content))
        enqueue(triggers, ABANDONED, id);
    if (is_gone && content_handle(content))
        runner_retry_now(triggers->runner, -ENOSPC);
}

static void on_namespace(const struct triggers *triggers, const struct kube_object *namespace)
{
    if (namespace && view_is_current(triggers->view, NAMESPACES))
        VIEW_FOREACH (struct kube_object, claim, triggers->view, CLAIMS)
            if (str_eq(claim->namespace, namespace->name))
                enqueue(triggers, DESCRIPTION, claim->key);
}

static void enqueue_claims_of_pod(const struct triggers *triggers, const struct pod *pod)
{
    auto_arena struct arena arena = {0};
    for (const char *const *key = pod_claim_keys(&arena, pod); *key; key++)
        if (claim_is_unbound(view_get(triggers->view, CLAIMS, *key)))
            enqueue(triggers, PROVISION, *key);
}

void trigger_on_object(const struct triggers *triggers, enum cache_id cache,
                       const struct kube_object *old, const struct kube_object *current)
{
    const struct kube_object *latest = current ? current : old;
    assert(latest);
    switch (cache) {
    case CLAIMS:
        on_claim(triggers, (const struct claim *)old, (const struct claim *)current);
        break;
    case PVS:
        on_pv(triggers, (const struct pv *)old, (const struct pv *)current);
        break;
    case CAPACITIES:
        enqueue(triggers, CAPACITY, ((const struct capacity *)latest)->class_name);
        break;
    case SNAPSHOTS:
        on_snapshot(triggers, (const struct snapshot *)old, (const struct snapshot *)current);
        break;
    case CONTENTS:
        on_content(triggers, (const struct content *)latest, !current);
        break;
    case GROUPS:
        on_group(triggers, (const struct snapshot *)latest);
        break;
    case GROUP_CONTENTS:
        on_group_content(triggers, (const struct content *)latest, !current);
        break;
    case NAMESPACES:
        on_namespace(triggers, current);
        break;
    case PENDING_PODS:
        enqueue_claims_of_pod(triggers, (const struct pod *)old);
        enqueue_claims_of_pod(triggers, (const struct pod *)current);
        break;
    default:
        // Classes and Nodes change rarely, and then anything may depend on them.
        if (cache == SNAPSHOT_CLASSES || cache == GROUP_CLASSES)
            runner_retry_now(triggers->runner, -EINVAL);
        if (view_is_current(triggers->view, cache))
            trigger_everything(triggers);
    }
}

void trigger_on_item(const struct triggers *triggers, enum item_kind kind, const char *id)
{
    const struct view *view = triggers->view;
    const struct record *record = volumes_find(view->volumes, kind, id);
    enqueue_all(triggers, CAPACITY, STORAGE_CLASSES);
    enqueue(triggers, RETENTION, retention_unsaved_key(view, kind, id));
    if (kind == ITEM_VOLUME) {
        enqueue(triggers, RECLAIM, id);
        const struct claim *claim =
            record ? view_find(view, CLAIMS, record->owner.namespace, record->owner.name) : NULL;
        if (claim)
            enqueue(triggers, DESCRIPTION, claim->meta.key);
        if (claim && schedule_is_annotated(view, claim))
            enqueue(triggers, SCHEDULE, claim->meta.key);
        enqueue_lost_claims_if_any(triggers);
    } else if (!record) {
        VIEW_FOREACH (struct content, content, view, CONTENTS)
            if (str_eq(content_handle(content), id))
                enqueue(triggers, HOSTPATH_CONTENT, content->meta.key);
        VIEW_FOREACH (struct group_content, group, view, GROUP_CONTENTS)
            if (group->members && strstr(group->members, id))
                enqueue(triggers, HOSTPATH_GROUP, group->content.meta.key);
    }
}

void trigger_on_kept_items(const struct triggers *triggers)
{
    enqueue_all(triggers, CAPACITY, STORAGE_CLASSES);
    runner_retry_now(triggers->runner, -ENOSPC);
    KEY_INDEX_FOREACH (key, &triggers->view->unbound_claims, UNBOUND_GROUP)
        enqueue(triggers, PROVISION, key);
    LIST_FOREACH (struct kept_item, kept, volumes_kept(triggers->view->volumes)) {
        const struct record_owner *owner = &kept->record->owner;
        const struct claim *claim =
            view_find(triggers->view, CLAIMS, owner->namespace, owner->name);
        if (claim && kept->kind == KEPT_VOLUME)
            enqueue(triggers, DESCRIPTION, claim->meta.key);
    }
}

void trigger_everything(const struct triggers *triggers)
{
    const struct view *view = triggers->view;
    VIEW_FOREACH (struct claim, claim, view, CLAIMS)
        enqueue_claim(triggers, claim);
    enqueue_all(triggers, SNAPSHOT, SNAPSHOTS);
    enqueue_all(triggers, CONTENT, CONTENTS);
    enqueue_all(triggers, GROUP_SNAPSHOT, GROUPS);
    enqueue_all(triggers, GROUP_CONTENT, GROUP_CONTENTS);
    if (!view->volumes)
        return;
    auto_arena struct arena arena = {0};
    enqueue_all(triggers, RECLAIM, PVS);
    enqueue_all(triggers, HOSTPATH_CONTENT, CONTENTS);
    enqueue_all(triggers, HOSTPATH_GROUP, GROUP_CONTENTS);
    for (const char *const *key = retention_unsaved_keys(view, &arena); *key; key++)
        enqueue(triggers, RETENTION, *key);
    enqueue(triggers, NODE_LABEL, view->node_name);
    enqueue(triggers, LOST_CLAIMS, view->node_name);
    enqueue_all(triggers, CAPACITY, STORAGE_CLASSES);
    VIEW_FOREACH (struct capacity, capacity, view, CAPACITIES)
        enqueue(triggers, CAPACITY, capacity->class_name);
    const struct record *volume;
    for (size_t cursor = 0; (volume = volumes_next(view->volumes, ITEM_VOLUME, &cursor));)
        if (volume->provisional)
            enqueue(triggers, RECLAIM, volume->id);
}
