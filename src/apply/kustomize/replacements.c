// `replacements`: copies a field of one object into fields of others.
#include "apply/kustomize/pattern.h"
#include "apply/kustomize/selector.h"
#include "apply/kustomize/shape.h"
#include "apply/kustomize/steps.h"

struct replacement {
    struct build *build;
    const struct json *value, *options;
    const char *path;
    const char *const *parts;
    bool create;
};

// Splits at dots, except within [...]. Brackets that hold no "=" only protect a key's dots.
static const char **split_path(struct build *build, const char *path)
{
    const char **parts = build_split(build, path, '.'), **out = parts;
    for (const char **in = parts; *in; in++) {
        const char *part = *in;
        bool open = *part == '[' && !str_ends_with(part, "]");
        while (open && in[1] && !str_ends_with(part, "]"))
            part = build_printf(build, "%s.%s", part, *++in);
        if (open && !strchr(part, '='))
            part = build_copy_text(build, part + 1, strlen(part + 1) - str_ends_with(part, "]"));
        *out++ = part;
    }
    *out = NULL;
    return parts;
}

static long index_in(const char *part)
{
    return *part && !part[strspn(part, "0123456789")] ? strtol(part, NULL, 10) : -1;
}

static bool is_filter(const char *part)
{
    return *part == '[' && str_ends_with(part, "]");
}

// [FIELD=VALUE] picks elements by a field, and [=VALUE] picks scalars. Returns the value.
static const char *read_filter(struct build *build, const char *part, const char **field)
{
    const char *equals = strchr(part, '=');
    if (!equals)
        build_refuse(build, "%s in a field path must look like [name=value]", part);
    *field = build_copy_text(build, part + 1, (size_t)(equals - part - 1));
    return build_copy_text(build, equals + 1, strlen(equals) - 2);
}

static struct json *element_at(struct build *build, const struct json *list, long index)
{
    struct json *element = list->first;
    build_count_steps(build, list->length);
    while (element && index--)
        element = element->next;
    return element;
}

static const struct json *look_up(struct build *build, const struct json *value, const char *part)
{
    if (!json_is(value, JSON_ARRAY))
        return index_in(part) < 0 ? value_member(build, value, part) : NULL;
    if (!is_filter(part))
        return element_at(build, value,
                          str_eq(part, "-") ? (long)value->length - 1 : index_in(part));
    const char *field, *wanted = read_filter(build, part, &field);
    JSON_FOREACH (element, value) {
        const struct json *compared = *field ? value_member(build, element, field) : element;
        if (build_same(build, value_text(compared), wanted) && compared)
            return element;
    }
    return NULL;
}

// Unlike a target, a source is named without regular expressions.
static bool is_source(struct build *build, const struct json *source,
                      const struct resource *resource)
{
    const char *name = value_text_of(build, source, "name");
    const char *namespace = value_text_of(build, source, "namespace");
    struct gvk gvk = gvk_read(build, source);
    for (const struct identity *id = &resource->id; id; id = id->earlier)
        if (resource_is(build, resource, id->kind, &gvk) &&
            (!*name || build_same(build, name, id->name)) &&
            (!*namespace || build_same(build, namespace, str_or(id->namespace, "default"))))
            return true;
    return false;
}

// The start of the piece with this number, or NULL; and its end.
static const char *find_piece(struct build *build, const char *text, const char *delimiter,
                              int64_t index, const char **end)
{
    size_t length = strlen(delimiter);
    build_count_steps(build, strlen(text) + length);
    for (; index >= 0; text = *end + length) {
        *end = strstr(text, delimiter) ?: text + strlen(text);
        if (!index--)
            return text;
        if (!**end)
            break;
    }
    return NULL;
}

static const struct json *read_source(struct build *build, const struct json *source,
                                      const struct list *resources)
{
    const struct json *value = NULL;
    LIST_FOREACH (struct resource, resource, resources) {
        if (!is_source(build, source, resource))
            continue;
        if (value)
            build_refuse(build, "%s %s is the replacement's source too; narrow it",
                         resource->id.kind, resource->id.name);
        build->subject = resource;
        value = resource->json;
    }
    if (!value)
        build_refuse(build, "the replacement's source matches no object");
    const char *path = str_or(value_text_of(build, source, "fieldPath"), "metadata.name");
    for (const char **part = split_path(build, path); *part; part++)
        value = **part ? look_up(build, value, *part) : value;
    if (value_is_absent(value) || (!value_is_scalar(value) && !value->first))
        build_refuse(build, "the replacement's source has no %s", path);
    const char *delimiter = json_get_string(source, "options.delimiter"), *end;
    if (str_empty(delimiter))
        return value;
    const char *piece = find_piece(build, value_text(value), delimiter,
                                   json_get_int(source, "options.index", 0), &end);
    if (!piece || !value_is_scalar(value))
        build_refuse(build, "%s has no piece at options.index", path);
    return value_new_text(build, build_copy_text(build, piece, (size_t)(end - piece)));
}

