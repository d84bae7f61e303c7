// The transformers that work by field specs: namespace, names, labels, annotations, replicas and
// images.
#include "apply/kustomize/pattern.h"
#include "apply/kustomize/steps.h"

static bool applies(struct build *build, const struct field_spec *spec, enum section section,
                    const struct resource *resource)
{
    build_count_steps(build, 1);
    return spec->section == section && resource_is(build, resource, resource->id.kind, &spec->gvk);
}

static void expect_scalar(struct build *build, const struct json *field)
{
    if (!value_is_scalar(field))
        build_refuse(build, "%s must be a single value", str_or(field->key, "an element"));
}

static void set_scalar(struct build *build, struct json *field, void *value)
{
    expect_scalar(build, field);
    value_assign(build, field, value);
}

static bool is_binding(const char *kind)
{
    return words_contain("RoleBinding ClusterRoleBinding", kind);
}

static void move_to_namespace(struct build *build, const struct field_specs *specs,
                              struct resource *resource, const char *namespace)
{
    build->subject = resource;
    resource_remember(build, resource);
    if (!resource_is_cluster_wide(resource))
        value_set_text(build, resource_metadata(build, resource), "namespace", namespace);
    if (is_binding(resource->id.kind))
        JSON_FOREACH (subject, value_member(build, resource->json, "subjects"))
            if (str_eq(value_text_of(build, subject, "name"), "default"))
                value_set_text(build, subject, "namespace", namespace);
    struct field_visitor visitor = {set_scalar, value_new_text(build, namespace), JSON_STRING};
    bool is_core = !*resource->group && str_eq(resource->version, "v1");
    for (size_t i = 0; i < specs->count; i++) {
        const struct field_spec *spec = specs->items[i];
        if (applies(build, spec, SECTION_NAMESPACE, resource) &&
            !str_eq(spec->path, "metadata/namespace") &&
            (is_core || !str_eq(spec->path, "metadata/name")) &&
            !(is_binding(spec->gvk.kind) && str_eq(spec->path, "subjects/namespace")))
            field_spec_visit(build, spec, resource, &visitor);
    }
    resource_changed(build, resource);
}

void transform_namespace(struct build *build, const struct json *namespace, struct gathered *all)
{
    if (!*value_text(namespace))
        return;
    build_enter(build, namespace);
    LIST_FOREACH (struct resource, resource, &all->resources)
        move_to_namespace(build, all->specs, resource, namespace->text);
    resources_check_unique(build, &all->resources);
}

static void add_affix(struct build *build, struct json *field, void *context)
{
    const char *const *affixes = context;
    const char *text = build_printf(build, "%s%s%s", affixes[0], value_text(field), affixes[1]);
    set_scalar(build, field, value_new_text(build, text));
}

void transform_names(struct build *build, const struct json *affix, enum section section,
                     struct gathered *all)
{
    const char *affixes[2] = {"", ""};
    size_t side = section == SECTION_SUFFIX;
    if (!*(affixes[side] = value_text(affix)))
        return;
    build_enter(build, affix);
    LIST_FOREACH (struct resource, resource, &all->resources) {
        const char *kind = resource_original(build, resource)->kind;
        if (words_contain("CustomResourceDefinition Namespace", kind) ||
            resource_is(build, resource, kind,
                        &(struct gvk){"apiregistration.k8s.io", "", "APIService"}))
            continue;
        for (size_t i = 0; i < all->specs->count; i++) {
            const struct field_spec *spec = all->specs->items[i];
            if (!applies(build, spec, section, resource) ||
                !resource_is(build, resource, kind, &spec->gvk))
                continue;
            if (str_eq(spec->path, "metadata/name")) {
                struct affix *latest = build_alloc(build, sizeof *latest);
                *latest = (struct affix){affix->text, resource->affixes[side]};
                resource->affixes[side] = latest;
                resource_remember(build, resource);
            }
            field_spec_visit(build, spec, resource,
                             &(struct field_visitor){add_affix, affixes, JSON_STRING});
            resource_changed(build, resource);
        }
    }
}

struct pair {
    const struct json *given;
    struct json *twin; // the first that was added to this object
};

static void set_pair(struct build *build, struct json *mapping, void *context)
{
    struct pair *pair = context;
    if (mapping->type == JSON_NULL)
        return;
    if (mapping->type != JSON_OBJECT)
        build_refuse(build, "%s must be a mapping", str_or(mapping->key, "an element"));
    size_t before = mapping->length;
    value_set_text(build, mapping, pair->given->key, value_text(pair->given));
    if (mapping->length == before)
        return;
    struct json *added = mapping->last;
    if (!pair->twin) {
        pair->twin = added;
        return;
    }
    added->last = pair->twin->last ? pair->twin->last : pair->twin;
    pair->twin->last = added;
}

static void visit_section(struct build *build, const struct field_specs *specs,
                          enum section section, struct resource *resource,
                          const struct field_visitor *visitor)
{
    for (size_t i = 0; i < specs->count; i++)
        if (applies(build, specs->items[i], section, resource))
            field_spec_visit(build, specs->items[i], resource, visitor);
}

