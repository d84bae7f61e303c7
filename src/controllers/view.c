#include "controllers/view.h"

#include "controllers/groups.h"

enum { OWNER_HEAD_START_MS = 5000 };

static const struct kube_kind *const kinds[CACHE_COUNT] = {
    [CLAIMS] = &claim_kind,
    [PVS] = &pv_kind,
    [STORAGE_CLASSES] = &storage_class_kind,
    [NODES] = &node_kind,
    [CAPACITIES] = &capacity_kind,
    [SNAPSHOTS] = &snapshot_kind,
    [CONTENTS] = &content_kind,
    [SNAPSHOT_CLASSES] = &snapshot_class_kind,
    [GROUPS] = &group_snapshot_kind,
    [GROUP_CONTENTS] = &group_content_kind,
    [GROUP_CLASSES] = &group_class_kind,
    [NAMESPACES] = &namespace_kind,
    [PENDING_PODS] = &pod_kind,
};

struct view view_empty(void)
{
    static const struct map none;
    struct view view = {.provisions_in_flight = &none};
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        view.caches[cache] = (struct cached_objects){
            .kind = kinds[cache], .by_key = &none, .state = KUBE_CACHE_WAITING};
    return view;
}

const struct pv *view_next_pv_of(const struct view *view, const char *volume_id,
                                 struct pv_cursor *cursor)
{
    if (!cursor->past_same_name) {
        cursor->past_same_name = true;
        const struct pv *pv = view_get(view, PVS, volume_id);
        if (pv && str_eq(pv->handle, volume_id) && str_eq(pv->driver, HOSTPATH_DRIVER))
            return pv;
    }
    return view_get(view, PVS, key_index_next(&view->pvs_by_handle, volume_id, &cursor->position));
}

bool view_is_current(const struct view *view, enum cache_id cache)
{
    return view->caches[cache].state == KUBE_CACHE_CURRENT;
}

bool view_is_my_store(const struct view *view, const char *store)
{
    return view->store_id && str_eq(store, view->store_id);
}

const struct node *view_duplicate_store(const struct view *view)
{
    VIEW_FOREACH (struct node, node, view, NODES)
        if (node->ready && view_is_my_store(view, node->store) &&
            !str_eq(node->meta.name, view->node_name))
            return node;
    return NULL;
}

int view_check_no_duplicate_store(const struct view *view, struct err *err)
{
    const struct node *duplicate = view_duplicate_store(view);
    if (!duplicate)
        return 0;
    return err_set(err, -EBUSY,
                   "nodes %s and %s both show store %s, so nothing is made or erased. If a node "
                   "was renamed, delete its old Node object; if a disk was copied, export what "
                   "the copy's pods wrote, and then give that node another stateDir",
                   view->node_name, duplicate->meta.name, view->store_id);
}

int view_check_store_present(const struct view *view, const char *store, struct err *err)
{
    if (!store || view_is_my_store(view, store))
        return 0;
    VIEW_FOREACH (struct node, node, view, NODES)
        if (str_eq(node->store, store))
            return 0;
    return err_set(err, -ENOENT,
                   "the data is in store %s, which no node has. Bring back its node or its disk; "
                   "if that is gone for good, delete this object and remove its finalizers",
                   store);
}

bool claim_is_unbound(const struct claim *claim)
{
    return claim && str_eq(str_or(claim->phase, "Pending"), "Pending");
}

bool claim_restores_snapshot(const struct claim *claim)
{
    return str_eq(claim->source_kind, snapshot_kind.kind) &&
           str_eq(claim->source_group, SNAPSHOT_GROUP);
}

bool claim_clones_claim(const struct claim *claim)
{
    return str_eq(claim->source_kind, claim_kind.kind) && str_empty(claim->source_group);
}

const char *claim_volume_name(struct arena *arena, const struct claim *claim)
{
    return str_join(arena, "pvc-", claim->meta.uid, NULL);
}

const struct pv *claim_bound_pv(const struct view *view, const struct claim *claim)
{
    const struct pv *pv = claim ? view_get(view, PVS, claim->pv_name) : NULL;
    return pv && str_eq(claim->phase, "Bound") && str_eq(pv->claim_uid, claim->meta.uid) ? pv
                                                                                         : NULL;
}

