// All that a reconciler may read: the cluster's objects and this node's store. A `const struct
// view` gives no way to change either. Below it are the questions that several reconcilers ask.
#pragma once

#include "base/str.h"
#include "config/machine.h"
#include "controllers/key_index.h"
#include "kube/name.h"
#include "kube/reconcile/step.h"
#include "model/kinds.h"
#include "volume/volume.h"

enum cache_id {
    // These two leave out what concerns only other drivers; see relevance.h.
    CLAIMS,
    PVS,
    STORAGE_CLASSES,
    NODES,
    CAPACITIES, // this store's; absent without one
    SNAPSHOTS,
    CONTENTS,
    SNAPSHOT_CLASSES,
    // A cluster may lack these three. No reconciler of single snapshots waits for them.
    GROUPS,
    GROUP_CONTENTS,
    GROUP_CLASSES,
    NAMESPACES,   // absent without a store, and no reconciler waits for it
    PENDING_PODS, // this node's; absent without a store, and no reconciler waits for it
    CACHE_COUNT,
    NO_CACHE = CACHE_COUNT
};

#define UNBOUND_GROUP "unbound"
#define MAYBE_LOST_GROUP "maybe lost"

// Whose snapshots this daemon serves as the snapshot controller.
enum snapshot_scope { SNAPSHOTS_OF_NO_DRIVER, SNAPSHOTS_OF_OWN_DRIVER, SNAPSHOTS_OF_ALL_DRIVERS };

struct view {
    struct cached_objects caches[CACHE_COUNT];
    const struct volumes *volumes; // NULL, like the store id, for a snapshot controller alone
    const char *store_id, *node_name;
    struct machine_ids ids;
    bool follows_node; // the name is not configured; see own_node.h
    bool auto_adopt;
    bool backs_up;          // a group may then serve backups alone
    bool keeps_all_objects; // see relevance.h
    enum snapshot_scope snapshot_scope;
    const struct map *provisions_in_flight; // by claim: PROVISION has a step in flight for it

    // view_indexes.c keeps the rest. Every object that an index lists is in its cache.
    struct key_index unbound_claims;     // all in UNBOUND_GROUP
    struct key_index snapshots_by_claim; // only those that are unready or scheduled
    struct key_index pvs_by_handle;      // only Orlop's that are not named after their volume
    struct key_index pvs_by_claim; // only those that are migrating, or not named after its UID
    struct key_index pods_by_claim;
    struct key_index snapshots_by_group; // by their owner's UID
    struct key_index claims_by_group;    // by "NAMESPACE/GROUP", as SCHEDULE_MEMBER_LABEL has it
    struct key_index maybe_lost_volumes; // all in MAYBE_LOST_GROUP; see recovery_note_volume
    struct map retention_notes;          // see retention.h
};

// No store and no objects; every cache is KUBE_CACHE_WAITING.
struct view view_empty(void);

static inline const void *view_get(const struct view *view, enum cache_id cache, const char *key)
{
    return cached_object_by_key(&view->caches[cache], key);
}

static inline const void *view_find(const struct view *view, enum cache_id cache,
                                    const char *namespace, const char *name)
{
    return cached_object(&view->caches[cache], namespace, name);
}

#define VIEW_FOREACH(type, item, view, cache)                                                      \
    MAP_FOREACH (const type, item, (view)->caches[cache].by_key)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define VOLUME_PVS_FOREACH(item, view, volume_id)                                                  \
    for (struct pv_cursor cursor_ = {0}; !cursor_.past_same_name;)                                 \
        for (const struct pv *item; (item = view_next_pv_of(view, volume_id, &cursor_));)
// NOLINTEND(bugprone-macro-parentheses)

struct pv_cursor {
    bool past_same_name;
    const struct index_entry *position;
};

// The next PersistentVolume of Orlop's driver that names this volume; nearly always there is one.
const struct pv *view_next_pv_of(const struct view *view, const char *volume_id,
                                 struct pv_cursor *cursor);
bool view_is_current(const struct view *view, enum cache_id cache);
bool view_is_my_store(const struct view *view, const char *store);
// Another Ready node that shows this store's id, or NULL. While there is one, either node may be
// a copy of the other's disk, and nothing is made or erased.
const struct node *view_duplicate_store(const struct view *view);
// Returns -EBUSY with the explanation if there is such a node.
int view_check_no_duplicate_store(const struct view *view, struct err *err);
// Returns -ENOENT with the remedy if the store is another's and no Node shows it. NULL passes.
int view_check_store_present(const struct view *view, const char *store, struct err *err);

// True until the phase is Bound, even once the claim names a volume, so that the snapshot which it
// is restored from stays protected until then. `claim` may be NULL.
bool claim_is_unbound(const struct claim *claim);
bool claim_restores_snapshot(const struct claim *claim);
bool claim_clones_claim(const struct claim *claim);
// The name of the volume, and of the PersistentVolume, that is made for it.
const char *claim_volume_name(struct arena *arena, const struct claim *claim);
// NULL unless the two are bound to each other. `claim` may be NULL.
const struct pv *claim_bound_pv(const struct view *view, const struct claim *claim);
// Whether the claim that the object is reserved for exists, and names it in spec.volumeName.
// Kubernetes marks a PersistentVolume Bound before it writes that, and the write can fail.
bool pv_is_named_by_its_claim(const struct view *view, const struct pv *pv);
// Whether this is the old object of a migration that has not finished.
bool pv_is_migrating(const struct pv *pv);
// Such an object that had an earlier claim of this one's name, or NULL.
const struct pv *claim_unfinished_migration(const struct view *view, const struct claim *claim);
// The claim that the object's claimRef names, UID included, or NULL.
const struct claim *pv_claim(const struct view *view, const struct pv *pv);
bool class_waits_for_consumer(const struct storage_class *class);

// The store that holds the volume or snapshot; NULL if that is unknown or another driver's.
// `pv` may be NULL.
const char *pv_store(const struct view *view, const struct pv *pv);
const char *content_store(const struct view *view, const struct content *content);
// The snapshot's id with its driver, or NULL while it has none.
const char *content_handle(const struct content *content);
// The name of the content that is made for a snapshot which is taken alone.
const char *single_content_name(struct arena *arena, const struct snapshot *snapshot);
// The name of the content that is, or is to be, the snapshot's.
const char *snapshot_content_name(const struct view *view, struct arena *arena,
                                  const struct snapshot *snapshot);
// Whether the content names this very snapshot, UID included. Either may be NULL.
bool content_is_bound_to(const struct content *content, const struct snapshot *snapshot);

// Whether it is reserved for the snapshot's name, and can still be bound.
bool content_is_free_for(const struct content *content, const struct snapshot *snapshot);
// Whether it is being deleted and no snapshot uses it, so that its driver may act.
bool content_is_released(const struct content *content);
// How many of the snapshot or group classes are the driver's default. *ret is one of them.
unsigned view_default_class(const struct view *view, enum cache_id classes, const char *driver,
                            const struct snapshot_class **ret);

// Settles which node sends a request about data in `store`. That store's node does so at once. Any
// other needs the Lease, and first gives the owner, if there is one, some seconds.
struct step step_by_owner(const struct view *view, const char *store, struct step step);
