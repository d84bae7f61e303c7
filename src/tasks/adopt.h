// Giving volumes and snapshots back to a cluster that has forgotten them. These block, decide by
// what the API server says, and may be repeated after any failure. Items are as `volume list` and
// `snapshot list` describe them.
#pragma once

#include "tasks/prebind.h"

// What these read of `pvs` and `contents`, for kube_sync_list.
#define PV_FIELDS                                                                                  \
    "metadata.name spec.csi.driver spec.csi.volumeHandle spec.claimRef "                           \
    "spec.persistentVolumeReclaimPolicy status.phase"
#define CONTENT_FIELDS "metadata.name metadata.deletionTimestamp spec status.snapshotHandle"

// `claim` has the namespace and name to give it to; with a NULL name, its own. Returns 1 and fills
// `ret` for prebind_await, or 0 if it is bound to that claim already.
int adopt_volume(struct kube_sync *api, const struct json *item, const char *store_id,
                 const struct json *pvs, struct record_owner claim, struct prebinding *ret,
                 struct err *err);
// A NULL namespace is its own. Returns 1 and the "namespace/name" of its new VolumeSnapshot, or 0
// if it needs none. `was_named`: a person asked for this very snapshot.
int adopt_snapshot(struct kube_sync *api, const struct json *item, const struct json *contents,
                   const char *namespace, bool was_named, const char **ret_key, struct err *err);
