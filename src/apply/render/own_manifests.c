#include "apply/render/own_manifests.h"

#include <sys/stat.h>

#include "apply/kustomize/kustomize.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/yaml.h"

struct loader {
    struct apply_plan *plan;
    struct bundle *bundle;
    struct own_usage usage;
};

static void complain(struct loader *loader, const char *message)
{
    apply_plan_problem(loader->plan, loader->bundle, "BadManifest", "%s", message);
}

static bool has_room(struct loader *loader, const char *path)
{
    if (!loader->usage.full && own_usage_is_exceeded(&loader->usage))
        apply_plan_problem(loader->plan, loader->bundle, "BadManifest", "%s: " OWN_TOO_MUCH, path);
    return !loader->usage.full;
}

static void load_file(struct loader *loader, const char *path, const char *name)
{
    auto_buf struct buf text = {0};
    struct err err;
    if (file_read(AT_FDCWD, path, YAML_MAX_BYTES, &text, &err) < 0) {
        complain(loader, err.msg);
        return;
    }
    struct json problems = {.type = JSON_ARRAY};
    const struct json *documents =
        yaml_read_leniently(&loader->plan->arena, name, buf_text(&text), text.length, &problems);
    own_usage_add_text(&loader->usage, text.length, documents, &problems);
    JSON_FOREACH (problem, &problems)
        complain(loader, problem->text);
    JSON_FOREACH (document, documents) {
        const struct json *items = json_member(document, "items");
        loader->usage.objects += json_is(items, JSON_ARRAY) ? items->length : 1;
    }
    if (!has_room(loader, name))
        return;
    JSON_FOREACH (document, documents)
        if (str_eq(json_get_string(document, "kind"), "Kustomization")
                ? !json_member(document, "metadata")
                : !json_member(document, "kind") && json_member(document, "resources"))
            apply_plan_problem(loader->plan, loader->bundle, "BadManifest",
                               "%s: this looks like a kustomization; name it kustomization.yaml",
                               name);
        else
            apply_plan_add_document(loader->plan, loader->bundle, name, document, CLUSTER_GUEST);
}

static void load_path(struct loader *loader, const char *path, int depth);

static struct manifest *added_since(const struct apply_plan *plan, const struct list_link *last)
{
    return LIST_OWNER(last ? last->next : plan->manifests.first, struct manifest);
}

// A part of a tree is worse than none: workloads would start without their CRDs or their roles.
static void load_kustomization(struct loader *loader, const char *path, int depth)
{
    struct apply_plan *plan = loader->plan;
    const struct list_link *last = plan->manifests.last;
    struct bundle trial = *loader->bundle;
    trial.problems = json_new(&plan->arena, JSON_ARRAY);
    kustomize_build(plan, &trial, &loader->usage, path, depth);
    JSON_FOREACH (problem, trial.problems)
        complain(loader, problem->text);
    for (struct manifest *added = added_since(plan, last), *next; added; added = next) {
        next = manifest_next(added);
        added->bundle = loader->bundle;
        if (trial.problems->first)
            list_remove(&plan->manifests, &added->link);
    }
}

static void load_entry(struct loader *loader, const char *directory, const char *name, int depth)
{
    const char *path = own_entry_path(&loader->plan->arena, directory, name);
    if (path)
        load_path(loader, path, depth + 1);
}

static void load_directory(struct loader *loader, const char *path, int depth)
{
    const char **names;
    struct err err;
    if (dir_list(AT_FDCWD, path, &loader->plan->arena, &names, &err) < 0) {
        complain(loader, err.msg);
        return;
    }
    const char *kustomization = kustomization_find(&loader->plan->arena, path, names);
    if (kustomization)
        load_kustomization(loader, kustomization, depth);
    for (; !kustomization && *names; names++)
        load_entry(loader, path, *names, depth);
}

static void load_path(struct loader *loader, const char *path, int depth)
{
    loader->usage.files++;
    if (!has_room(loader, path))
        return;
    if (depth > OWN_MAX_DIRECTORY_DEPTH)
        apply_plan_problem(loader->plan, loader->bundle, "BadManifest", "%s: " OWN_TOO_DEEP, path);
    else if (own_is_directory(path))
        load_directory(loader, path, depth);
    else if (kustomization_is_named(path))
        load_kustomization(loader, path, depth);
    else
        load_file(loader, path, path);
}

void own_manifests_add_paths(struct apply_plan *plan, const char *const *paths)
{
    struct loader loader = {.plan = plan,
                            .bundle = apply_plan_add_bundle(plan, FILES_BUNDLE, "Files")};
    plan->sources = json_new(&plan->arena, JSON_ARRAY);
    for (; *paths; paths++) {
        const struct list_link *last = plan->manifests.last;
        size_t problems = loader.bundle->problems->length;
        bool piped = str_eq(*paths, "-");
        if (piped)
            load_file(&loader, "/dev/stdin", "standard input");
        else
            load_path(&loader, *paths, 0);
        // A failed export leaves an empty file, and --prune would then take everything.
        if (!added_since(plan, last) && loader.bundle->problems->length == problems &&
            !loader.usage.full)
            apply_plan_problem(plan, loader.bundle, "BadManifest", "%s: holds no objects", *paths);
        auto_free char *absolute = piped ? NULL : realpath(*paths, NULL);
        if (!absolute)
            continue;
        json_append(plan->sources, json_build(&plan->arena, "%s", absolute));
        for (struct manifest *added = added_since(plan, last); added; added = manifest_next(added))
            added->source = plan->sources->last->text;
    }
    kustomize_drop_bases(plan, loader.bundle, &loader.usage);
}

static bool is_hidden(struct arena *arena, const char *name, const char *const *later_directories)
{
    struct stat status;
    for (; *later_directories; later_directories++)
        if (lstat(arena_printf(arena, "%s/%s", *later_directories, name), &status) == 0)
            return true;
    return false;
}

void own_manifests_add_drop_ins(struct apply_plan *plan, const char *const *directories)
{
    struct loader loader = {.plan = plan};
    for (; directories && *directories; directories++) {
        const char **names;
        struct err err;
        int r = dir_list(AT_FDCWD, *directories, &plan->arena, &names, &err);
        // A dangling symbolic link, as to a disk that is not mounted, must not count as an absent
        // directory.
        if (r == -ENOENT && lstat(*directories, &(struct stat){0}) < 0)
            continue;
        if (!loader.bundle)
            loader.bundle = apply_plan_add_bundle(plan, MANIFESTS_BUNDLE, "Manifests");
        if (r < 0) {
            complain(&loader, err.msg);
        } else if (kustomization_find(&plan->arena, *directories, names)) {
            load_directory(&loader, *directories, 0);
        } else {
            for (; *names; names++)
                if (!is_hidden(&plan->arena, *names, directories + 1))
                    load_entry(&loader, *directories, *names, 0);
        }
    }
    // The daemon comes here at every start, and needless calls would map the kustomize code.
    if (loader.usage.visits)
        kustomize_drop_bases(plan, loader.bundle, &loader.usage);
}
