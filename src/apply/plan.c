#include "apply/plan.h"

#include "base/map.h"
#include "base/names.h"
#include "base/str.h"

struct bundle *apply_plan_add_bundle(struct apply_plan *plan, const char *name, const char *prefix)
{
    struct bundle *bundle = ARENA_NEW(&plan->arena, struct bundle);
    bundle->name = name;
    bundle->prefix = prefix;
    bundle->problems = json_new(&plan->arena, JSON_ARRAY);
    bundle->notes = json_new(&plan->arena, JSON_ARRAY);
    list_append(&plan->bundles, &bundle->link);
    return bundle;
}

// A sentence that would repeat the last one is left out: a lost cluster fails many objects alike.
static void add_sentence(struct arena *arena, struct json *list, const char *format, va_list args)
{
    const char *sentence = arena_vprintf(arena, format, args);
    if (!str_eq(json_string(list->last), sentence))
        json_append(list, json_build(arena, "%s", sentence));
}

void apply_plan_problem(struct apply_plan *plan, struct bundle *bundle, const char *reason,
                        const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_sentence(&plan->arena, bundle->problems, format, args);
    va_end(args);
    bundle->reason = str_or(bundle->reason, reason);
}

void apply_plan_note(struct apply_plan *plan, struct bundle *bundle, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_sentence(&plan->arena, bundle->notes, format, args);
    va_end(args);
}

bool apply_plan_has_problems(const struct apply_plan *plan)
{
    LIST_FOREACH (struct bundle, bundle, &plan->bundles)
        if (bundle->problems->first)
            return true;
    return false;
}

static bool is_given(const struct json *value)
{
    return value && value->type != JSON_NULL;
}

static bool is_api_version(const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyz0123456789.-";
    size_t length = strspn(text, allowed);
    if (length && *text != '.' && text[length] == '/')
        length = strspn(text += length + 1, allowed);
    return length && *text != '.' && !text[length];
}

// Returns the complaint and sets the line, or returns NULL. Values are never quoted.
static const char *find_flaw(struct arena *arena, const struct json *document, unsigned *line)
{
    static const char *const names[] = {"apiVersion", "kind", "metadata.name",
                                        "metadata.namespace"};
    // The server would refuse these too, but without the line, and quoting a Secret's value.
    static const char *const text_maps[] = {"metadata.labels", "metadata.annotations", "data",
                                            "stringData"};
    if (document->type != JSON_OBJECT)
        return "expected an object with apiVersion, kind and metadata";
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const struct json *value = json_get(document, names[i]);
        const char *text = json_string(value);
        if (is_given(value) && (!text || strlen(text) != value->length))
            return *line = value->line, arena_printf(arena, "%s must be text; quote it", names[i]);
        if (str_empty(text) && i < ARRAY_LEN(names) - 1)
            return arena_printf(arena, "%s is missing", names[i]);
        if (i > 0 && text && (str_eq(text, ".") || str_eq(text, "..") || strpbrk(text, "/%")))
            return *line = value->line,
                   arena_printf(arena, "%s may not be . or .., nor hold / or %%", names[i]);
    }
    if (!is_api_version(json_get_string(document, "apiVersion")))
        return "apiVersion must look like v1 or apps/v1";
    const char *kind = json_get_string(document, "kind");
    bool has_text_data = str_eq(json_get_string(document, "apiVersion"), "v1") &&
                         (str_eq(kind, "Secret") || str_eq(kind, "ConfigMap"));
    for (size_t i = 0; i < (has_text_data ? 4U : 2U); i++) {
        const struct json *map = json_get(document, text_maps[i]);
        if (is_given(map) && map->type != JSON_OBJECT)
            return *line = map->line, arena_printf(arena, "%s must be a mapping", text_maps[i]);
        JSON_FOREACH (member, map)
            if (is_given(member) && member->type != JSON_STRING)
                return *line = member->line, arena_printf(arena, "%s.%s must be text; quote it",
                                                          text_maps[i], member->key);
    }
    return NULL;
}

static void add_items(struct apply_plan *plan, struct bundle *bundle, const char *file,
                      const struct json *list, enum cluster_role cluster)
{
    struct arena *arena = &plan->arena;
    const char *kind = json_get_string(list, "kind");
    size_t item_kind_length = strlen(kind) - strlen("List");
    JSON_FOREACH (item, json_member(list, "items")) {
        // The items of a typed list, such as a ConfigMapList, need not repeat their type.
        if (item_kind_length && item->type == JSON_OBJECT && !json_member(item, "kind")) {
            json_set(item, "apiVersion", json_copy(arena, json_member(list, "apiVersion")));
            json_set(item, "kind", json_new_string(arena, kind, item_kind_length));
        }
        item->line = item->line ? item->line : list->line;
        apply_plan_add_document(plan, bundle, file, item, cluster);
    }
}

