#include "apply/render/template.h"

#include "base/str.h"

struct expansion {
    struct arena *arena;
    struct json *scope;
    struct err *err;
};

const struct json *template_lookup(struct arena *arena, const struct json *scope, const char *name)
{
    if (!scope || scope->type == JSON_NULL)
        return NULL;
    if (!*name)
        return scope;
    if (scope->type != JSON_ARRAY) {
        size_t length = strcspn(name, ".");
        const struct json *member = json_member(scope, arena_strndup(arena, name, length));
        return template_lookup(arena, member, name + length + (name[length] == '.'));
    }
    struct json *gathered = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (element, scope) {
        const struct json *found = template_lookup(arena, element, name);
        if (json_is(found, JSON_ARRAY)) {
            JSON_FOREACH (part, found)
                json_append(gathered, json_copy(arena, part));
        } else if (found) {
            json_append(gathered, json_copy(arena, found));
        }
    }
    return gathered;
}

bool template_holds(struct arena *arena, const struct json *scope, const struct json *condition)
{
    if (!json_is(condition, JSON_STRING)) {
        JSON_FOREACH (part, condition)
            if (!template_holds(arena, scope, part))
                return false;
        return json_is(condition, JSON_ARRAY) || json_get_bool(condition, "");
    }
    bool negated = condition->text[0] == '!';
    const char *name = condition->text + negated, *rest = name + strcspn(name, "!=");
    const struct json *value =
        template_lookup(arena, scope, arena_strndup(arena, name, (size_t)(rest - name)));
    if (*rest == '!')
        return !value || !str_eq(value->text, str_after(rest, "!="));
    if (*rest == '=')
        return value && str_eq(value->text, rest + 1);
    bool set = value && value->length && (value->type != JSON_BOOL || json_get_bool(value, ""));
    return set != negated;
}

static const struct json *variable(struct expansion *expansion, const struct json *where,
                                   const char *name, size_t length)
{
    struct arena *arena = expansion->arena;
    const char *whole = arena_strndup(arena, name, length);
    if (!json_member(expansion->scope, arena_strndup(arena, whole, strcspn(whole, "."))))
        err_format(expansion->err, -EINVAL, "%u: there is no value \"%s\"", where->line, whole);
    return template_lookup(arena, expansion->scope, whole);
}

static struct json *expand_string(struct expansion *expansion, const struct json *string)
{
    auto_buf struct buf out = {0};
    const char *rest = string->text, *start, *end;
    for (; (start = strstr(rest, "${")) && (end = strchr(start, '}')); rest = end + 1) {
        buf_add(&out, rest, (size_t)(start - rest));
        if (start > rest && start[-1] == '$') {
            buf_add(&out, start + 1, (size_t)(end - start));
            continue;
        }
        const struct json *value =
            variable(expansion, string, start + 2, (size_t)(end - start - 2));
        if (!value || (start == string->text && !end[1]))
            return json_copy(expansion->arena, value);
        buf_add_text(&out, value->text ? value->text : json_text(expansion->arena, value));
    }
    buf_add_text(&out, rest);
    return json_new_string(expansion->arena, out.data, out.length);
}

static struct json *expand(struct expansion *expansion, const struct json *value);

static void expand_into(struct expansion *expansion, struct json *array, const struct json *element)
{
    struct json *expanded = expand(expansion, element);
    if (expanded)
        json_append(array, expanded);
}

static struct json *expand_array(struct expansion *expansion, const struct json *source)
{
    struct json *array = json_new(expansion->arena, JSON_ARRAY);
    JSON_FOREACH (element, source) {
        const char *list = json_string(json_member(element, "$each"));
        if (!list) {
            expand_into(expansion, array, element);
            continue;
        }
        struct json *outer = json_member(expansion->scope, "item");
        const struct json *items = variable(expansion, element, list, strlen(list));
        JSON_FOREACH (item, items) {
            json_set(expansion->scope, "item", json_copy(expansion->arena, item));
            expand_into(expansion, array, element);
        }
        json_set(expansion->scope, "item", outer);
    }
    return array;
}

static struct json *expand_object(struct expansion *expansion, const struct json *source)
{
    struct arena *arena = expansion->arena;
    const struct json *condition = json_member(source, "$if");
    if (condition && !template_holds(arena, expansion->scope, condition))
        return expand(expansion, json_member(source, "$else"));
    if (json_member(source, "$then"))
        return expand(expansion, json_member(source, "$then"));
    const struct json *encoded = json_member(source, "$json");
    if (encoded)
        return json_build(arena, "%s", json_text(arena, expand(expansion, encoded)));
    struct json *object = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (member, source)
        if (!str_eq(member->key, "$if") && !str_eq(member->key, "$else") &&
            !str_eq(member->key, "$each"))
            json_set(object, member->key, expand(expansion, member));
    return object;
}

// NULL leaves the member or element out.
static struct json *expand(struct expansion *expansion, const struct json *value)
{
    if (!value)
        return NULL;
    struct json *result = value->type == JSON_STRING   ? expand_string(expansion, value)
                          : value->type == JSON_ARRAY  ? expand_array(expansion, value)
                          : value->type == JSON_OBJECT ? expand_object(expansion, value)
                                                       : json_copy(expansion->arena, value);
    // The server does not store an empty list, so it would look like a difference ever after.
    if (json_is(result, JSON_ARRAY) && value->first && value->type == JSON_ARRAY && !result->first)
        return NULL;
    if (result)
        result->line = value->line;
    return result;
}

int template_expand(struct arena *arena, const struct json *scope, const struct json *documents,
                    struct json **ret, struct err *err)
{
    struct expansion expansion = {arena, json_copy(arena, scope), err};
    err->code = 0;
    *ret = expand_array(&expansion, documents);
    return err->code;
}
