// Finds what still needs a Secret, a ConfigMap or a StorageClass. A generator or a name prefix
// renames such an object, while running pods, volumes and claims keep the old name.
#pragma once

#include "apply/install/cluster.h"
#include "apply/plan.h"

// Whether `user`, which is all or part of an object in its namespace, names it.
bool users_need(const struct json *user, const struct manifest *object);
// Sets `ret` to the kind and name of one user of the object, or to NULL. Kinds that may not be
// listed are passed over.
struct kube_answer users_find(struct cluster *cluster, struct arena *arena,
                              const struct manifest *object, const char **ret);
