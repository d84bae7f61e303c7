#include "apply/install/diff.h"

#include "base/str.h"

struct differ {
    struct arena *arena;
    struct json *lines;
    bool secret;
    struct buf path;
};

static void add_line(struct differ *differ, char sign, const struct json *value)
{
    const char *path = differ->path.data + 1;
    // Annotations are hidden as well, since kubectl keeps a copy of the data in one.
    bool hidden = differ->secret && (str_after(path, "data") || str_after(path, "stringData") ||
                                     str_after(path, "metadata.annotations"));
    const char *line = arena_printf(differ->arena, "%c %s: %s", sign, path,
                                    hidden ? "(hidden)" : json_text(differ->arena, value));
    json_append(differ->lines, json_build(differ->arena, "%s", line));
}

static void compare(struct differ *differ, const struct json *old, const struct json *new);

static void descend(struct differ *differ, const char *key, size_t index, const struct json *old,
                    const struct json *new)
{
    size_t length = differ->path.length;
    if (key)
        buf_printf(&differ->path, strchr(key, '.') ? "[%s]" : ".%s", key);
    else
        buf_printf(&differ->path, "[%zu]", index);
    compare(differ, old, new);
    differ->path.data[differ->path.length = length] = '\0';
}

static void compare_children(struct differ *differ, enum json_type type, const struct json *old,
                             const struct json *new)
{
    if (type == JSON_OBJECT) {
        JSON_FOREACH (member, old)
            descend(differ, member->key, 0, member, json_member(new, member->key));
        JSON_FOREACH (member, new)
            if (!json_member(old, member->key))
                descend(differ, member->key, 0, NULL, member);
        return;
    }
    const struct json *a = json_first(old), *b = json_first(new);
    for (size_t i = 0; a || b; i++, a = a ? a->next : NULL, b = b ? b->next : NULL)
        descend(differ, NULL, i, a, b);
}

static void compare(struct differ *differ, const struct json *old, const struct json *new)
{
    static const char *const ignored[] = {".apiVersion",
                                          ".kind",
                                          ".status",
                                          ".metadata.creationTimestamp",
                                          ".metadata.generation",
                                          ".metadata.managedFields",
                                          ".metadata.resourceVersion",
                                          ".metadata.uid",
                                          NULL};
    if (strv_contains(ignored, buf_text(&differ->path)) || json_equal(old, new))
        return;
    const struct json *either = old ? old : new;
    bool same_type = !old || !new || old->type == new->type;
    if (same_type && (json_first(old) || json_first(new))) {
        compare_children(differ, either->type, old, new);
        return;
    }
    if (old)
        add_line(differ, '-', old);
    if (new)
        add_line(differ, '+', new);
}

struct json *diff_objects(struct arena *arena, const struct json *old, const struct json *new)
{
    struct differ differ = {.arena = arena,
                            .lines = json_new(arena, JSON_ARRAY),
                            .secret = str_eq(json_get_string(new, "kind"), "Secret")};
    compare_children(&differ, JSON_OBJECT, old, new);
    buf_free(&differ.path);
    return differ.lines;
}