const struct claim *pv_claim(const struct view *view, const struct pv *pv)
{
    const struct claim *claim = view_find(view, CLAIMS, pv->claim_namespace, pv->claim_name);
    return claim && str_eq(claim->meta.uid, pv->claim_uid) ? claim : NULL;
}

bool pv_is_named_by_its_claim(const struct view *view, const struct pv *pv)
{
    const struct claim *claim = pv_claim(view, pv);
    return claim && str_eq(claim->pv_name, pv->meta.name);
}

bool pv_is_migrating(const struct pv *pv)
{
    return str_eq(pv->migration_state, "started");
}

const struct pv *claim_unfinished_migration(const struct view *view, const struct claim *claim)
{
    KEY_INDEX_FOREACH (name, &view->pvs_by_claim, claim->meta.key) {
        const struct pv *pv = view_get(view, PVS, name);
        if (pv_is_migrating(pv) && !str_eq(pv->claim_uid, claim->meta.uid))
            return pv;
    }
    return NULL;
}

bool class_waits_for_consumer(const struct storage_class *class)
{
    return str_eq(class->binding_mode, "WaitForFirstConsumer");
}

static const char *my_store_if_it_has(const struct view *view, const char *volume_id)
{
    bool has_it = view->volumes && (volumes_find(view->volumes, ITEM_VOLUME, volume_id) ||
                                    volumes_is_away(view->volumes, ITEM_VOLUME, volume_id));
    return has_it ? view->store_id : NULL;
}

const char *pv_store(const struct view *view, const struct pv *pv)
{
    if (!pv || !str_eq(pv->driver, HOSTPATH_DRIVER))
        return NULL;
    return str_or(pv->store, str_or(pv->noted_store, my_store_if_it_has(view, pv->handle)));
}

const char *content_handle(const struct content *content)
{
    return str_or(content->source_handle, content->handle);
}

const char *content_store(const struct view *view, const struct content *content)
{
    if (!str_eq(content->driver, HOSTPATH_DRIVER))
        return NULL;
    if (content_handle(content))
        return snapshot_store_of(content_handle(content));
    if (content->store)
        return content->store;
    return str_or(pv_store(view, view_get(view, PVS, content->source_volume)),
                  my_store_if_it_has(view, content->source_volume));
}

const char *single_content_name(struct arena *arena, const struct snapshot *snapshot)
{
    return str_join(arena, "snapcontent-", snapshot->meta.uid, NULL);
}

const char *snapshot_content_name(const struct view *view, struct arena *arena,
                                  const struct snapshot *snapshot)
{
    if (snapshot_is_member(view, snapshot))
        return member_content_name(arena, snapshot->meta.name);
    return str_or(snapshot->source_content, single_content_name(arena, snapshot));
}

bool content_is_bound_to(const struct content *content, const struct snapshot *snapshot)
{
    return content && snapshot && str_eq(content->snapshot_uid, snapshot->meta.uid) &&
           str_eq(content->snapshot_name, snapshot->meta.name) &&
           str_eq(content->snapshot_namespace, snapshot->meta.namespace);
}

bool content_is_free_for(const struct content *content, const struct snapshot *snapshot)
{
    return str_empty(content->snapshot_uid) && !content->meta.terminating &&
           str_eq(content->snapshot_name, snapshot->meta.name) &&
           str_eq(content->snapshot_namespace, snapshot->meta.namespace);
}

// A snapshot may still use a deleted content, until the snapshot controller marks that.
bool content_is_released(const struct content *content)
{
    return content->meta.terminating &&
           (content->being_deleted || str_empty(content->snapshot_uid));
}

unsigned view_default_class(const struct view *view, enum cache_id classes, const char *driver,
                            const struct snapshot_class **ret)
{
    unsigned count = 0;
    VIEW_FOREACH (struct snapshot_class, class, view, classes) {
        if (str_eq(class->is_default, "true") && str_eq(class->driver, driver)) {
            *ret = class;
            count++;
        }
    }
    return count;
}

struct step step_by_owner(const struct view *view, const char *store, struct step step)
{
    if (view_is_my_store(view, store) || step.kind != STEP_REQUEST)
        return step;
    step.needs_lease = !str_eq(step.request.method, "GET");
    if (store)
        step.delay_ms += OWNER_HEAD_START_MS;
    return step;
}
