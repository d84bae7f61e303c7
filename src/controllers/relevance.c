#include "controllers/relevance.h"

#include "controllers/view_indexes.h"

enum { DELETION_EVENT_MS = 1000 };

static bool states_a_schedule(const struct schedule_annotations *schedule)
{
    static const struct schedule_annotations none;
    return memcmp(schedule, &none, sizeof none) != 0;
}

static bool class_is_relevant(const struct storage_class *class)
{
    return class &&
           (str_eq(class->provisioner, HOSTPATH_DRIVER) || states_a_schedule(&class->schedule));
}

// Nothing is told of a claim that is left out, so one that something waits for has to be kept.
static bool is_awaited(const struct view *view, const struct claim *claim)
{
    if (key_index_count(&view->snapshots_by_claim, claim->meta.key) ||
        key_index_count(&view->pvs_by_claim, claim->meta.key))
        return true;
    VIEW_FOREACH (struct snapshot, group, view, GROUPS)
        if (!group->ready && str_eq(group->meta.namespace, claim->meta.namespace))
            return true;
    KEY_INDEX_FOREACH (key, &view->unbound_claims, UNBOUND_GROUP) {
        const struct claim *copy = view_get(view, CLAIMS, key);
        if (str_eq(copy->source_name, claim->meta.name) &&
            str_eq(copy->meta.namespace, claim->meta.namespace))
            return true;
    }
    return false;
}

static bool claim_is_relevant(const struct view *view, const struct claim *claim)
{
    return class_is_relevant(view_get(view, STORAGE_CLASSES, claim_class_name(claim))) ||
           str_eq(str_or(claim->provisioner, claim->beta_provisioner), HOSTPATH_DRIVER) ||
           states_a_schedule(&claim->schedule) || claim->member_of || claim->recovery ||
           has_finalizer(&claim->meta, CLAIM_SOURCE_FINALIZER) ||
           (claim_is_unbound(claim) && claim->source_name) || view_get(view, PVS, claim->pv_name) ||
           (view->volumes &&
            (volumes_find(view->volumes, ITEM_VOLUME, claim->pv_name) ||
             volumes_serve_claim(view->volumes, claim->meta.namespace, claim->meta.name))) ||
           is_awaited(view, claim);
}

// One that is reserved for a claim keeps Orlop from making that claim a volume.
static bool pv_is_relevant(const struct view *view, const struct pv *pv)
{
    auto_arena struct arena arena = {0};
    const char *reserved_for = pv_reserved_claim_key(&arena, pv);
    return str_eq(pv->driver, HOSTPATH_DRIVER) || pv->migration_state ||
           view_find(view, CLAIMS, pv->claim_namespace, pv->claim_name) ||
           (reserved_for && !omissions_version(view->caches[CLAIMS].omissions, reserved_for));
}

bool object_is_relevant(const struct view *view, enum cache_id cache,
                        const struct kube_object *object)
{
    return view->keeps_all_objects ||
           (cache == CLAIMS ? claim_is_relevant(view, (const struct claim *)object)
                            : pv_is_relevant(view, (const struct pv *)object));
}

bool change_widens_relevance(struct view *view, enum cache_id cache, const struct kube_object *old,
                             const struct kube_object *current)
{
    if (cache == STORAGE_CLASSES)
        return class_is_relevant((const struct storage_class *)current) &&
               !class_is_relevant((const struct storage_class *)old);
    // The members of another driver's group are found by their volumes' handles.
    bool needs_all = cache == GROUP_CONTENTS && current && !view->keeps_all_objects &&
                     !str_eq(((const struct content *)current)->driver, HOSTPATH_DRIVER);
    view->keeps_all_objects |= needs_all;
    return needs_all;
}

// `status` reads the caches as they are. So a claim and its volume are kept together, whichever of
// the two became relevant first.
static void look_for_partner(const struct view *view, enum reconciler_id reconciler,
                             const char *key)
{
    if (!view_is_current(view, CLAIMS) || !view_is_current(view, PVS))
        return;
    const struct claim *claim = reconciler == SCHEDULE ? view_get(view, CLAIMS, key) : NULL;
    const struct pv *pv = reconciler == RECLAIM ? view_get(view, PVS, key) : NULL;
    if (claim)
        view_get(view, PVS, claim->pv_name);
    if (pv)
        pv_claim(view, pv);
}

static struct step read_omitted(const struct cached_objects *cache,
                                const struct reconcile_context *ctx, const char *missed)
{
    char *key = arena_strdup(ctx->arena, missed);
    const char *namespace = strchr(key, '/') ? strsep(&key, "/") : NULL;
    // It was not found, and the watch has yet to tell of its deletion.
    if (reconcile_has_refreshed(ctx, cache, namespace, key))
        return step_wake(DELETION_EVENT_MS);
    struct step step = step_refresh(ctx, cache, namespace, key);
    step.is_uncounted = true;
    return step;
}

struct step reconcile_with_omitted(const struct view *view, enum reconciler_id reconciler,
                                   const struct reconcile_context *ctx)
{
    const struct cached_objects *claims = &view->caches[CLAIMS], *pvs = &view->caches[PVS];
    free(omissions_take_missed(claims->omissions));
    free(omissions_take_missed(pvs->omissions));
    look_for_partner(view, reconciler, ctx->key);
    struct step step = reconcile(view, reconciler, ctx);
    auto_free char *claim_key = omissions_take_missed(claims->omissions);
    auto_free char *pv_name = omissions_take_missed(pvs->omissions);
    return claim_key ? read_omitted(claims, ctx, claim_key)
           : pv_name ? read_omitted(pvs, ctx, pv_name)
                     : step;
}
