// What the bundles want to know of a cluster. Only the API server is asked.
#pragma once

#include "apply/install/cluster.h"

// Reads the UID of kube-system as `clusterID`, the status of Infrastructure as `infrastructure`,
// a Node's `providerID` and `region` as `node`, and the proxy's `httpProxy`, `httpsProxy`,
// `noProxy` and `caBundle`. What is not served, or forbidden, is left out. They are provisional
// while no Node has been initialised, so that the platform may still show.
// `node_name` may be NULL. Fails only if another try may succeed.
int facts_read(struct cluster *cluster, const char *node_name, struct arena *arena,
               struct json **ret, bool *ret_provisional, struct err *err);