void apply_plan_add_document(struct apply_plan *plan, struct bundle *bundle, const char *file,
                             struct json *document, enum cluster_role cluster)
{
    const struct json *items = json_member(document, "items");
    if (str_ends_with(json_get_string(document, "kind"), "List") &&
        (json_is(items, JSON_ARRAY) || json_is(items, JSON_NULL))) {
        add_items(plan, bundle, file, document, cluster);
        return;
    }
    unsigned line = 0;
    const char *flaw = find_flaw(&plan->arena, document, &line);
    if (flaw) {
        apply_plan_problem(plan, bundle, "BadManifest", "%s:%u: %s", file,
                           line ? line : document->line, flaw);
        return;
    }
    struct manifest *manifest = ARENA_NEW(&plan->arena, struct manifest);
    *manifest = (struct manifest){
        .json = document,
        .api_version = json_get_string(document, "apiVersion"),
        .kind = json_get_string(document, "kind"),
        .name = json_get_string(document, "metadata.name"),
        .namespace = str_or(json_get_string(document, "metadata.namespace"), NULL),
        .file = file,
        .bundle = bundle,
        .cluster = cluster,
        .position = plan->added++,
    };
    if (bundle->embedded) {
        manifest->if_forbidden = json_string(json_member(document, "$ifForbidden"));
        json_set(document, "$ifForbidden", NULL);
    }
    list_append(&plan->manifests, &manifest->link);
}

static int group_length(const struct manifest *manifest)
{
    const char *slash = strchr(manifest->api_version, '/');
    return slash ? (int)(slash - manifest->api_version) : 0;
}

bool manifest_is(const struct manifest *manifest, const char *group, const char *kind)
{
    return str_eq(manifest->kind, kind) && group &&
           strlen(group) == (size_t)group_length(manifest) &&
           str_after(manifest->api_version, group);
}

bool manifest_is_crd(const struct manifest *manifest)
{
    return manifest_is(manifest, "apiextensions.k8s.io", "CustomResourceDefinition");
}

bool manifest_is_group_class(const struct manifest *manifest)
{
    return manifest_is(manifest, "groupsnapshot.storage.k8s.io", "VolumeGroupSnapshotClass");
}

const char *manifest_title(struct arena *arena, const struct manifest *manifest)
{
    return arena_printf(arena, "%s %s%s%s", manifest->kind, str_or(manifest->namespace, ""),
                        manifest->namespace ? "/" : "", manifest->name);
}

void manifest_set_metadata(struct arena *arena, struct manifest *manifest, const char *field,
                           const char *key, const char *value)
{
    struct json *metadata = json_member(manifest->json, "metadata");
    struct json *map = json_member(metadata, field);
    if (!json_is(map, JSON_OBJECT))
        json_set(metadata, field, map = json_new(arena, JSON_OBJECT));
    json_set(map, key, json_build(arena, "%s", value));
    if (!map->first)
        json_set(metadata, field, NULL);
}

void manifest_set_namespace(struct arena *arena, struct manifest *manifest, const char *namespace)
{
    manifest->namespace = namespace;
    json_set(json_member(manifest->json, "metadata"), "namespace",
             json_build(arena, "%s", namespace));
}

struct json *manifest_pod_spec(const struct manifest *manifest)
{
    static const char *const places[] = {"spec", "spec.template.spec",
                                         "spec.jobTemplate.spec.template.spec"};
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        struct json *spec = json_get(manifest->json, places[i]);
        if (json_is(json_member(spec, "containers"), JSON_ARRAY))
            return spec;
    }
    return NULL;
}

const struct manifest *apply_plan_find_definition(const struct apply_plan *plan,
                                                  const struct manifest *object)
{
    LIST_FOREACH (struct manifest, crd, &plan->manifests)
        if (manifest_is_crd(crd) && crd->cluster == object->cluster &&
            manifest_is(object, json_get_string(crd->json, "spec.group"),
                        json_get_string(crd->json, "spec.names.kind")))
            return crd;
    return NULL;
}

const char *default_class_annotation(const struct manifest *manifest)
{
    if (manifest_is(manifest, "storage.k8s.io", "StorageClass"))
        return "storageclass.kubernetes.io/is-default-class";
    if (manifest_is(manifest, "snapshot.storage.k8s.io", "VolumeSnapshotClass"))
        return "snapshot.storage.kubernetes.io/is-default-class";
    if (manifest_is_group_class(manifest))
        return "groupsnapshot.storage.kubernetes.io/is-default-class";
    return NULL;
}

static bool annotated_true(const struct json *object, const char *key)
{
    return key &&
           str_eq(json_string(json_member(json_get(object, "metadata.annotations"), key)), "true");
}

bool manifest_is_default_class(const struct manifest *manifest)
{
    return annotated_true(manifest->json, default_class_annotation(manifest));
}

bool default_class_conflicts(const struct manifest *manifest, const struct json *other)
{
    // Snapshot classes have one default for each driver; storage classes have no such field.
    return !str_eq(manifest->name, json_get_string(other, "metadata.name")) &&
           str_eq(json_get_string(manifest->json, "driver"), json_get_string(other, "driver")) &&
           (annotated_true(other, default_class_annotation(manifest)) ||
            annotated_true(other, "storageclass.beta.kubernetes.io/is-default-class"));
}

