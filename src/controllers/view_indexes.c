#include "controllers/view_indexes.h"

#include "controllers/recovery/recovery.h"
#include "controllers/recovery/retention.h"

// key_index_add or key_index_remove. A change removes the old object's entries and adds the new
// one's.
typedef void index_edit_fn(struct key_index *index, const char *group, const char *key);

const char *pv_reserved_claim_key(struct arena *arena, const struct pv *pv)
{
    if (!pv || (!pv_is_migrating(pv) && pv->claim_uid &&
                str_eq(str_after(pv->meta.name, "pvc-"), pv->claim_uid)))
        return NULL;
    return kube_key(arena, pv->claim_namespace, pv->claim_name);
}

const char *const *pod_claim_keys(struct arena *arena, const struct pod *pod)
{
    size_t named = pod ? strv_length(pod->claims) : 0;
    size_t ephemeral = pod ? strv_length(pod->ephemeral_volumes) : 0;
    const char **keys = arena_alloc(arena, (named + ephemeral + 1) * sizeof *keys);
    for (size_t i = 0; i < named; i++)
        keys[i] = kube_key(arena, pod->meta.namespace, pod->claims[i]);
    for (size_t i = 0; i < ephemeral; i++)
        keys[named + i] = str_join(arena, pod->meta.key, "-", pod->ephemeral_volumes[i], NULL);
    return keys;
}

static void index_claim(struct view *view, const struct claim *claim, index_edit_fn *edit)
{
    auto_arena struct arena arena = {0};
    if (claim_is_unbound(claim))
        edit(&view->unbound_claims, UNBOUND_GROUP, claim->meta.key);
    if (!str_empty(claim->member_of))
        edit(&view->claims_by_group, kube_key(&arena, claim->meta.namespace, claim->member_of),
             claim->meta.key);
}

static void index_pv(struct view *view, const struct pv *pv, index_edit_fn *edit)
{
    auto_arena struct arena arena = {0};
    const char *claim_key = pv_reserved_claim_key(&arena, pv);
    if (claim_key)
        edit(&view->pvs_by_claim, claim_key, pv->meta.key);
    if (pv->handle && str_eq(pv->driver, HOSTPATH_DRIVER) && !str_eq(pv->meta.name, pv->handle))
        edit(&view->pvs_by_handle, pv->handle, pv->meta.key);
}

static void index_snapshot(struct view *view, const struct snapshot *snapshot, index_edit_fn *edit)
{
    auto_arena struct arena arena = {0};
    if (snapshot->group_uid)
        edit(&view->snapshots_by_group, snapshot->group_uid, snapshot->meta.key);
    else if (!str_empty(snapshot->source_claim) &&
             (!snapshot->ready || snapshot_scheduled_for(snapshot)))
        edit(&view->snapshots_by_claim,
             kube_key(&arena, snapshot->meta.namespace, snapshot->source_claim),
             snapshot->meta.key);
}

static void index_pod(struct view *view, const struct pod *pod, index_edit_fn *edit)
{
    auto_arena struct arena arena = {0};
    for (const char *const *key = pod_claim_keys(&arena, pod); *key; key++)
        edit(&view->pods_by_claim, *key, pod->meta.key);
}

static void index_object(struct view *view, enum cache_id cache, const struct kube_object *object,
                         index_edit_fn *edit)
{
    if (!object)
        return;
    if (cache == CLAIMS)
        index_claim(view, (const struct claim *)object, edit);
    else if (cache == PVS)
        index_pv(view, (const struct pv *)object, edit);
    else if (cache == SNAPSHOTS)
        index_snapshot(view, (const struct snapshot *)object, edit);
    else if (cache == PENDING_PODS)
        index_pod(view, (const struct pod *)object, edit);
}

void view_note_object(struct view *view, enum cache_id cache, const struct kube_object *old,
                      const struct kube_object *current)
{
    index_object(view, cache, old, key_index_remove);
    index_object(view, cache, current, key_index_add);
    const struct kube_object *latest = current ? current : old;
    if (cache == PVS) {
        retention_note_pv(view, (const struct pv *)latest);
        recovery_note_volume(view, latest->name);
    } else if (cache == CONTENTS) {
        retention_note_content(view, (const struct content *)latest);
    } else if (cache == GROUP_CONTENTS) {
        retention_note_group(view, (const struct content *)latest);
    }
}

void view_note_item(struct view *view, enum item_kind kind, const char *id)
{
    retention_note_item(view, kind, id);
    if (kind == ITEM_VOLUME)
        recovery_note_volume(view, id);
}

void view_note_cache_states(struct view *view)
{
    if (!view->volumes)
        return;
    const struct record *volume;
    for (size_t cursor = 0; (volume = volumes_next(view->volumes, ITEM_VOLUME, &cursor));)
        recovery_note_volume(view, volume->id);
}

// The objects may have been seen while their items were away.
void view_note_pools(struct view *view)
{
    view_note_cache_states(view);
    VIEW_FOREACH (struct pv, pv, view, PVS)
        retention_note_pv(view, pv);
    VIEW_FOREACH (struct content, content, view, CONTENTS)
        retention_note_content(view, content);
    VIEW_FOREACH (struct content, content, view, GROUP_CONTENTS)
        retention_note_group(view, content);
}

void view_free_indexes(struct view *view)
{
    key_index_free(&view->unbound_claims);
    key_index_free(&view->snapshots_by_claim);
    key_index_free(&view->pvs_by_handle);
    key_index_free(&view->pvs_by_claim);
    key_index_free(&view->pods_by_claim);
    key_index_free(&view->snapshots_by_group);
    key_index_free(&view->claims_by_group);
    key_index_free(&view->maybe_lost_volumes);
    retention_free(view);
}
