// What a migration of many claims needs beside migration.h. These block.
#pragma once

#include "tasks/migration.h"

// The claims whose volumes are directories of a host, or whose migration is unfinished, as an array
// of {claim: {namespace, name}}. One that is not to be moved unasked also has `message`, which says
// why. `namespace` may be NULL.
int migration_search(struct kube_sync *api, const char *namespace, const char *node_name,
                     struct json **ret, struct err *err);

// Sees to it that a StorageClass of the old claim's class name is Orlop's. One that does not exist
// is made as a copy of `model` (by default, `orlop`), or with `dry_run` only tried. Returns 1 if it
// exists now, else 0.
int migration_keep_class(struct kube_sync *api, const struct migration *migration,
                         const char *model, bool dry_run, struct err *err);
