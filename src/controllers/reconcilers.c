#include "controllers/reconcilers.h"

#include "controllers/snapshot/other_drivers.h"

#define NEEDS(cache) (1U << (cache))
#define VOLUME_CACHES (NEEDS(CLAIMS) | NEEDS(PVS) | NEEDS(STORAGE_CLASSES) | NEEDS(NODES))
#define SNAPSHOT_CACHES                                                                            \
    (VOLUME_CACHES | NEEDS(SNAPSHOTS) | NEEDS(CONTENTS) | NEEDS(SNAPSHOT_CLASSES))

#define GROUP_CACHES (NEEDS(GROUPS) | NEEDS(GROUP_CONTENTS) | NEEDS(GROUP_CLASSES))

enum duty { DUTY_STORE, DUTY_SNAPSHOT_CONTROLLER, DUTY_ALWAYS };

static const struct {
    reconcile_fn *next;
    unsigned caches;
    enum duty duty;
} reconcilers[RECONCILER_COUNT] = {
    [PROVISION] = {provision_next, VOLUME_CACHES, DUTY_STORE},
    [RECLAIM] = {reclaim_next, VOLUME_CACHES, DUTY_STORE},
    [EXPAND] = {expand_next, VOLUME_CACHES, DUTY_STORE},
    [CAPACITY] = {capacity_next, VOLUME_CACHES | NEEDS(CAPACITIES), DUTY_STORE},
    [NODE_LABEL] = {node_label_next, NEEDS(NODES), DUTY_STORE},
    [LOST_CLAIMS] = {lost_claims_next, VOLUME_CACHES, DUTY_STORE},
    [RETENTION] = {retention_next, 0, DUTY_STORE},
    [DESCRIPTION] = {description_next, VOLUME_CACHES, DUTY_STORE},
    [ABANDONED] = {abandoned_next, 0, DUTY_STORE},
    [HOSTPATH_CONTENT] = {hostpath_content_next, SNAPSHOT_CACHES, DUTY_STORE},
    [HOSTPATH_GROUP] = {hostpath_group_next, SNAPSHOT_CACHES | GROUP_CACHES, DUTY_STORE},
    [SNAPSHOT] = {snapshot_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [CONTENT] = {content_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [SOURCE_CLAIM] = {source_claim_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [GROUP_SNAPSHOT] = {group_snapshot_next, SNAPSHOT_CACHES | GROUP_CACHES,
                        DUTY_SNAPSHOT_CONTROLLER},
    [GROUP_CONTENT] = {group_content_next, SNAPSHOT_CACHES | GROUP_CACHES,
                       DUTY_SNAPSHOT_CONTROLLER},
    [SCHEDULE] = {schedule_next, SNAPSHOT_CACHES, DUTY_ALWAYS},
};

enum cache_id reconciler_lagging_cache(const struct view *view, enum reconciler_id reconciler)
{
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if ((reconcilers[reconciler].caches & NEEDS(cache)) && !view_is_current(view, cache))
            return cache;
    return NO_CACHE;
}

// The objects whose snapshot finalizers the reconciler removes.
static enum cache_id cache_with_finalizers(enum reconciler_id reconciler)
{
    switch (reconciler) {
    case SNAPSHOT:
        return SNAPSHOTS;
    case CONTENT:
    case HOSTPATH_CONTENT:
        return CONTENTS;
    case SOURCE_CLAIM:
        return CLAIMS;
    case GROUP_SNAPSHOT:
        return GROUPS;
    case GROUP_CONTENT:
    case HOSTPATH_GROUP:
        return GROUP_CONTENTS;
    default:
        return NO_CACHE;
    }
}

// The snapshot CRDs are deleted one by one, and each waits for its objects' finalizers. If an
// object that is being deleted waited for a kind that is no longer served, neither would ever go.
static bool is_deleted_with_crds(const struct view *view, enum reconciler_id reconciler,
                                 const char *key)
{
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if ((reconcilers[reconciler].caches & NEEDS(cache)) && !view_is_current(view, cache) &&
            ((VOLUME_CACHES & NEEDS(cache)) || view->caches[cache].state != KUBE_CACHE_NOT_SERVED))
            return false;
    enum cache_id own = cache_with_finalizers(reconciler);
    const struct kube_object *object = own == NO_CACHE ? NULL : view_get(view, own, key);
    return object && object->terminating;
}

static bool is_in_snapshot_scope(const struct view *view, enum reconciler_id reconciler,
                                 const char *key)
{
    return view->snapshot_scope == SNAPSHOTS_OF_ALL_DRIVERS ||
           (view->snapshot_scope == SNAPSHOTS_OF_OWN_DRIVER &&
            !other_driver_owns(view, reconciler, key));
}

struct step reconcile(const struct view *view, enum reconciler_id reconciler,
                      const struct reconcile_context *ctx)
{
    enum duty duty = reconcilers[reconciler].duty;
    if ((duty == DUTY_STORE && !view->volumes) ||
        (duty == DUTY_SNAPSHOT_CONTROLLER && !is_in_snapshot_scope(view, reconciler, ctx->key)) ||
        (reconciler_lagging_cache(view, reconciler) != NO_CACHE &&
         !is_deleted_with_crds(view, reconciler, ctx->key)))
        return step_done();
    return reconcilers[reconciler].next(view, ctx);
}
