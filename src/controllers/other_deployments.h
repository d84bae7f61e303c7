// The Deployments that run another snapshot controller. Anybody can name a container so, so one
// counts only if the API server says that its account may do the work. On the loop.
#pragma once

#include "kube/cache/cache.h"
#include "model/kinds.h"

struct other_deployments;

// `changed` is told when other_deployments_best may have another answer, or the cache another
// state.
struct other_deployments *other_deployments_new(struct kube_client *client,
                                                void (*changed)(void *context), void *context);
const struct kube_cache *other_deployments_cache(const struct other_deployments *deployments);
// One that counts, with an available pod if any has one; or NULL. Valid until the loop turns.
const struct deployment *other_deployments_best(const struct other_deployments *deployments);
void other_deployments_stop(struct other_deployments *deployments);
// Once the loop has run dry.
void other_deployments_free(struct other_deployments *deployments);