// Leaves one default class of each kind. The user's manifests win over the bundles, and an earlier
// bundle over a later one.
static void keep_one_default(struct apply_plan *plan)
{
    LIST_FOREACH (struct manifest, class, &plan->manifests) {
        if (!manifest_is_default_class(class))
            continue;
        LIST_FOREACH (struct manifest, other, &plan->manifests) {
            bool wins = other->bundle->embedded == class->bundle->embedded
                            ? other->position < class->position
                            : class->bundle->embedded;
            if (wins && str_eq(other->kind, class->kind) &&
                default_class_conflicts(class, other->json))
                class->outranked_by = other;
        }
        if (class->outranked_by)
            manifest_set_metadata(&plan->arena, class, "annotations",
                                  default_class_annotation(class), NULL);
    }
}

static void drop_repeated(struct apply_plan *plan)
{
    struct map seen = {0};
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        const char *key =
            arena_printf(&plan->arena, "%d %.*s %s %s/%s", (int)manifest->cluster,
                         group_length(manifest), manifest->api_version, manifest->kind,
                         str_or(manifest->namespace, "default"), manifest->name);
        const struct manifest *first = map_get(&seen, key);
        if (!first) {
            map_put(&seen, key, manifest);
            continue;
        }
        list_remove(&plan->manifests, &manifest->link);
        bool shared = first->bundle->embedded && manifest_is(manifest, "", "Namespace");
        if (shared && !manifest->bundle->embedded)
            apply_plan_note(plan, manifest->bundle,
                            "%s:%u: %s is left out, because bundle %s defines it", manifest->file,
                            manifest->json->line, manifest_title(&plan->arena, manifest),
                            first->bundle->name);
        if (!shared && !json_equal(first->json, manifest->json))
            apply_plan_problem(plan, manifest->bundle, "BadManifest",
                               "%s:%u: %s is already defined in %s:%u; keep one of the two",
                               manifest->file, manifest->json->line,
                               manifest_title(&plan->arena, manifest), first->file,
                               first->json->line);
    }
    map_free(&seen);
}

// What an object needs comes before it. Admission rules come last, or they might judge the very
// objects that serve them. The empty row stands for all other kinds.
static const char *const order[] = {
    " Namespace ",
    " CustomResourceDefinition ",
    " PriorityClass ResourceQuota LimitRange ServiceAccount ClusterRole Role ",
    " ClusterRoleBinding RoleBinding ",
    " ConfigMap Secret Service CSIDriver ",
    " StorageClass VolumeSnapshotClass VolumeGroupSnapshotClass ",
    " (default) ", // after the old default class has stepped down
    " PersistentVolume ",
    " PersistentVolumeClaim ",
    "",
    " ValidatingAdmissionPolicy ",
    " APIService ValidatingAdmissionPolicyBinding ",
    " MutatingWebhookConfiguration ValidatingWebhookConfiguration ",
};

static size_t rank(const struct manifest *manifest)
{
    auto_free char *word =
        xprintf(" %s ", manifest_is_default_class(manifest) ? "(default)" : manifest->kind);
    size_t others = 0;
    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        if (strstr(order[i], word))
            return i;
        others = *order[i] ? others : i;
    }
    return others;
}

static void sort_by_dependency(struct apply_plan *plan)
{
    struct list ranks[ARRAY_LEN(order)] = {0};
    LIST_FOREACH (struct manifest, manifest, &plan->manifests)
        list_append(&ranks[rank(manifest)], &manifest->link);
    plan->manifests = (struct list){0};
    for (size_t i = 0; i < ARRAY_LEN(ranks); i++)
        LIST_FOREACH (struct manifest, manifest, &ranks[i])
            list_append(&plan->manifests, &manifest->link);
}

void apply_plan_choose_defaults(struct apply_plan *plan)
{
    LIST_FOREACH (struct manifest, class, &plan->manifests) {
        if (class->outranked_by)
            manifest_set_metadata(&plan->arena, class, "annotations",
                                  default_class_annotation(class), "true");
        class->outranked_by = NULL;
    }
    keep_one_default(plan);
    sort_by_dependency(plan);
}

void apply_plan_finish(struct apply_plan *plan)
{
    drop_repeated(plan);
    apply_plan_choose_defaults(plan);
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        const struct json *labels = json_get(manifest->json, "metadata.labels");
        bool has_own_label = manifest->bundle->embedded && json_member(labels, BUNDLE_LABEL);
        if (!json_member(labels, MANAGED_BY_LABEL))
            manifest_set_metadata(&plan->arena, manifest, "labels", MANAGED_BY_LABEL,
                                  FIELD_MANAGER);
        if (!manifest_is(manifest, "", "Namespace") && !has_own_label)
            manifest_set_metadata(&plan->arena, manifest, "labels", BUNDLE_LABEL,
                                  manifest->bundle->name);
        if (manifest->cluster == CLUSTER_MANAGEMENT)
            manifest_set_metadata(&plan->arena, manifest, "labels", HOSTED_LABEL, "true");
    }
}
