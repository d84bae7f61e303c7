#include "apply/kustomize/resource.h"

#include "apply/kustomize/schema.h"

struct json *resource_metadata(struct build *build, const struct resource *resource)
{
    return value_mapping(build, resource->json, "metadata");
}

void resource_changed(struct build *build, struct resource *resource)
{
    const struct json *metadata = resource_metadata(build, resource);
    const char *api_version = value_text_of(build, resource->json, "apiVersion");
    const char *slash = strchr(api_version, '/');
    size_t group_length = slash ? (size_t)(slash - api_version) : 0;
    build_count_steps(build, 100 + strlen(api_version));
    if (!resource->group || strlen(resource->group) != group_length ||
        !str_after(api_version, resource->group))
        resource->group = build_copy_text(build, api_version, group_length);
    resource->version = slash ? slash + 1 : api_version;
    struct identity *id = &resource->id;
    id->kind = value_text_of(build, resource->json, "kind");
    id->name = value_text_of(build, metadata, "name");
    id->namespace = value_text_of(build, metadata, "namespace");
    id->scope = schema_kind(api_version, id->kind).cluster_wide ? NO_NAMESPACE
                                                                : str_or(id->namespace, "default");
    if (!*id->kind || !*id->name)
        build_refuse(build, "%s is missing", *id->kind ? "metadata.name" : "kind");
    if (!value_member(build, value_member(build, metadata, "annotations"), HISTORY_ANNOTATION)) {
        id->earlier = NULL;
        resource->affixes[0] = resource->affixes[1] = NULL;
        resource->needs_hash = false;
    }
}

struct resource *resource_new(struct build *build, struct json *json, const char *file)
{
    struct resource *resource = build_alloc(build, sizeof *resource);
    resource->json = json;
    resource->file = file;
    resource_changed(build, resource);
    return resource;
}

static void add_document(struct build *build, struct list *resources, struct json *document,
                         bool alone)
{
    build->place.line = document->line & YAML_LINE_MASK ?: build->place.line;
    if (document->type == JSON_NULL || (document->type == JSON_OBJECT && !document->first))
        return;
    if (document->type != JSON_OBJECT)
        build_refuse(build, "expected an object with apiVersion, kind and metadata");
    const char *kind = value_text_of(build, document, "kind");
    struct json *items = value_member(build, document, "items");
    if (!str_ends_with(kind, "List") ||
        !(json_is(items, JSON_ARRAY) || json_is(items, JSON_NULL))) {
        list_append(resources, &resource_new(build, document, build->place.file)->link);
        return;
    }
    if (!alone || !words_contain("List ResourceList", kind))
        value_settle(build, items, SETTLE_AS_ITEM);
    size_t item_kind_length = strlen(kind) - strlen("List");
    JSON_FOREACH (item, items) {
        if (item_kind_length && item->type == JSON_OBJECT && !value_member(build, item, "kind")) {
            build_note(build, "refuse a list's item without a kind");
            value_set_text(build, item, "apiVersion", value_text_of(build, document, "apiVersion"));
            value_set_text(build, item, "kind", build_copy_text(build, kind, item_kind_length));
        }
        add_document(build, resources, item, false);
    }
}

struct list resources_parse(struct build *build, const char *file)
{
    struct list resources = {0};
    struct json *documents = build_parse(build, file, true);
    struct place outer = build->place;
    build->place.file = file;
    value_import(build, documents);
    JSON_FOREACH (document, documents)
        add_document(build, &resources, document, documents->length == 1);
    build->place = outer;
    return resources;
}

void resource_mark_history(struct build *build, struct resource *resource)
{
    struct json *annotations =
        value_mapping(build, resource_metadata(build, resource), "annotations");
    if (!value_member(build, annotations, HISTORY_ANNOTATION))
        value_set_text(build, annotations, HISTORY_ANNOTATION, "kept");
}

void resource_remember(struct build *build, struct resource *resource)
{
    struct identity *earlier = build_alloc(build, sizeof *earlier);
    *earlier = resource->id;
    earlier->namespace = earlier->scope;
    resource->id.earlier = earlier;
    resource_mark_history(build, resource);
}

