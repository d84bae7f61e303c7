// Which node makes a claim's volume.
#pragma once

#include "controllers/view.h"

// The Ready nodes, other than this one, that have a store and that the class allows.
struct peers {
    unsigned count;
    unsigned ahead; // those whose store ranks above this node's for the claim
};

struct peers placement_peers(const struct view *view, struct arena *arena,
                             const struct claim *claim, const struct storage_class *class);
// Whether the class's allowedTopologies include this node.
bool placement_allows_me(const struct view *view, struct arena *arena,
                         const struct storage_class *class);
// Whether this node is selected, under its name or under an earlier one: that of a Node which shows
// this store and is not Ready.
bool placement_selects_me(const struct view *view, const struct claim *claim);
// Sets the claim's selected node; NULL clears it, and so has the claim placed anew.
struct step step_select_node(const struct view *view, const struct reconcile_context *ctx,
                             const struct claim *claim, const char *node_name);
// For a claim that has another node selected: clears the selection if that node has vanished.
struct step placement_watch_selected(const struct view *view, const struct reconcile_context *ctx,
                                     const struct claim *claim, const struct storage_class *class);
