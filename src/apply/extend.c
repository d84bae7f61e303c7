#include "apply/extend.h"

static struct json *find_counterpart(const struct json *object, const struct json *child)
{
    if (object->type == JSON_OBJECT)
        return json_member(object, child->key);
    JSON_FOREACH (element, object)
        if (json_equal(element, child))
            return element;
    return NULL;
}

void object_extend(struct arena *arena, struct json *object, const struct json *extra)
{
    JSON_FOREACH (child, json_is(extra, object->type) ? extra : NULL) {
        struct json *own = find_counterpart(object, child);
        if (own)
            object_extend(arena, own, child);
        else if (object->type == JSON_OBJECT)
            json_set(object, arena_strdup(arena, child->key), json_copy(arena, child));
        else
            json_append(object, json_copy(arena, child));
    }
}
