#include "controllers/volume/placement.h"

#include "model/node_selector.h"

enum { VANISHED_NODE_DELAY_MS = 30 * 1000 };

static bool class_allows(struct arena *arena, const struct storage_class *class,
                         const struct node *node)
{
    const struct json *terms = json_parse_or_null(arena, class->allowed_topologies);
    return !json_first(terms) ||
           (node &&
            node_selector_matches(terms, node->meta.name, json_parse_or_null(arena, node->labels)));
}

// Every node computes the same ranking of the stores. It differs from claim to claim, which spreads
// the volumes.
static uint64_t priority_of(struct arena *arena, const struct claim *claim, const char *store)
{
    return str_hash(arena_printf(arena, "%s %s", store, claim->meta.uid));
}

struct peers placement_peers(const struct view *view, struct arena *arena,
                             const struct claim *claim, const struct storage_class *class)
{
    struct peers peers = {0};
    uint64_t mine = priority_of(arena, claim, view->store_id);
    VIEW_FOREACH (struct node, node, view, NODES) {
        if (!node->ready || !node->store || str_eq(node->meta.name, view->node_name) ||
            view_is_my_store(view, node->store) || !class_allows(arena, class, node))
            continue;
        peers.count++;
        peers.ahead += priority_of(arena, claim, node->store) > mine;
    }
    return peers;
}

bool placement_allows_me(const struct view *view, struct arena *arena,
                         const struct storage_class *class)
{
    return class_allows(arena, class, view_get(view, NODES, view->node_name));
}

bool placement_selects_me(const struct view *view, const struct claim *claim)
{
    const struct node *node = view_get(view, NODES, claim->selected_node);
    return str_eq(claim->selected_node, view->node_name) ||
           (node && !node->ready && view_is_my_store(view, node->store));
}

struct step step_select_node(const struct view *view, const struct reconcile_context *ctx,
                             const struct claim *claim, const char *node_name)
{
    struct json *value =
        node_name ? json_build(ctx->arena, "%s", node_name) : json_new(ctx->arena, JSON_NULL);
    return step_patch(ctx, &view->caches[CLAIMS], &claim->meta,
                      json_build(ctx->arena, "{metadata: {annotations: {%s: %p}}}",
                                 SELECTED_NODE_ANNOTATION, value));
}

struct step placement_watch_selected(const struct view *view, const struct reconcile_context *ctx,
                                     const struct claim *claim, const struct storage_class *class)
{
    // The scheduler chose for a pod, which may well wait for its node to come back.
    const struct node *node = view_get(view, NODES, claim->selected_node);
    if (node && (node->ready || class_waits_for_consumer(class)))
        return step_done();
    struct step step = step_select_node(view, ctx, claim, NULL);
    step.delay_ms = VANISHED_NODE_DELAY_MS;
    return step;
}