void transform_pairs(struct build *build, const struct json *pairs, enum section section,
                     const struct gathered *all)
{
    JSON_FOREACH (given, pairs) {
        build_enter(build, given);
        value_check_key(build, given->key);
        LIST_FOREACH (struct resource, resource, &all->resources)
            visit_section(
                build, all->specs, section, resource,
                &(struct field_visitor){set_pair, &(struct pair){given, NULL}, JSON_OBJECT});
    }
}

void transform_replicas(struct build *build, const struct json *entry, struct gathered *all)
{
    build_enter(build, entry);
    const char *name = value_text_of(build, entry, "name");
    struct json *count = value_new_text(build, value_text_of(build, entry, "count"));
    if (!count->length) // kustomize takes 0, which can delete a StatefulSet's claims
        build_refuse(build, "replicas: %s needs a count; write count: 0 to stop it", name);
    count->type = JSON_NUMBER;
    bool found = false;
    LIST_FOREACH (struct resource, resource, &all->resources)
        for (const struct identity *id = &resource->id; id; id = id->earlier) {
            if (!build_same(build, id->name, name))
                continue;
            for (size_t i = 0; i < all->specs->count; i++) {
                const struct field_spec *spec = all->specs->items[i];
                if (!resource_is(build, resource, id->kind, &spec->gvk) ||
                    spec->section != SECTION_REPLICAS)
                    continue;
                found = true;
                if (applies(build, spec, SECTION_REPLICAS, resource))
                    field_spec_visit(build, spec, resource,
                                     &(struct field_visitor){set_scalar, count, JSON_STRING});
            }
        }
    if (!found)
        build_refuse(build, "replicas: no workload is named %s", name);
}

struct image_rule {
    const char *pattern, *name, *tag, *digest, *tag_suffix;
    size_t literal; // how much of the pattern, after its ^, any match starts with
};

static void set_image(struct build *build, struct json *field, void *context)
{
    const struct image_rule *rule = context;
    expect_scalar(build, field);
    build_count_steps(build, 1 + rule->literal / 8);
    if (strncmp(value_text(field), rule->pattern + 1, rule->literal) != 0 ||
        !pattern_finds(build, rule->pattern, value_text(field)))
        return;
    // A colon before the first slash belongs to the registry.
    char *name = build_printf(build, "%s", value_text(field));
    char *rest = strchr(name, '/') ?: name, *at = strchr(rest, '@');
    if (at)
        *at = '\0';
    char *colon = strchr(rest, ':');
    if (colon)
        *colon = '\0';
    const char *tag = colon ? colon + 1 : "", *digest = at ? at + 1 : "";
    if (*rule->tag || *rule->digest) {
        tag = rule->tag;
        digest = rule->digest;
    } else if (*rule->tag_suffix) {
        tag = build_printf(build, "%s%s", tag, rule->tag_suffix);
        digest = "";
    }
    const char *image = build_printf(build, "%s%s%s%s%s", str_or(rule->name, name), *tag ? ":" : "",
                                     tag, *digest ? "@" : "", digest);
    value_assign(build, field, value_new_text(build, image));
}

static void set_container_images(struct build *build, struct json *value, struct image_rule *rule)
{
    build_count_steps(build, 2);
    bool holds_containers = value->type == JSON_ARRAY && (str_eq(value->key, "containers") ||
                                                          str_eq(value->key, "initContainers"));
    JSON_FOREACH (child, value) {
        set_container_images(build, child, rule);
        if (!holds_containers || child->type == JSON_NULL)
            continue;
        struct json *image = value_member(build, child, "image");
        if (value_is_scalar(image))
            set_image(build, image, rule);
        else if (image || child->type != JSON_OBJECT)
            build_note(build, "refuse `images` beside a container whose image is not text");
    }
}

void transform_images(struct build *build, const struct json *entry, struct gathered *all)
{
    build_enter(build, entry);
    const char *name = value_text_of(build, entry, "name");
    if (!*name)
        build_refuse(build, "each of the images needs a name");
    struct image_rule rule = {
        build_printf(build, "^%s(:[-a-zA-Z0-9_.{}]*)?(@sha256:[-a-zA-Z0-9_.{}]*)?$", name),
        value_text_of(build, entry, "newName"),
        value_text_of(build, entry, "newTag"),
        value_text_of(build, entry, "digest"),
        value_text_of(build, entry, "tagSuffix"),
        strpbrk(name, "|*?{") ? 0 : strcspn(name, "\\.+()[^$")};
    LIST_FOREACH (struct resource, resource, &all->resources) {
        if (str_eq(resource->id.kind, "CustomResourceDefinition"))
            continue;
        // Kustomize goes over a pod's containers both ways, so a tagSuffix is added twice.
        build->subject = resource;
        set_container_images(build, resource->json, &rule);
        visit_section(build, all->specs, SECTION_IMAGES, resource,
                      &(struct field_visitor){set_image, &rule, JSON_NULL});
    }
}
