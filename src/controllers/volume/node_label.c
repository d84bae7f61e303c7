// Keeps the store's id on this Node. The kubelet refuses a driver whose topology differs from the
// label that is already there, as it does after a change of disk.
#include "controllers/own_node.h"
#include "controllers/reconcilers.h"

struct step node_label_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct node *node = view_get(view, NODES, ctx->key);
    if (!node || !str_eq(node->meta.name, view->node_name) || view_is_my_store(view, node->store))
        return step_done();
    if (own_node_is_unconfirmed(view))
        return step_done();
    return step_patch(ctx, &view->caches[NODES], &node->meta,
                      json_build(ctx->arena, "{metadata: {labels: {%s: %s}}}",
                                 HOSTPATH_TOPOLOGY_KEY, view->store_id));
}
