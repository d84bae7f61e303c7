// Keeps the view's indexes and retention notes in step with the caches and the store. These change
// memory alone, and run before the triggers.
#pragma once

#include "controllers/view.h"

// After the cache has taken in the change. One of the two objects may be NULL.
void view_note_object(struct view *view, enum cache_id cache, const struct kube_object *old,
                      const struct kube_object *current);
// After the item's record has appeared, changed or gone.
void view_note_item(struct view *view, enum item_kind kind, const char *id);
// After a cache's state has changed.
void view_note_cache_states(struct view *view);
// A pool has come or gone.
void view_note_pools(struct view *view);
void view_free_indexes(struct view *view);

// The claim under which `pvs_by_claim` lists the PersistentVolume. NULL if `pv` is NULL, names no
// claim, or was made for its claim and is not being migrated.
const char *pv_reserved_claim_key(struct arena *arena, const struct pv *pv);
// The keys of the claims that the pod uses, NULL-terminated. `pod` may be NULL.
const char *const *pod_claim_keys(struct arena *arena, const struct pod *pod);
