// Caches that exist only while they are wanted, and whose every change just wakes their owner.
#pragma once

#include "kube/cache/cache.h"

// Set `wake` and `context` once.
struct watch {
    struct kube_cache *cache; // NULL while it is not wanted
    void (*wake)(void *context);
    void *context;
};

// Does nothing if it has begun. The kind is cluster-scoped; a `name` narrows it to that object.
void watch_begin(struct watch *watch, struct kube_client *client, const struct kube_kind *kind,
                 const char *name);
void watch_end(struct watch *watch);
