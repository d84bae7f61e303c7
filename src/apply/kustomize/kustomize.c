// Walks a tree of kustomizations, and runs the steps of each in kustomize's order.
#include "apply/kustomize/kustomize.h"

#include <sys/stat.h>
#include <unistd.h>

#include "apply/kustomize/shape.h"
#include "apply/kustomize/steps.h"
#include "base/file.h"

// A fault in an object may come from any patch, so its place names the root too.
#define BUILT_FROM ": built from "

enum role { ROLE_ROOT, ROLE_BASE, ROLE_COMPONENT };

struct kustomize_visit {
    dev_t device;
    ino_t inode;

    enum role role;
    const struct build *build;
    struct kustomize_visit *earlier;
};

bool kustomization_is_named(const char *path)
{
    const char *slash = strrchr(path, '/');
    return words_contain("kustomization.yaml kustomization.yml Kustomization",
                         slash ? slash + 1 : path);
}

const char *kustomization_find(struct arena *arena, const char *directory, const char *const *names)
{
    for (; *names; names++)
        if (kustomization_is_named(*names))
            return arena_printf(arena, "%s%s%s", directory,
                                str_ends_with(directory, "/") ? "" : "/", *names);
    return NULL;
}

static void gather(struct build *build, const char *path, enum role role, struct gathered *all);

static void add_all(struct list *resources, struct list *added)
{
    LIST_FOREACH (struct resource, resource, added)
        list_append(resources, &resource->link);
}

static void add_kustomization(struct build *build, const char *path, enum role role,
                              struct gathered *all)
{
    struct gathered own = {0};
    gather(build, path, role, role == ROLE_COMPONENT ? all : &own);
    add_all(&all->resources, &own.resources);
    all->specs = field_specs_merge(build, all->specs, own.specs);
}

static void add_file(struct build *build, const char *path, struct gathered *all)
{
    if (!build_is_within(build, path, false))
        build_note(build, "refuse a file outside the kustomization's directory");
    build_read(build, path, false);
    build_doubt_empty_file(build);
    struct list added = resources_parse(build, path);
    LIST_FOREACH (struct resource, resource, &added)
        build->usage->objects++;
    build_check_usage(build);
    add_all(&all->resources, &added);
}

static void add_path(struct build *build, const char *path, enum role role, struct gathered *all);

static void add_directory(struct build *build, const char *path, enum role role,
                          struct gathered *all)
{
    const char **names;
    struct err err;
    build->usage->files++;
    build_check_usage(build);
    if (dir_list(AT_FDCWD, path, &build->plan->arena, &names, &err) < 0)
        build_refuse(build, "%s", err.msg);
    for (const char **name = names; *name; name++)
        build_count_bytes(build, sizeof *name + strlen(*name));
    if (build_is_within(build, path, true))
        build_note(build, "refuse a directory above the kustomization's own");
    const char *kustomization = kustomization_find(&build->plan->arena, path, names);
    if (kustomization) {
        build->usage->files--; // the two count as one
        add_kustomization(build, kustomization, role, all);
        return;
    }
    if (role == ROLE_COMPONENT)
        build_refuse(build, "%s holds no kustomization.yaml", path);
    build_note(build, "refuse a directory that holds no kustomization.yaml");
    for (; *names; names++) {
        const char *entry = own_entry_path(&build->plan->arena, path, *names);
        build_count_bytes(build, strlen(path) + strlen(*names));
        if (entry)
            add_path(build, entry, role, all);
    }
}

static void add_path(struct build *build, const char *path, enum role role, struct gathered *all)
{
    if (++build->place.depth > OWN_MAX_DIRECTORY_DEPTH)
        build_refuse(build, OWN_TOO_DEEP);
    if (role == ROLE_COMPONENT || own_is_directory(path)) {
        add_directory(build, path, role, all);
    } else if (kustomization_is_named(path)) {
        build_note(build, "refuse a kustomization's file in place of its directory");
        add_kustomization(build, path, role, all);
    } else {
        add_file(build, path, all);
    }
    build->place.depth--;
}

static void add_entries(struct build *build, const struct json *entries, enum role role,
                        struct gathered *all)
{
    JSON_FOREACH (entry, entries) {
        build_enter(build, entry);
        const char *name = entry->text, *path = build_path(build, name);
        if (!*name)
            build_refuse(build, "each of the %s must be a path", entries->key);
        if (strstr(name, "://") ||
            ((str_after(name, "git@") || str_after(name, "github.com") || strstr(name, "?ref=")) &&
             access(path, F_OK) < 0))
            build_refuse(build, "Orlop fetches no remote resource; copy it into the directory");
        add_path(build, path, role, all);
    }
}

