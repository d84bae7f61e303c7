// The reconcilers. Each looks at one key and returns the next step; none changes anything itself.
#pragma once

#include "controllers/view.h"

enum reconciler_id {
    // For this node's store.
    PROVISION,        // by claim: makes its volume and PersistentVolume
    RECLAIM,          // by PersistentVolume or volume: notes the binding, erases on release
    EXPAND,           // by claim
    CAPACITY,         // by StorageClass: publishes the room that is left
    NODE_LABEL,       // by Node: keeps the store's id on this one
    LOST_CLAIMS,      // by Node: tells the others which claims' lost volumes are here
    RETENTION,        // by item: keeps its object's policy in its record
    DESCRIPTION,      // by claim: keeps its labels and annotations in its volume's record
    ABANDONED,        // by item: cancels a creation that no claim or content wants any more
    HOSTPATH_CONTENT, // by content: takes and erases snapshots, as a driver's sidecar would
    HOSTPATH_GROUP,   // by group content: the same for group snapshots
    // For every driver.
    SNAPSHOT,       // by VolumeSnapshot
    CONTENT,        // by content: its finalizer, and its release once the snapshot is gone
    SOURCE_CLAIM,   // by claim: removes its finalizer once no snapshot needs it
    GROUP_SNAPSHOT, // by VolumeGroupSnapshot
    GROUP_CONTENT,  // by group content, as CONTENT
    SCHEDULE,       // by claim
    RECONCILER_COUNT
};

typedef struct step reconcile_fn(const struct view *view, const struct reconcile_context *ctx);

reconcile_fn provision_next, reclaim_next, expand_next, capacity_next, node_label_next,
    lost_claims_next, retention_next, abandoned_next, hostpath_content_next, snapshot_next,
    content_next, source_claim_next, schedule_next, description_next, hostpath_group_next,
    group_snapshot_next, group_content_next;

// Calls the reconciler, unless it is not this daemon's duty or a cache that it needs is not
// current. The step is then STEP_DONE, and trigger_everything brings the key back when that
// changes.
struct step reconcile(const struct view *view, enum reconciler_id reconciler,
                      const struct reconcile_context *ctx);
// A cache that the reconciler needs and that is not current, or NO_CACHE.
enum cache_id reconciler_lagging_cache(const struct view *view, enum reconciler_id reconciler);

// A PersistentVolume that is reserved for the unbound claim, and was not made for it; or NULL.
const struct pv *provision_reserved_pv(const struct view *view, const struct claim *claim);
// The value of CAPACITY_MANAGER_LABEL on this store's objects.
const char *capacity_manager(struct arena *arena, const char *store_id);
// The id under which this store keeps, or is to keep, the content's snapshot.
const char *hostpath_content_id(const struct view *view, struct arena *arena,
                                const struct content *content);

// Starts the error of a content that Orlop had no room for.
#define NO_SPACE_MARKER "ResourceExhausted"
