// OpenShift's ClusterOperators: "storage", which sums up the bundles' conditions, and that of a
// hosted snapshot controller.
#pragma once

#include "apply/install/cluster.h"

// Runs on a kube_thread. `bundles` is from health_read; with `partial`, other bundles' conditions
// stay. It writes only a change, and nothing where the API is absent or another operator reports.
int cluster_operator_report(struct cluster *cluster, const struct json *bundles, bool partial,
                            struct err *err);
// The same for "csi-snapshot-controller", if the plan deployed or pruned that. A failure becomes a
// note.
void cluster_operator_report_hosted(struct cluster *guest, struct apply_plan *plan,
                                    const struct json *bundles);