// An index before the first piece or after the last adds a piece there.
static const char *splice(const struct replacement *replacement, const char *old,
                          const char *delimiter)
{
    struct build *build = replacement->build;
    int64_t index = json_get_int(replacement->options, "index", 0);
    const char *text = value_text(replacement->value), *end;
    const char *piece = find_piece(build, old, delimiter, index, &end);
    return piece ? build_printf(build, "%.*s%s%s", (int)(piece - old), old, text, end)
                 : build_printf(build, "%s%s%s", index < 0 ? text : old, delimiter,
                                index < 0 ? old : text);
}

static struct json *new_untyped(struct build *build, const char *text)
{
    struct json *value = value_new_text(build, text);
    value->type = value_plain_type(build, text);
    value->line = VALUE_UNTYPED;
    return value;
}

// A scalar takes only the text, and keeps its own type.
static void set_field(const struct replacement *replacement, struct json *field, size_t depth)
{
    struct build *build = replacement->build;
    const char *delimiter = value_text_of(build, replacement->options, "delimiter");
    if (*delimiter && (!value_is_scalar(field) || !value_is_scalar(replacement->value)))
        build_refuse(build, "options.delimiter needs text at %s", replacement->path);
    if (!value_is_scalar(field)) {
        struct json *copy = value_copy(build, replacement->value, depth);
        value_assign(build, field, copy);
        field->line = copy->line;
        return;
    }
    const char *text = value_text(replacement->value);
    if (value_is_scalar(replacement->value) && strlen(text) != replacement->value->length)
        build_refuse(build, "the replacement's source holds a NUL");
    struct json *value =
        new_untyped(build, *delimiter ? splice(replacement, value_text(field), delimiter) : text);
    if (!(field->line & VALUE_UNTYPED)) {
        if (field->type != JSON_STRING &&
            (field->type != value->type ||
             (strchr(value->text, '.') && !strchr(value_text(field), '.'))))
            build_refuse(build, "%s is not text, and the replacement is not of its type; quote it",
                         replacement->path);
        value->type = field->type;
        value->line = 0;
    }
    value_assign(build, field, value);
}

// What `create` makes for a part of the path, judged by the part after it.
static struct json *new_field(const struct replacement *replacement, const char *next)
{
    struct build *build = replacement->build;
    if (next)
        return value_new(build, is_filter(next) || index_in(next) >= 0 ? JSON_ARRAY : JSON_OBJECT);
    return value_is_scalar(replacement->value) ? new_untyped(build, "")
                                               : value_new(build, replacement->value->type);
}

static size_t replace(const struct replacement *replacement, struct json *value, size_t depth);

// The filter's value is a regular expression here, and need only match a part.
static size_t replace_in_matches(const struct replacement *replacement, struct json *list,
                                 size_t depth)
{
    struct build *build = replacement->build;
    const char *field, *pattern = read_filter(build, replacement->parts[depth], &field);
    size_t count = 0;
    JSON_FOREACH (element, list) {
        const struct json *compared = *field ? value_member(build, element, field) : element;
        build_count_steps(build, 1);
        if (!value_is_scalar(compared))
            continue;
        const char *text = value_text(compared);
        if (compared->line & VALUE_QUOTED && strpbrk(pattern, "^$")) // it sees the quotes
            text = build_printf(build, "\"%s\"", text);
        if (pattern_finds(build, pattern, text))
            count += replace(replacement, element, depth + 1);
    }
    if (count || !replacement->create)
        return count;
    if (!pattern_finds(build, pattern, pattern))
        build_refuse(build, "cannot create an element for the pattern in %s", replacement->path);
    struct json *element = new_untyped(build, pattern);
    if (*field) {
        struct json *name = element;
        value_put(build, element = value_new(build, JSON_OBJECT), field, name);
    }
    json_append(list, element);
    return replace(replacement, element, depth + 1);
}

