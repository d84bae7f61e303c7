#include "apply/render/kustomization.h"

#include "apply/render/image.h"
#include "base/str.h"
#include "codec/yaml.h"

bool kustomization_is_named(const char *file_name)
{
    return str_eq(file_name, "kustomization.yaml") || str_eq(file_name, "kustomization.yml") ||
           str_eq(file_name, "Kustomization");
}

// Returns the complaint and sets the line, or returns NULL.
static const char *check_image(struct arena *arena, const struct json *image, unsigned *line)
{
    static const char *const fields[] = {"name", "newName", "newTag", "digest", NULL};
    if (!json_get_string(image, "name"))
        return "each of the images needs a name";
    JSON_FOREACH (field, image) {
        *line = field->line;
        if (!strv_contains(fields, field->key))
            return arena_printf(arena, "the field images.%s is not supported", field->key);
        if (!json_string(field))
            return arena_printf(arena, "images.%s must be text; quote it", field->key);
    }
    return NULL;
}

static const char *check_field(struct arena *arena, const struct json *field, unsigned *line)
{
    bool is_images = str_eq(field->key, "images");
    *line = field->line;
    if (str_eq(field->key, "kind"))
        return str_eq(field->text, "Kustomization") ? NULL : "kind must be Kustomization";
    if (str_eq(field->key, "apiVersion") || str_eq(field->key, "namespace"))
        return field->type == JSON_STRING || field->type == JSON_NULL
                   ? NULL
                   : arena_printf(arena, "%s must be text; quote it", field->key);
    if (!is_images && !str_eq(field->key, "resources"))
        return arena_printf(arena,
                            "the field %s is not supported, only resources, namespace and images; "
                            "apply the output of `kubectl kustomize` instead",
                            field->key);
    if (field->type != JSON_ARRAY && field->type != JSON_NULL)
        return arena_printf(arena, "%s must be a list", field->key);
    JSON_FOREACH (entry, field) {
        *line = entry->line;
        const char *flaw = is_images                       ? check_image(arena, entry, line)
                           : str_empty(json_string(entry)) ? "each of the resources must be a path"
                           : strstr(entry->text, "://")    ? "Orlop fetches no remote resource"
                                                           : NULL;
        if (flaw)
            return flaw;
    }
    return NULL;
}

int kustomization_read(struct arena *arena, const char *path, struct kustomization *ret,
                       struct err *err)
{
    struct json *document;
    if (yaml_read_mapping_file(arena, path, &document, err) < 0)
        return err_code(err);
    if (!document->first)
        return err_set(err, -EINVAL, "%s:1: the kustomization is empty; list its resources", path);
    JSON_FOREACH (field, document) {
        unsigned line;
        const char *flaw = check_field(arena, field, &line);
        if (flaw)
            return err_set(err, -EINVAL, "%s:%u: %s", path, line, flaw);
    }
    const char *slash = strrchr(path, '/');
    int directory_length = slash ? (int)(slash + 1 - path) : 0;
    const char **resources = json_get_strings(arena, document, "resources");
    for (const char **resource = resources; *resource; resource++)
        if (**resource != '/')
            *resource = arena_printf(arena, "%.*s%s", directory_length, path, *resource);
    *ret = (struct kustomization){resources, str_or(json_get_string(document, "namespace"), NULL),
                                  json_member(document, "images")};
    return 0;
}

static void replace_image(struct arena *arena, struct json *container, const struct json *rule)
{
    const char *reference = json_get_string(container, "image");
    struct image image = image_parse(arena, str_or(reference, ""));
    if (!reference || !str_eq(image.name, json_get_string(rule, "name")))
        return;
    const char *tag = json_get_string(rule, "newTag"), *digest = json_get_string(rule, "digest");
    if (tag || digest)
        image = (struct image){image.name, tag, digest};
    image.name = str_or(json_get_string(rule, "newName"), image.name);
    json_set(container, "image", json_build(arena, "%s", image_format(arena, image)));
}

