// OpenShift's ClusterOperator "storage", which sums up the bundles' conditions.
#pragma once

#include "apply/install/cluster.h"

// Runs on a kube_thread. `bundles` is from health_read; with `partial`, other bundles' conditions
// stay. It writes only a change, and nothing where the API is absent or another operator reports.
int cluster_operator_report(struct cluster *cluster, const struct json *bundles, bool partial,
                            struct err *err);
