#include "kube/reconcile/objects.h"

#include "base/str.h"
#include "kube/name.h"

const void *cached_object(const struct cached_objects *objects, const char *namespace,
                          const char *name)
{
    if (!name || str_empty(namespace))
        return map_get(objects->by_key, name);
    auto_arena struct arena arena = {0};
    return map_get(objects->by_key, kube_key(&arena, namespace, name));
}