static void check_sole(struct build *build, const char *path)
{
    size_t count = 0;
    static const char *const names[] = {"kustomization.yaml", "kustomization.yml", "Kustomization"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        count += access(build_path(build, names[i]), F_OK) == 0;
    if (count > 1)
        build_note(build, build_printf(build, "refuse a second kustomization beside %s", path));
}

static void record_visit(struct build *build, const char *path, enum role role)
{
    struct stat status;
    if ((role == ROLE_ROOT && !build->place.depth) || stat(path, &status) < 0)
        return;
    struct kustomize_visit *visit = build_alloc(build, sizeof *visit);
    *visit =
        (struct kustomize_visit){status.st_dev, status.st_ino, role, build, build->usage->visits};
    build->usage->visits = visit;
}

static const struct json *read_kustomization(struct build *build, const char *path, enum role role)
{
    const char *slash = strrchr(path, '/');
    build_read(build, path, false);
    build->place.file = path;
    build->place.line = 1;
    build->place.directory = build_copy_text(build, path, slash ? (size_t)(slash + 1 - path) : 0);
    record_visit(build, path, role);
    check_sole(build, path);
    struct json *kustomization = build_parse_one(build, path);
    if (!kustomization || !kustomization->length)
        build_refuse(build, "the kustomization is empty; list its resources");
    shape_check(build, kustomization, SHAPE_KUSTOMIZATION);

    build_enter(build, json_member(kustomization, "kind") ?: kustomization);
    const char *kind = str_or(json_get_string(kustomization, "kind"), "Kustomization");
    bool component = str_eq(kind, "Component");
    if (component && role == ROLE_ROOT && build->place.depth) {
        build_remark(build, "a Component is not applied by itself");
        longjmp(build->refused, 1);
    }
    if (role == ROLE_COMPONENT && !component)
        build_refuse(build, "kind must be Component, or list it under `resources`");
    if (component ? role == ROLE_BASE : !str_eq(kind, "Kustomization"))
        build_refuse(build, "kind must be Kustomization, or list a Component under `components`");
    const char *version =
        component ? "kustomize.config.k8s.io/v1alpha1" : "kustomize.config.k8s.io/v1beta1";
    if (!str_eq(str_or(json_get_string(kustomization, "apiVersion"), version), version))
        build_note(build, build_printf(build, "refuse an apiVersion other than %s", version));
    bool empty = true;
    JSON_FOREACH (field, kustomization) {
        empty &= field->type == JSON_NULL || words_contain("apiVersion kind", field->key);
        build->exact |= !words_contain("apiVersion kind resources namespace images", field->key);
    }
    if (empty)
        build_note(build, "refuse an empty kustomization");
    return kustomization;
}

static void transform(struct build *build, const struct json *kustomization, struct gathered *all)
{
    struct list *resources = &all->resources;
    patches_apply_strategic(build, json_member(kustomization, "patchesStrategicMerge"), resources);
    patches_apply(build, json_member(kustomization, "patches"), false, resources);
    transform_namespace(build, json_member(kustomization, "namespace"), all);
    transform_names(build, json_member(kustomization, "namePrefix"), SECTION_PREFIX, all);
    transform_names(build, json_member(kustomization, "nameSuffix"), SECTION_SUFFIX, all);
    JSON_FOREACH (entry, json_member(kustomization, "labels")) {
        build_enter(build, entry);
        struct gathered labelled = {*resources, field_specs_for_labels(build, all->specs, entry)};
        transform_pairs(build, json_member(entry, "pairs"), SECTION_LABELS, &labelled);
    }
    transform_pairs(build, json_member(kustomization, "commonLabels"), SECTION_COMMON_LABELS, all);
    transform_pairs(build, json_member(kustomization, "commonAnnotations"), SECTION_ANNOTATIONS,
                    all);
    patches_apply(build, json_member(kustomization, "patchesJson6902"), true, resources);
    JSON_FOREACH (entry, json_member(kustomization, "replicas"))
        transform_replicas(build, entry, all);
    JSON_FOREACH (entry, json_member(kustomization, "images"))
        transform_images(build, entry, all);
    JSON_FOREACH (entry, json_member(kustomization, "imageTags"))
        transform_images(build, entry, all);
    replacements_apply(build, json_member(kustomization, "replacements"), resources);
}

static void gather(struct build *build, const char *path, enum role role, struct gathered *all)
{
    struct place outer = build->place;
    const struct json *kustomization = read_kustomization(build, path, role);
    add_entries(build, json_member(kustomization, "resources"), ROLE_BASE, all);
    add_entries(build, json_member(kustomization, "bases"), ROLE_BASE, all);
    build_enter(build, NULL);
    resources_check_unique(build, &all->resources);
    all->specs = field_specs_merge(build, all->specs, field_specs_load(build, kustomization));
    generators_run(build, kustomization, &all->resources);
    add_entries(build, json_member(kustomization, "components"), ROLE_COMPONENT, all);
    transform(build, kustomization, all);
    build_enter(build, NULL);
    build->place = outer;
}

// Returns false for an object that is only there for the build.
static bool finish(struct build *build, struct resource *resource)
{
    build->place.file = resource->file;
    build_enter(build, resource->json);
    build->subject = resource;
    struct json *annotations =
        value_mapping(build, resource_metadata(build, resource), "annotations");
    const struct json *local =
        value_member(build, annotations, "config.kubernetes.io/local-config");
    if (local && !str_eq(value_text(local), "false"))
        return false;
    JSON_FOREACH (annotation, annotations) {
        const char *internal = str_after(annotation->key, "internal.config.kubernetes.io/");
        if (internal && !words_contain("previousNames path index id seqindent", internal))
            build_refuse(build, "the annotation %s is not supported; remove it", annotation->key);
        if (internal ||
            words_contain("config.kubernetes.io/path config.kubernetes.io/index config.k8s.io/id "
                          "config.kubernetes.io/origin alpha.config.kubernetes.io/transformations",
                          annotation->key))
            value_put(build, annotations, annotation->key, NULL);
    }
    resource_spell_out(build, resource, "annotations");
    value_settle(build, resource->json, SETTLE_FINALLY);
    return true;
}

static void build_tree(struct build *build, const char *path)
{
    struct gathered all = {0};
    gather(build, path, ROLE_ROOT, &all);
    generators_add_hashes(build, &all.resources);
    resources_check_unique(build, &all.resources);
    references_follow(build, &all);
    LIST_FOREACH (struct resource, resource, &all.resources)
        if (!finish(build, resource))
            list_remove(&all.resources, &resource->link);
    LIST_FOREACH (struct resource, resource, &all.resources)
        apply_plan_add_document(build->plan, build->bundle,
                                build_printf(build, "%s" BUILT_FROM "%s", path, resource->file),
                                resource->json, CLUSTER_GUEST);
}

void kustomize_build(struct apply_plan *plan, struct bundle *bundle, struct own_usage *usage,
                     const char *path, int depth)
{
    // Not on the stack, where a jump would leave its members undefined.
    struct build *build = ARENA_NEW(&plan->arena, struct build);
    *build = (struct build){.plan = plan,
                            .bundle = bundle,
                            .usage = usage,
                            .root = path,
                            .place = {.file = path, .directory = "", .depth = depth}};
    if (!setjmp(build->refused))
        build_tree(build, path);
    arena_free(&build->scratch);
    arena_free(&build->lists);
    buf_free(&build->buffer);
    map_free(&build->index);
}

void kustomize_drop_bases(struct apply_plan *plan, struct bundle *bundle,
                          const struct own_usage *usage)
{
    for (const struct kustomize_visit *base = usage->visits; base; base = base->earlier) {
        const struct build *user = NULL;
        for (const struct kustomize_visit *other = usage->visits; other && base->role == ROLE_ROOT;
             other = other->earlier)
            if (other->role == ROLE_BASE && other->inode == base->inode &&
                other->device == base->device && !(user && user->exact))
                user = other->build;
        if (!user)
            continue;
        // Without the newer fields, a release applied both, and --prune must not take either.
        apply_plan_note(plan, bundle, "%s is a base of %s, and is %s by itself", base->build->root,
                        user->root, user->exact ? "not applied" : "also applied");
        LIST_FOREACH (struct manifest, manifest, &plan->manifests)
            if (user->exact &&
                str_after(str_after(manifest->file, base->build->root) ?: "", BUILT_FROM))
                list_remove(&plan->manifests, &manifest->link);
    }
}
