// The user's manifests: files, directories and kustomizations. What is wrong becomes a problem of
// the plan, and the rest is still read.
#pragma once

#include "apply/plan.h"

enum {
    OWN_MAX_BYTES = 16 * 1024 * 1024, // of all files together
    OWN_MAX_OBJECTS = 5000,
    OWN_MAX_FILES = 5000,
    OWN_MAX_DIRECTORY_DEPTH = 10,
};

// Adds the bundle FILES_BUNDLE. The path "-" is standard input.
void own_manifests_add_paths(struct apply_plan *plan, const char *const *paths);
// Adds the bundle MANIFESTS_BUNDLE if any of the directories exists, so that a machine without them
// prunes none of it. An entry of a later directory hides its namesake in an earlier
// one.
void own_manifests_add_drop_ins(struct apply_plan *plan, const char *const *directories);
