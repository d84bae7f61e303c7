// Reading and editing document trees.
#include "codec/json.h"

#include "base/str.h"

static struct json *member_named(const struct json *object, const char *key, size_t length)
{
    if (!json_is(object, JSON_OBJECT))
        return NULL;
    JSON_FOREACH (member, object)
        if ((!length || *member->key == *key) && strncmp(member->key, key, length) == 0 &&
            member->key[length] == '\0')
            return member;
    return NULL;
}

struct json *json_member(const struct json *object, const char *key)
{
    return member_named(object, key, strlen(key));
}

struct json *json_get(const struct json *value, const char *path)
{
    while (value && *path) {
        size_t length = (size_t)(strchrnul(path, '.') - path);
        value = member_named(value, path, length);
        path += length + (path[length] == '.');
    }
    return (struct json *)value;
}

const char *json_get_string(const struct json *value, const char *path)
{
    return json_string(json_get(value, path));
}

int64_t json_get_int(const struct json *value, const char *path, int64_t fallback)
{
    value = json_get(value, path);
    if (!json_is(value, JSON_NUMBER))
        return fallback;
    char *end;
    errno = 0;
    int64_t number = strtoll(value->text, &end, 10);
    return *end || errno ? fallback : number;
}

bool json_get_bool(const struct json *value, const char *path)
{
    value = json_get(value, path);
    return json_is(value, JSON_BOOL) && value->text[0] == 't';
}

const char **json_get_strings(struct arena *arena, const struct json *value, const char *path)
{
    const struct json *array = json_get(value, path);
    if (!json_is(array, JSON_ARRAY))
        array = NULL;
    const char **vector = arena_alloc(arena, ((array ? array->length : 0) + 1) * sizeof *vector);
    size_t count = 0;
    JSON_FOREACH (element, array)
        if (element->type == JSON_STRING)
            vector[count++] = element->text;
    return vector;
}

bool json_equal(const struct json *a, const struct json *b)
{
    if (!a || !b)
        return a == b;
    if (a->type != b->type || a->length != b->length)
        return false;
    if (a->text)
        return memcmp(a->text, b->text, a->length) == 0;
    const struct json *parallel = json_first(b);
    JSON_FOREACH (child, a) {
        if (!json_equal(child, a->type == JSON_OBJECT ? json_member(b, child->key) : parallel))
            return false;
        // Check the other direction too. If `a` repeats a key, the lengths can match although `b`
        // has a key that `a` lacks.
        if (parallel && a->type == JSON_OBJECT && !json_member(a, parallel->key))
            return false;
        parallel = parallel ? parallel->next : NULL;
    }
    return true;
}

struct json *json_new(struct arena *arena, enum json_type type)
{
    struct json *value = ARENA_NEW(arena, struct json);
    value->type = type;
    return value;
}

struct json *json_new_string(struct arena *arena, const char *text, size_t length)
{
    struct json *value = json_new(arena, JSON_STRING);
    value->text = arena_strndup(arena, text, length);
    value->length = length;
    return value;
}

struct json *json_new_strings(struct arena *arena, const char *const *vector)
{
    struct json *array = json_new(arena, JSON_ARRAY);
    for (; vector && *vector; vector++)
        json_append(array, json_new_string(arena, *vector, strlen(*vector)));
    return array;
}

struct json *json_copy(struct arena *arena, const struct json *value)
{
    if (!value)
        return NULL;
    struct json *copy = value->text ? json_new_string(arena, value->text, value->length)
                                    : json_new(arena, value->type);
    copy->type = value->type;
    copy->line = value->line;
    JSON_FOREACH (child, value) {
        struct json *child_copy = json_copy(arena, child);
        child_copy->key = arena_strdup(arena, child->key);
        json_append(copy, child_copy);
    }
    return copy;
}

void json_append(struct json *container, struct json *child)
{
    *(container->last ? &container->last->next : &container->first) = child;
    container->last = child;
    container->length++;
}

void json_set(struct json *object, const char *key, struct json *child)
{
    // Parsed text can repeat a key. Remove every member of that name, or lookups would find a stale
    // duplicate.
    struct json **slot = &object->first, **place = NULL;
    object->last = NULL;
    while (*slot) {
        if (str_eq((*slot)->key, key)) {
            place = place ? place : slot;
            *slot = (*slot)->next;
            object->length--;
        } else {
            object->last = *slot;
            slot = &(*slot)->next;
        }
    }
    if (!child)
        return;
    place = place ? place : slot;
    child->key = key;
    child->next = *place;
    *place = child;
    object->length++;
    if (!child->next)
        object->last = child;
}
