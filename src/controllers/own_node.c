#include "controllers/own_node.h"

// Containers share their host's boot id, so the machine id must be known and agree too.
static bool shows_this_boot(const struct view *view, const struct node *node)
{
    const struct machine_ids *ids = &view->ids;
    return ids->boot && str_eq(node->boot_id, ids->boot) && ids->machine &&
           str_eq(node->machine_id, ids->machine);
}

// After a rename without a reboot, both Nodes show this boot. The old one soon stops being Ready.
static int rank_of(const struct view *view, const struct node *node)
{
    return 2 * node->ready + str_eq(node->meta.name, view->node_name);
}

const struct node *own_node_find(const struct view *view)
{
    const struct node *best = NULL;
    VIEW_FOREACH (struct node, node, view, NODES) {
        if (!shows_this_boot(view, node))
            continue;
        int advantage = best ? rank_of(view, node) - rank_of(view, best) : 1;
        if (advantage > 0 || (advantage == 0 && node->meta.created_ns > best->meta.created_ns))
            best = node;
    }
    return best;
}

const struct node *own_node_misnamed(const struct view *view)
{
    const struct node *own = own_node_find(view);
    if (!own || str_eq(own->meta.name, view->node_name))
        return NULL;
    const struct node *named = view_get(view, NODES, view->node_name);
    // A Ready Node of that name is real: this is one of several daemons on the machine.
    return named && named->ready ? NULL : own;
}

bool own_node_is_unconfirmed(const struct view *view)
{
    const struct node *node = view_get(view, NODES, view->node_name);
    return node && view->follows_node && view->ids.boot && !str_empty(node->boot_id) &&
           !str_eq(node->boot_id, view->ids.boot);
}

void own_node_report_rename(const struct view *view, const char *former_name, struct arena *arena,
                            struct list *conditions)
{
    const struct node *former = view_get(view, NODES, former_name);
    bool is_left_over = former && shows_this_boot(view, former) && !former->ready;
    condition_add_with_remedy(
        conditions, arena, CONDITION_NOTICE, "Node", "Renamed",
        arena_printf(arena, "this machine's Node is %s, not %s, and its volumes have followed",
                     view->node_name, former_name),
        is_left_over
            ? arena_printf(arena, "remove the old Node with `kubectl delete node %s`", former_name)
            : NULL);
}
