// What the management cluster asks of the pods in a hosted cluster's namespace: the labels, node
// selector, tolerations, priority class and restart date of HyperShift's HostedControlPlane.
#pragma once

#include "apply/install/cluster.h"

// Runs on a kube_thread, and adds those to the plan's Deployments in `management`. False if they
// cannot be read yet. The cluster then counts as lost, so that nothing is applied without them.
bool hosted_control_plane_follow(struct apply_plan *plan, struct cluster *management,
                                 const char *namespace);
