#include "apply/render/own_manifests.h"

#include <sys/stat.h>

#include "apply/render/kustomization.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/yaml.h"

struct loader {
    struct apply_plan *plan;
    struct bundle *bundle;
    size_t bytes, files, objects;
    bool full;
};

static void complain(struct loader *loader, const char *message)
{
    apply_plan_problem(loader->plan, loader->bundle, "BadManifest", "%s", message);
}

// The memory that a document takes, which YAML aliases can make far larger than its file.
static size_t weight(const struct json *value)
{
    size_t bytes = 8 + (value->text ? value->length : 0) + (value->key ? strlen(value->key) : 0);
    JSON_FOREACH (child, value)
        bytes += weight(child);
    return bytes;
}

static bool has_room(struct loader *loader, const char *path)
{
    if (!loader->full && (loader->bytes > OWN_MAX_BYTES || loader->files > OWN_MAX_FILES ||
                          loader->objects > OWN_MAX_OBJECTS)) {
        loader->full = true;
        apply_plan_problem(
            loader->plan, loader->bundle, "BadManifest",
            "%s: the manifests exceed 16 MiB, 5000 files or 5000 objects in all; apply "
            "them in parts",
            path);
    }
    return !loader->full;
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
    size_t expanded = weight(documents);
    loader->bytes += problems.first ? YAML_MAX_BYTES / 16 : 0; // a refused tree stays in the arena
    loader->bytes += expanded > text.length ? expanded : text.length;
    JSON_FOREACH (problem, &problems)
        complain(loader, problem->text);
    JSON_FOREACH (document, documents) {
        const struct json *items = json_member(document, "items");
        loader->objects += json_is(items, JSON_ARRAY) ? items->length : 1;
    }
    if (!has_room(loader, name))
        return;
    JSON_FOREACH (document, documents)
        apply_plan_add_document(loader->plan, loader->bundle, name, document, CLUSTER_GUEST);
}

static void load_path(struct loader *loader, const char *path, int depth);

static struct manifest *added_since(const struct apply_plan *plan, const struct list_link *last)
{
    return LIST_OWNER(last ? last->next : plan->manifests.first, struct manifest);
}

static void load_kustomization(struct loader *loader, const char *path, int depth)
{
    struct arena *arena = &loader->plan->arena;
    struct kustomization kustomization;
    struct err err;
    if (kustomization_read(arena, path, &kustomization, &err) < 0) {
        complain(loader, err.msg);
        return;
    }
    const struct list_link *last = loader->plan->manifests.last;
    for (const char *const *resource = kustomization.resources; *resource; resource++)
        load_path(loader, *resource, depth + 1);
    kustomization_transform(loader->plan, &kustomization, added_since(loader->plan, last));
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// Skips backup files, notes and FIFOs. A dangling symbolic link is a problem instead, or --prune
// would delete the objects of the file that it stands for.
static void load_entry(struct loader *loader, const char *directory, const char *name, int depth)
{
    const char *path = arena_printf(&loader->plan->arena, "%s%s%s", directory,
                                    str_ends_with(directory, "/") ? "" : "/", name);
    bool named_so =
        str_ends_with(name, ".yaml") || str_ends_with(name, ".yml") || str_ends_with(name, ".json");
    struct stat status;
    if (*name != '.' && (stat(path, &status) < 0 || S_ISDIR(status.st_mode) ||
                         (named_so && S_ISREG(status.st_mode))))
        load_path(loader, path, depth + 1);
}

static const char *find_kustomization(struct arena *arena, const char *directory,
                                      const char *const *names)
{
    for (; *names; names++)
        if (kustomization_is_named(*names))
            return arena_printf(arena, "%s/%s", directory, *names);
    return NULL;
}

static void load_directory(struct loader *loader, const char *path, int depth)
{
    const char **names;
    struct err err;
    if (dir_list(AT_FDCWD, path, &loader->plan->arena, &names, &err) < 0) {
        complain(loader, err.msg);
        return;
    }
    const char *kustomization = find_kustomization(&loader->plan->arena, path, names);
    if (kustomization)
        load_kustomization(loader, kustomization, depth);
    for (; !kustomization && *names; names++)
        load_entry(loader, path, *names, depth);
}

static void load_path(struct loader *loader, const char *path, int depth)
{
    loader->files++;
    if (!has_room(loader, path))
        return;
    const char *slash = strrchr(path, '/');
    if (depth > OWN_MAX_DIRECTORY_DEPTH)
        apply_plan_problem(
            loader->plan, loader->bundle, "BadManifest",
            "%s: directories or kustomizations are nested more than 10 deep; is there a loop?",
            path);
    else if (is_directory(path))
        load_directory(loader, path, depth);
    else if (kustomization_is_named(slash ? slash + 1 : path))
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
        if (!added_since(plan, last) && loader.bundle->problems->length == problems && !loader.full)
            apply_plan_problem(plan, loader.bundle, "BadManifest", "%s: holds no objects", *paths);
        auto_free char *absolute = piped ? NULL : realpath(*paths, NULL);
        if (!absolute)
            continue;
        json_append(plan->sources, json_build(&plan->arena, "%s", absolute));
        for (struct manifest *added = added_since(plan, last); added; added = manifest_next(added))
            added->source = plan->sources->last->text;
    }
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
        } else if (find_kustomization(&plan->arena, *directories, names)) {
            load_directory(&loader, *directories, 0);
        } else {
            for (; *names; names++)
                if (!is_hidden(&plan->arena, *names, directories + 1))
                    load_entry(&loader, *directories, *names, 0);
        }
    }
}
