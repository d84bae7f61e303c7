// Builds a kustomization into the objects that kustomize 5.8 gives, its oddities included.
#pragma once

#include "apply/own_files.h"
#include "apply/plan.h"

bool kustomization_is_named(const char *path);
// The kustomization among a directory's names, or NULL.
const char *kustomization_find(struct arena *arena, const char *directory,
                               const char *const *names);
// Adds the objects to the plan. The first fault in the tree becomes a problem of the bundle and
// adds nothing, but the plan may still refuse single objects. No message quotes an object's values.
void kustomize_build(struct apply_plan *plan, struct bundle *bundle, struct own_usage *usage,
                     const char *path, int depth);
// Call it after the last build. A kustomization that was only found in a directory, and that
// another builds on, would undo that one's patches; so its own objects leave the plan again.
void kustomize_drop_bases(struct apply_plan *plan, struct bundle *bundle,
                          const struct own_usage *usage);
