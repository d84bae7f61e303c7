// Makes each field that names another object follow that object's new name and namespace.
#include "apply/kustomize/steps.h"

// The objects that once had one name. The build's index leads from the name to the first.
struct namesake {
    const struct resource *resource;
    struct namesake *next;
    bool possible;
};

struct reference {
    const struct list *resources;
    const struct resource *referrer;
    const struct field_spec *spec;
    const struct json *subjects; // of a RoleBinding, before any of them changed
};

static void index_earlier_names(struct build *build, const struct list *resources)
{
    map_free(&build->index);
    build->index = (struct map){0};
    LIST_FOREACH (struct resource, resource, resources)
        for (const struct identity *id = resource->id.earlier; id; id = id->earlier) {
            build_count_steps(build, 10 + strlen(id->name));
            struct namesake *next = map_get(&build->index, id->name);
            if (next && next->resource == resource)
                continue;
            struct namesake *namesake = build_alloc(build, sizeof *namesake);
            *namesake = (struct namesake){resource, next, false};
            map_put(&build->index, id->name, namesake);
        }
}

static bool is_in_reach(struct build *build, const struct reference *reference,
                        const struct resource *other)
{
    if (build_same(build, reference->referrer->id.scope, other->id.scope) ||
        resource_is_cluster_wide(reference->referrer) || resource_is_cluster_wide(other))
        return true;
    JSON_FOREACH (subject, reference->subjects) {
        const struct json *namespace = value_member(build, subject, "namespace");
        build_count_steps(build, 1);
        if (namespace && build_same(build, value_text(namespace), other->id.namespace) &&
            str_eq(value_text_of(build, subject, "kind"), "ServiceAccount"))
            return true;
    }
    return false;
}

static bool was(struct build *build, const struct resource *resource, const struct gvk *selector)
{
    for (const struct identity *id = resource->id.earlier; id; id = id->earlier)
        if (resource_is(build, resource, id->kind, selector))
            return true;
    return false;
}

// A namespace in a reference means the objects that began there; only if none did, those there now.
static bool is_in_namespace(struct build *build, const struct reference *reference,
                            const struct resource *other, const char *namespace)
{
    if (build_same(build, resource_original(build, other)->scope, namespace))
        return true;
    if (!build_same(build, other->id.scope, namespace))
        return false;
    LIST_FOREACH (struct resource, resource, reference->resources)
        if (build_same(build, resource_original(build, resource)->scope, namespace) &&
            is_in_reach(build, reference, resource))
            return false;
    return true;
}

static bool may_mean(struct build *build, const struct reference *reference,
                     const struct resource *other, const struct json *namespace)
{
    const struct resource *referrer = reference->referrer;
    if (!was(build, other, &reference->spec->referent) || !is_in_reach(build, reference, other) ||
        (namespace && !is_in_namespace(build, reference, other, value_text(namespace))))
        return false;
    const struct json *role = str_ends_with(reference->spec->path, "roleRef/name")
                                  ? value_member(build, referrer->json, "roleRef")
                                  : NULL;
    const struct json *group = value_member(build, role, "apiGroup");
    const struct json *kind = value_member(build, role, "kind");
    if (group && kind && !was(build, other, &(struct gvk){value_text(group), "", value_text(kind)}))
        return false;
    return resource_is_cluster_wide(referrer) || resource_is_cluster_wide(other) ||
           str_eq(other->id.kind, "ServiceAccount") ||
           build_same(build, referrer->id.scope, other->id.scope);
}

// Whether the outermost prefixes and suffixes agree, as far as both objects have them.
static bool affixes_agree(struct build *build, const struct resource *one,
                          const struct resource *other, bool or_absent)
{
    for (size_t side = 0; side < 2; side++) {
        const struct affix *a = one->affixes[side], *b = other->affixes[side];
        if (!a != !b && !or_absent)
            return false;
        for (; a && b; a = a->earlier, b = b->earlier)
            if (!build_same(build, a->text, b->text))
                return false;
    }
    return true;
}

static const struct resource *choose(struct build *build, const struct reference *reference,
                                     const struct json *name, const struct json *mapping)
{
    build_count_steps(build, 10 + name->length);
    struct namesake *all = map_get(&build->index, value_text(name));
    const struct json *namespace = value_member(build, mapping, "namespace");
    size_t count = 2;
    for (int sieve = 0; sieve < 3 && count > 1; sieve++) {
        count = 0;
        for (struct namesake *one = all; one; one = one->next) {
            build_count_steps(build, 1);
            one->possible =
                !sieve ? may_mean(build, reference, one->resource, namespace)
                       : one->possible &&
                             affixes_agree(build, one->resource, reference->referrer, sieve == 1);
            count += one->possible;
        }
    }
    const struct resource *chosen = NULL;
    for (const struct namesake *one = all; one; one = one->next) {
        if (!one->possible)
            continue;
        const struct identity *id = &one->resource->id;
        if (chosen && (!build_same(build, chosen->id.name, id->name) ||
                       (mapping && !build_same(build, chosen->id.namespace, id->namespace))))
            build_refuse(build, "%s may mean %s/%s or %s/%s; name one of them",
                         reference->spec->path, id->scope, id->name, chosen->id.scope,
                         chosen->id.name);
        chosen = one->resource;
    }
    return chosen;
}

static void follow_one(struct build *build, struct json *field, const struct reference *reference)
{
    if (field->type == JSON_NULL)
        return;
    struct json *mapping = value_is_scalar(field) ? NULL : field;
    struct json *name = mapping ? value_member(build, mapping, "name") : field;
    if (!value_is_scalar(name))
        build_refuse(build, "the reference in %s has no name", reference->spec->path);
    const struct resource *referent = choose(build, reference, name, mapping);
    if (referent && !build_same(build, referent->id.name, value_text(name)))
        value_assign(build, name, value_new_text(build, referent->id.name));
    if (referent && mapping && *referent->id.namespace)
        value_set_text(build, mapping, "namespace", referent->id.namespace);
}

static void follow(struct build *build, struct json *field, void *reference)
{
    if (field->type != JSON_ARRAY)
        follow_one(build, field, reference);
    else
        JSON_FOREACH (element, field)
            follow_one(build, element, reference);
}

void references_follow(struct build *build, struct gathered *all)
{
    index_earlier_names(build, &all->resources);
    LIST_FOREACH (struct resource, referrer, &all->resources) {
        struct reference reference = {.resources = &all->resources, .referrer = referrer};
        const struct json *subjects = value_member(build, referrer->json, "subjects");
        if (subjects && str_eq(referrer->id.kind, "RoleBinding"))
            reference.subjects = value_copy(build, subjects, 0);
        const char *kind = resource_original(build, referrer)->kind;
        build->place.file = referrer->file;
        build->place.line = referrer->json->line;
        for (size_t i = 0; i < all->specs->count; i++) {
            reference.spec = all->specs->items[i];
            if (reference.spec->section == SECTION_REFERENCES &&
                resource_is(build, referrer, kind, &reference.spec->gvk))
                field_spec_visit(build, reference.spec, referrer,
                                 &(struct field_visitor){follow, &reference, JSON_NULL});
        }
    }
}