const struct identity *resource_original(struct build *build, const struct resource *resource)
{
    const struct identity *id = &resource->id;
    for (; id->earlier; id = id->earlier)
        build_count_steps(build, 1);
    return id;
}

bool resource_is_cluster_wide(const struct resource *resource)
{
    return str_eq(resource->id.scope, NO_NAMESPACE);
}

bool gvk_selects(struct build *build, const struct gvk *selector, const struct gvk *gvk)
{
    build_count_steps(build, 1);
    return (!*selector->kind || build_same(build, selector->kind, gvk->kind)) &&
           (!*selector->group || build_same(build, selector->group, gvk->group)) &&
           (!*selector->version || build_same(build, selector->version, gvk->version));
}

bool resource_is(struct build *build, const struct resource *resource, const char *kind,
                 const struct gvk *selector)
{
    return gvk_selects(build, selector, &(struct gvk){resource->group, resource->version, kind});
}

struct gvk gvk_read(struct build *build, const struct json *entry)
{
    return (struct gvk){value_text_of(build, entry, "group"),
                        value_text_of(build, entry, "version"),
                        value_text_of(build, entry, "kind")};
}

void resource_spell_out(struct build *build, struct resource *resource, const char *field)
{
    struct json *metadata = resource_metadata(build, resource);
    struct json *spelled = value_new(build, JSON_OBJECT);
    JSON_FOREACH (member, value_mapping(build, metadata, field)) {
        if (!value_is_scalar(member))
            build_refuse(build, "metadata.%s.%s must be text; quote it", field, member->key);
        struct json *text = value_new_bytes(build, value_text(member), member->length);
        text->key = member->key;
        json_append(spelled, text);
    }
    value_put(build, metadata, field, spelled->first ? spelled : NULL);
}

void resource_set_name(struct build *build, struct resource *resource, const struct identity *id)
{
    struct json *metadata = resource_metadata(build, resource);
    value_set_text(build, metadata, "name", id->name);
    if (*id->namespace)
        value_set_text(build, metadata, "namespace", id->namespace);
    else
        value_put(build, metadata, "namespace", NULL);
    resource_changed(build, resource);
}

static bool has_been(struct build *build, const struct resource *resource,
                     const struct resource *wanted)
{
    for (const struct identity *id = &resource->id; id; id = id->earlier)
        if (build_same(build, id->name, wanted->id.name) &&
            build_same(build, id->kind, wanted->id.kind) &&
            build_same(build, id->scope, wanted->id.scope))
            return build_same(build, resource->group, wanted->group) &&
                   build_same(build, resource->version, wanted->version);
    return false;
}

struct resource *resources_find(struct build *build, const struct list *resources,
                                const struct resource *wanted)
{
    struct resource *found = NULL;
    build->subject = wanted;
    LIST_FOREACH (struct resource, resource, resources) {
        if (!has_been(build, resource, wanted))
            continue;
        if (found)
            build_refuse(build, "both %s and %s have had this name; give the present one",
                         found->id.name, resource->id.name);
        found = resource;
    }
    return found;
}

void resources_check_unique(struct build *build, struct list *resources)
{
    map_free(&build->index);
    build->index = (struct map){0};
    arena_free(&build->scratch);
    LIST_FOREACH (struct resource, resource, resources) {
        const struct identity *id = &resource->id;
        const char *key = arena_printf(&build->scratch, "%s/%s %s %s/%s", resource->group,
                                       resource->version, id->kind, id->scope, id->name);
        build_count_steps(build, 50 + strlen(key));
        const struct resource *first = map_get(&build->index, key);
        if (!first) {
            map_put(&build->index, key, resource);
            continue;
        }
        build->subject = resource;
        if (!value_equal(build, first->json, resource->json))
            build_refuse(build, "%s:%u and %s:%u both define it; keep one of the two", first->file,
                         first->json->line, resource->file, resource->json->line);
        build_note(build, "refuse that it is defined twice");
        list_remove(resources, &resource->link);
    }
    build->subject = NULL;
}
