// Which Node is this machine. A host name can change after Orlop has started, and a kubelet can be
// given any name, but its Node always shows the id of the boot. The store's label is no evidence,
// because a cloned disk brings it to a second machine. Pure.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"

// The Node whose kubelet has run here since the boot, or NULL.
const struct node *own_node_find(const struct view *view);
// That Node, if the configuration names another and so keeps claims from being served; else NULL.
const struct node *own_node_misnamed(const struct view *view);
// Whether Orlop has only guessed its name, and the kubelet of that Node last ran in another boot.
// It may be another machine with the same host name, so its label and its claims are left alone.
bool own_node_is_unconfirmed(const struct view *view);
// Appends a notice that Orlop has followed its Node from `former_name`.
void own_node_report_rename(const struct view *view, const char *former_name, struct arena *arena,
                            struct list *conditions);