static void replace_images(struct arena *arena, const struct json *value, const struct json *rule)
{
    bool holds_containers =
        str_eq(value->key, "containers") || str_eq(value->key, "initContainers");
    JSON_FOREACH (child, value) {
        if (holds_containers)
            replace_image(arena, child, rule);
        replace_images(arena, child, rule);
    }
}

// Decided without an API server. As in kustomize, a kind that is not known counts as namespaced.
static bool is_cluster_wide(const struct apply_plan *plan, const struct manifest *manifest)
{
    static const char kinds[] =
        " APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding"
        " CustomResourceDefinition FlowSchema IngressClass MutatingWebhookConfiguration Namespace"
        " Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass StorageClass"
        " ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
        " VolumeAttachment VolumeAttributesClass VolumeGroupSnapshotClass"
        " VolumeGroupSnapshotContent VolumeSnapshotClass VolumeSnapshotContent ";
    auto_free char *word = xprintf(" %s ", manifest->kind);
    const struct manifest *crd = apply_plan_find_definition(plan, manifest);
    return crd ? str_eq(json_get_string(crd->json, "spec.scope"), "Cluster")
               : strstr(kinds, word) != NULL;
}

// Changes the namespace in a reference, if the kustomization moves the object that it refers to.
static void follow(struct arena *arena, struct json *reference, const char *kind,
                   const struct manifest *first, const char *namespace)
{
    const char *name = json_get_string(reference, "name");
    const char *old = json_get_string(reference, "namespace");
    bool moves = str_eq(kind, "ServiceAccount") && str_eq(name, "default");
    for (const struct manifest *target = first; target && name && !moves;
         target = manifest_next(target))
        moves = manifest_is(target, "", kind) && str_eq(target->name, name) &&
                (!old || str_eq(str_or(target->namespace, "default"), old));
    if (moves)
        json_set(reference, "namespace", json_build(arena, "%s", namespace));
}

static void move_references(struct arena *arena, const struct manifest *manifest,
                            const struct manifest *first, const char *namespace)
{
    if (str_ends_with(manifest->kind, "RoleBinding"))
        JSON_FOREACH (subject, json_member(manifest->json, "subjects"))
            if (str_eq(json_get_string(subject, "kind"), "ServiceAccount"))
                follow(arena, subject, "ServiceAccount", first, namespace);
    JSON_FOREACH (webhook, json_member(manifest->json, "webhooks"))
        follow(arena, json_get(webhook, "clientConfig.service"), "Service", first, namespace);
    struct json *service = json_get(
        manifest->json, manifest_is_crd(manifest) ? "spec.conversion.webhook.clientConfig.service"
                                                  : "spec.service");
    if (json_is(service, JSON_OBJECT) &&
        (manifest_is_crd(manifest) || str_eq(manifest->kind, "APIService")))
        json_set(service, "namespace", json_build(arena, "%s", namespace));
}

void kustomization_transform(struct apply_plan *plan, const struct kustomization *kustomization,
                             struct manifest *first)
{
    struct arena *arena = &plan->arena;
    const char *namespace = kustomization->namespace;
    for (struct manifest *manifest = first; manifest; manifest = manifest_next(manifest)) {
        JSON_FOREACH (rule, kustomization->images)
            replace_images(arena, manifest->json, rule);
        if (namespace)
            move_references(arena, manifest, first, namespace);
    }
    for (struct manifest *manifest = first; manifest && namespace;
         manifest = manifest_next(manifest)) {
        if (manifest_is(manifest, "", "Namespace")) {
            manifest->name = namespace;
            json_set(json_member(manifest->json, "metadata"), "name",
                     json_build(arena, "%s", namespace));
        } else if (!is_cluster_wide(plan, manifest)) {
            manifest_set_namespace(arena, manifest, namespace);
        }
    }
}
