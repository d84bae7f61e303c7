// A cache as a reconciler sees it: plain data that offers no way to change the cache.
#pragma once

#include "kube/cache/cache.h"

struct cached_objects {
    const struct kube_kind *kind;
    const struct map *by_key; // never NULL
    enum kube_cache_state state;
    struct omissions *omissions; // hears of each lookup that fails; NULL if nothing is left out
};

// The object is borrowed, and valid until the cache next changes. A NULL name is never found.
const void *cached_object_by_key(const struct cached_objects *objects, const char *key);
const void *cached_object(const struct cached_objects *objects, const char *namespace,
                          const char *name);
