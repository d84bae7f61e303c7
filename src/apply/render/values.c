#include "apply/render/values.h"

#include "apply/render/template.h"
#include "base/str.h"
#include "codec/yaml_scalar.h"

// A shape is "text", "count", "boolean", a list of one shape, or a mapping of shapes.
static int check_shape(const struct json *shape, const struct json *value, unsigned *line,
                       struct err *err)
{
    *line = value->line;
    if (!shape || str_eq(shape->text, "text"))
        return str_empty(json_string(value))
                   ? err_set(err, -EINVAL, "expected text; quote a number or a word such as no")
                   : 0;
    if (str_eq(shape->text, "count"))
        return json_get_int(value, "", -1) < 0 ? err_set(err, -EINVAL, "expected a whole number")
                                               : 0;
    if (str_eq(shape->text, "boolean"))
        return value->type != JSON_BOOL ? err_set(err, -EINVAL, "expected true or false") : 0;
    if (value->type != shape->type)
        return err_set(err, -EINVAL, "expected a %s",
                       shape->type == JSON_ARRAY ? "list" : "mapping");
    bool is_list = shape->type == JSON_ARRAY;
    JSON_FOREACH (member, shape)
        if (!is_list && member->text && !json_member(value, member->key))
            return err_set(err, -EINVAL, "%s is missing", member->key);
    JSON_FOREACH (child, value) {
        *line = child->line;
        if ((!is_list && catalog_check_name(shape, "key", child->key, err) < 0) ||
            check_shape(is_list ? shape->first : json_member(shape, child->key), child, line, err) <
                0)
            return err_code(err);
    }
    return 0;
}

// The command line has only text, so the declaration decides its type.
static const struct json *typed(struct arena *arena, const struct json *declared,
                                const struct json *value)
{
    const char *type = json_get_string(declared, "type");
    const struct json *resolved = json_string(value) && type && !str_eq(type, "text")
                                      ? yaml_scalar_resolve(arena, value->text)
                                      : NULL;
    return resolved ? resolved : value;
}

static int check_value(const struct json *bundle, const struct json *value, unsigned *line,
                       struct err *err)
{
    auto_arena struct arena arena = {0};
    const struct json *declarations = json_member(bundle, "values");
    if (catalog_check_name(declarations, "value", value->key, err) < 0)
        return err_code(err);
    const struct json *declared = json_member(declarations, value->key);
    if (json_get_bool(declared, "derived"))
        return err_set(err, -EINVAL, "it follows from other settings, and cannot be set");
    if (value->type == JSON_NULL)
        return 0;
    if (check_shape(json_member(declared, "type"), typed(&arena, declared, value), line, err) < 0)
        return err_code(err);
    struct json *choices = json_new(&arena, JSON_OBJECT);
    JSON_FOREACH (choice, json_member(declared, "oneOf"))
        json_set(choices, choice->text, json_new(&arena, JSON_NULL));
    return choices->first ? catalog_check_name(choices, "choice", value->text, err) : 0;
}

static int fail_at(const struct json *source, unsigned line, const char *bundle, const char *key,
                   struct err *err)
{
    if (!*source->key)
        return err_wrap(err, "--set %s.%s", bundle, key);
    return err_wrap(err, "%s:%u: values.%s%s%s", source->key, line, bundle, *key ? "." : "", key);
}

int values_check(const struct catalog *catalog, const struct config_bundles *settings,
                 struct err *err)
{
    JSON_FOREACH (source, settings->values)
        JSON_FOREACH (given, source) {
            if (catalog_check_name(catalog->bundles, "bundle", given->key, err) < 0)
                return fail_at(source, given->line, given->key, "", err);
            JSON_FOREACH (value, given) {
                unsigned line = 0;
                if (check_value(json_member(catalog->bundles, given->key), value, &line, err) < 0)
                    return fail_at(source, line ? line : value->line, given->key, value->key, err);
            }
        }
    return 0;
}

static const struct json *choose(struct arena *arena, const struct json *bundle,
                                 const struct json *declared, const struct config_bundles *settings,
                                 const struct json *scope)
{
    const struct json *value = NULL;
    JSON_FOREACH (source, settings->values) {
        const struct json *given = json_member(json_member(source, bundle->key), declared->key);
        if (given)
            value = given->type == JSON_NULL ? NULL : typed(arena, declared, given);
    }
    JSON_FOREACH (name, json_member(declared, "from"))
        if (!value && template_holds(arena, scope, name))
            value = template_lookup(arena, scope, name->text);
    return value ? value : json_member(declared, "default");
}

int values_resolve(struct arena *arena, const struct json *bundle,
                   const struct config_bundles *settings, struct json *scope, struct err *err)
{
    const struct json *declarations = json_member(bundle, "values");
    JSON_FOREACH (declared, declarations) {
        const struct json *value = choose(arena, bundle, declared, settings, scope);
        json_set(scope, declared->key,
                 value ? json_copy(arena, value) : json_new(arena, JSON_NULL));
    }
    JSON_FOREACH (declared, declarations)
        if (template_holds(arena, scope, json_member(declared, "required")) &&
            !template_lookup(arena, scope, declared->key))
            return err_set(err, -EINVAL,
                           "the value %s is needed (%s); set values.%s.%s in the configuration, or "
                           "give --set %s.%s=VALUE",
                           declared->key, str_or(json_get_string(declared, "about"), ""),
                           bundle->key, declared->key, bundle->key, declared->key);
    return 0;
}
