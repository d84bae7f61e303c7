// Tells the scheduler how large a volume this node can still make, in one CSIStorageCapacity for
// each class that waits for a consumer.
#include <inttypes.h>

#include "codec/quantity.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

enum {
    RECHECK_MS = 60 * 1000,
    NOTICEABLE_PERCENT = 5,
    LEAST_NOTICEABLE_BYTES = 64 * 1024 * 1024,
    // Kept back from the figure, so that it stays true while the host writes its logs.
    MARGIN_PERCENT = 1,
};
// Stands for "any size", where overcommit allows that.
#define OVERCOMMITTED_BYTES (INT64_C(1) << 50)

const char *capacity_manager(struct arena *arena, const char *store_id)
{
    return arena_printf(arena, "orlop-%s", store_id);
}

// The largest request of the claims that wait for a node and would fit; 0 if there is none.
static int64_t largest_waiting(const struct view *view, const char *class_name, int64_t available)
{
    int64_t largest = 0;
    KEY_INDEX_FOREACH (key, &view->unbound_claims, UNBOUND_GROUP) {
        const struct claim *claim = view_get(view, CLAIMS, key);
        if (claim && !claim->selected_node && str_eq(claim_class_name(claim), class_name) &&
            claim->requested_bytes > largest && claim->requested_bytes <= available)
            largest = claim->requested_bytes;
    }
    return largest;
}

static bool has_grown(int64_t published, int64_t available)
{
    int64_t difference = available - published;
    return difference >= LEAST_NOTICEABLE_BYTES &&
           difference >= published / 100 * NOTICEABLE_PERCENT;
}

static int64_t largest_volume(const struct view *view, struct arena *arena,
                              const struct storage_class *class)
{
    int64_t bytes = volumes_largest(view->volumes, json_parse_or_null(arena, class->parameters));
    return bytes == INT64_MAX ? OVERCOMMITTED_BYTES : bytes;
}

struct step capacity_next(const struct view *view, const struct reconcile_context *ctx)
{
    struct arena *arena = ctx->arena;
    const struct cached_objects *capacities = &view->caches[CAPACITIES];
    const char *manager = capacity_manager(arena, view->store_id);
    const char *name = arena_printf(arena, "%s-%016" PRIx64, manager, str_hash(ctx->key));
    const struct capacity *published = cached_object(capacities, DAEMON_NAMESPACE, name);
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, ctx->key);
    bool is_served =
        class && str_eq(class->provisioner, HOSTPATH_DRIVER) && class_waits_for_consumer(class);
    struct pool *pool =
        is_served ? volumes_pool_for(view->volumes, json_parse_or_null(arena, class->parameters))
                  : NULL;
    // Without an object, the scheduler sends no claim of the class here.
    if (!pool)
        return published ? step_delete(ctx, capacities, &published->meta) : step_done();
    if (view_duplicate_store(view))
        return step_done();
    if (!pool_space_is_fresh(pool))
        return step_read_space(ctx, pool);

    const struct node *node = view_get(view, NODES, view->node_name);
    int64_t available = largest_volume(view, arena, class);
    int64_t waiting = largest_waiting(view, ctx->key, available);
    // At zero the scheduler sends no claim here, so no refusal would have the volumes measured
    // again. This step has to.
    if (published && (!node || str_eq(published->owner_uid, node->meta.uid)) &&
        published->bytes >= waiting && published->bytes <= available &&
        !has_grown(published->bytes, available))
        return available == 0 ? step_with_measuring(step_wake(RECHECK_MS)) : step_wake(RECHECK_MS);
    int64_t margin = available == OVERCOMMITTED_BYTES ? 0 : available / 100 * MARGIN_PERCENT;
    int64_t offered = available - margin > waiting ? available - margin : waiting;

    // Owned by the Node, so that it goes when the node is retired.
    struct json *owner = node ? json_build(arena, "{apiVersion: v1, kind: Node, name: %s, uid: %s}",
                                           node->meta.name, node->meta.uid)
                              : NULL;
    return step_apply(
        ctx, capacities,
        json_build(arena,
                   "{metadata: {name: %s, namespace: %s, labels: {%s: %s, %s: %s}, "
                   "ownerReferences: [%p]}, storageClassName: %s, nodeTopology: {matchLabels: {%s: "
                   "%s}}, capacity: %s}",
                   name, DAEMON_NAMESPACE, CAPACITY_DRIVER_LABEL, HOSTPATH_DRIVER,
                   CAPACITY_MANAGER_LABEL, manager, owner, ctx->key, HOSTPATH_TOPOLOGY_KEY,
                   view->store_id, quantity_format(offered).text));
}
