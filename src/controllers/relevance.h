// Which claims and PersistentVolumes the caches keep. A cluster may have thousands that belong to
// other drivers, and those are left out until something turns out to need one.
#pragma once

#include "controllers/reconcilers.h"

// For an object of CLAIMS or PVS that its cache does not hold yet.
bool object_is_relevant(const struct view *view, enum cache_id cache,
                        const struct kube_object *object);
// Whether this change may make claims or volumes relevant that no reconciler would ask for by name,
// so that both have to be listed again.
bool change_widens_relevance(struct view *view, enum cache_id cache, const struct kube_object *old,
                             const struct kube_object *current);
// As `reconcile`. But if the reconciler looks for an object that was left out, its decision is
// void, and the step reads that object instead.
struct step reconcile_with_omitted(const struct view *view, enum reconciler_id reconciler,
                                   const struct reconcile_context *ctx);
