// The user's manifests: files, directories and kustomizations. What is wrong becomes a problem of
// the plan, and the rest is still read. A kustomization gives all its objects or none.
#pragma once

#include "apply/plan.h"

// Adds the bundle FILES_BUNDLE. The path "-" is standard input.
void own_manifests_add_paths(struct apply_plan *plan, const char *const *paths);
// Adds the bundle MANIFESTS_BUNDLE if any of the directories exists, so that a machine without them
// prunes none of it. An entry of a later directory hides its namesake in an earlier
// one.
void own_manifests_add_drop_ins(struct apply_plan *plan, const char *const *directories);
