// Names that clusters and OS images store, so they must never change.
#pragma once

#define HOSTPATH_DRIVER "hostpath.csi.orlop"
// The topology key, and so the Node label, whose value is the store's id.
#define HOSTPATH_TOPOLOGY_KEY "topology.hostpath.csi.orlop/store"
#define FIELD_MANAGER "orlop"
// On every object that Orlop applies, with the value FIELD_MANAGER.
#define MANAGED_BY_LABEL "app.kubernetes.io/managed-by"
