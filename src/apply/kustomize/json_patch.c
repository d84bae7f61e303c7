#include "apply/kustomize/json_patch.h"

struct location {
    const char *pointer;
    struct json *container;
    const char *key;
    size_t depth;
};

static _Noreturn void refuse_missing(struct build *build, const struct location *location)
{
    build_refuse(build, "the JSON patch's path %.300s does not exist in it", location->pointer);
}

// The link that leads to the element, or with `adding` to the place before it.
static struct json **element_link(struct build *build, const struct location *location, bool adding)
{
    long count = (long)location->container->length + adding;
    char *end;
    long index = strtol(location->key, &end, 10);
    if (adding && str_eq(location->key, "-"))
        index = -1;
    else if (*end || *location->key <= ' ')
        index = count;
    if (index >= count || index < -count)
        refuse_missing(build, location);
    struct json **link = &location->container->first;
    build_count_steps(build, (size_t)count);
    for (index += index < 0 ? count : 0; index && *link; index--)
        link = &(*link)->next;
    return link;
}

static struct json *get(struct build *build, const struct location *location)
{
    return location->container->type == JSON_ARRAY
               ? *element_link(build, location, false)
               : value_member(build, location->container, location->key);
}

static struct location locate(struct build *build, struct json *object,
                              const struct json *operation, const char *field)
{
    struct location location = {value_text_of(build, operation, field), object, NULL, 0};
    const char *at = strchr(location.pointer, '/'); // kustomize ignores what precedes it
    if (!at)
        build_refuse(build, "a JSON patch's `%s` must name a field, like /spec/replicas", field);
    char *out = build_alloc(build, strlen(location.pointer));
    for (;; out++) {
        location.key = out;
        location.depth++;
        for (at++; *at && *at != '/'; at++)
            *out++ = *at == '~' && (at[1] == '0' || at[1] == '1') ? "~/"[*++at - '0'] : *at;
        if (!*at)
            return location;
        location.container = get(build, &location);
        if (!location.container || value_is_scalar(location.container))
            refuse_missing(build, &location);
    }
}

// Replaces, with `adding` inserts, and with a NULL value removes.
static void set(struct build *build, const struct location *location, const struct json *value,
                bool adding)
{
    struct json *container = location->container;
    struct json *copy = value ? value_copy(build, value, location->depth) : NULL;
    if (container->type == JSON_OBJECT) {
        value_put(build, container, location->key, copy);
        return;
    }
    struct json **link = element_link(build, location, adding);
    if (!adding && *link) {
        *link = (*link)->next;
        container->length--;
    }
    if (copy) {
        copy->key = NULL;
        copy->next = *link;
        *link = copy;
        container->length++;
    }
    container->last = NULL;
    JSON_FOREACH (element, container)
        container->last = element;
}

static void apply(struct build *build, struct json *object, const struct json *operation)
{
    static const struct json null = {.type = JSON_NULL, .text = "null", .length = 4};
    const char *name = value_text_of(build, operation, "op");
    if (!words_contain("add remove replace move copy test", name))
        build_refuse(build, "a JSON patch's `op` must be add, remove, replace, move, copy or test");
    const struct json *value = value_member(build, operation, "value");
    bool moving = str_eq(name, "move"), removing = str_eq(name, "remove");
    if (moving || removing || str_eq(name, "copy")) {
        struct location source = locate(build, object, operation, removing ? "path" : "from");
        value = get(build, &source);
        if (!value && (moving || removing))
            refuse_missing(build, &source);
        if (moving || removing)
            set(build, &source, NULL, false);
        if (removing)
            return;
    }
    struct location target = locate(build, object, operation, "path");
    if (!value && words_contain("add replace", name))
        build_remark(build, "a JSON patch's operation has no `value`, so it sets null");
    value = value ? value : &null;
    if (!str_eq(name, "test"))
        set(build, &target, value, !str_eq(name, "replace"));
    else if (!value_equal(build, value, get(build, &target) ?: &null))
        build_refuse(build, "the JSON patch's test of %.300s fails", target.pointer);
}

void json_patch(struct build *build, struct json *object, const struct json *operations)
{
    JSON_FOREACH (operation, operations)
        apply(build, object, operation);
}
