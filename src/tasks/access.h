// What a command's credentials allow. They are the caller's own, since the daemon's minimal role
// may not make or delete claims.
#pragma once

#include "kube/client/sync.h"

// 1 if the credentials allow the verb throughout the cluster, 0 if not, or a negative errno.
int access_is_allowed(struct kube_sync *api, const char *verb, const char *group,
                      const char *resource, struct err *err);
// Fails unless they could install and remove Orlop's roles.
int access_require_administrator(struct kube_sync *api, struct err *err);
