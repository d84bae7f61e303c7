#include "kube/reconcile/objects.h"

#include "base/str.h"
#include "kube/name.h"

const void *cached_object_by_key(const struct cached_objects *objects, const char *key)
{
    const void *object = map_get(objects->by_key, key);
    if (!object)
        omissions_note_lookup(objects->omissions, key);
    return object;
}

const void *cached_object(const struct cached_objects *objects, const char *namespace,
                          const char *name)
{
    if (!name || str_empty(namespace))
        return cached_object_by_key(objects, name);
    auto_arena struct arena arena = {0};
    return cached_object_by_key(objects, kube_key(&arena, namespace, name));
}