// Returns how many fields were set.
static size_t replace(const struct replacement *replacement, struct json *value, size_t depth)
{
    struct build *build = replacement->build;
    const char *part = replacement->parts[depth];
    if (!part)
        return set_field(replacement, value, depth), 1;
    build_count_steps(build, 4 + strlen(part));
    if (value_is_scalar(value))
        build_refuse(build,
                     "%s leads into a single value; replacing within JSON or YAML text is "
                     "not supported",
                     replacement->path);
    long index = index_in(part);
    bool every = str_eq(part, "*");
    if (!*part || (index >= 0 || every || is_filter(part)) != (value->type == JSON_ARRAY))
        build_refuse(build, "%s confuses a list and a mapping at \"%s\"", replacement->path, part);
    if (is_filter(part))
        return replace_in_matches(replacement, value, depth);
    size_t count = 0;
    if (every) {
        JSON_FOREACH (element, value)
            count += replace(replacement, element, depth + 1);
        return count;
    }
    struct json *next =
        index < 0 ? value_member(build, value, part) : element_at(build, value, index);
    if (!next && replacement->create && (index < 0 || (size_t)index == value->length)) {
        next = new_field(replacement, replacement->parts[depth + 1]);
        if (index < 0)
            value_put(build, value, part, next);
        else
            json_append(value, next);
    }
    if (!next && index >= 0)
        build_refuse(build, "%s: the list has no element %ld", replacement->path, index);
    return next ? replace(replacement, next, depth + 1) : 0;
}

static bool is_rejected(struct build *build, const struct json *selector,
                        const struct resource *resource)
{
    bool by_metadata = false, by_identity = false;
    build_count_steps(build, 10);
    JSON_FOREACH (field, selector)
        if (*value_text(field))
            *(str_ends_with(field->key, "Selector") ? &by_metadata : &by_identity) = true;
    return (by_metadata && selector_takes_metadata(build, selector, resource)) ||
           (by_identity && selector_takes_any_identity(build, selector, resource));
}

static void replace_in_target(struct build *build, const struct json *target,
                              const struct json *value, struct resource *resource)
{
    static const struct json name_path = {.type = JSON_STRING, .text = "metadata.name"};
    const struct json *select = json_member(target, "select");
    if (!selector_takes_any_identity(build, select, resource) ||
        !selector_takes_metadata(build, select, resource))
        return;
    JSON_FOREACH (selector, json_member(target, "reject"))
        if (is_rejected(build, selector, resource))
            return;
    build->subject = resource;
    const struct json *options = json_member(target, "options");
    for (const struct json *path = json_first(json_member(target, "fieldPaths")) ?: &name_path;
         path; path = path->next) {
        struct replacement replacement = {build,
                                          value,
                                          options,
                                          path->text,
                                          split_path(build, path->text),
                                          json_get_bool(options, "create")};
        if (!replace(&replacement, resource->json, 0))
            build_refuse(build, "it has no %s; correct the path, or set options.create",
                         path->text);
    }
    resource_changed(build, resource);
}

static void apply(struct build *build, const struct json *entry, struct list *resources)
{
    build_enter(build, entry);
    const struct json *source = json_member(entry, "source");
    const struct json *value = json_member(entry, "sourceValue");
    const struct json *targets = json_member(entry, "targets");
    if (value_is_absent(source) == value_is_absent(value) || !json_first(targets))
        build_refuse(build, "a replacement needs targets, and either source or sourceValue");
    value = value_is_absent(value) ? read_source(build, source, resources)
                                   : new_untyped(build, value->text);
    JSON_FOREACH (target, targets) {
        build_enter(build, target);
        if (value_is_absent(json_member(target, "select")))
            build_refuse(build, "a replacement's target needs `select`");
        LIST_FOREACH (struct resource, resource, resources)
            replace_in_target(build, target, value, resource);
    }
}

void replacements_apply(struct build *build, const struct json *entries, struct list *resources)
{
    JSON_FOREACH (entry, entries) {
        const char *path = value_text_of(build, entry, "path");
        if (!*path) {
            apply(build, entry, resources);
            continue;
        }
        build_enter(build, entry);
        if (!value_is_absent(json_member(entry, "source")) ||
            json_first(json_member(entry, "targets")))
            build_refuse(build, "a replacement with `path` may have no source or targets");
        struct place outer = build->place;
        const char *file = build_read_within(build, path, false);
        struct json *document = build_parse_one(build, file);
        if (!document)
            build_refuse(build, "%s is empty", file);
        build->place.file = file;
        for (struct json *one = document->type == JSON_ARRAY ? document->first : document; one;
             one = one->next) {
            build_enter(build, one);
            shape_check(build, one, SHAPE_REPLACEMENT);
            apply(build, one, resources);
        }
        build->place = outer;
    }
}
