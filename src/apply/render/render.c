#include "apply/render/render.h"

#include <strings.h>

#include "apply/extend.h"
#include "apply/render/image.h"
#include "apply/render/own_manifests.h"
#include "apply/render/template.h"
#include "apply/render/values.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/yaml.h"

#define NO_PLATFORM "none"
#define MANAGEMENT_POD_FILE "common/management-pod.yaml"

enum { MAX_CA_BUNDLE = 1000 * 1000 }; // what a ConfigMap holds

struct rendering {
    const struct render_request *request;
    const struct config_bundles *settings;
    struct apply_plan *plan;
    struct arena *arena;
    struct catalog catalog;
    struct json *references; // of the release payload
    struct json *scope;
};

bool render_is_partial(const struct render_request *request)
{
    return strv_length(request->bundles) || strv_length(request->files);
}

// Takes Orlop's name for a platform, OpenShift's, or its bundle's, in any case.
static int name_platform(struct rendering *rendering, const char *given, struct err *err)
{
    struct json *known = json_build(rendering->arena, "{%s: null}", NO_PLATFORM);
    JSON_FOREACH (bundle, rendering->catalog.bundles) {
        const char *name = json_get_string(bundle, "platform.name");
        if (!name)
            continue;
        json_set(known, name, json_new(rendering->arena, JSON_NULL));
        const char *type = str_or(json_get_string(bundle, "platform.infrastructure"), name);
        if (!strcasecmp(given, name) || !strcasecmp(given, type) || !strcasecmp(given, bundle->key))
            given = name;
    }
    rendering->plan->platform = strcasecmp(given, NO_PLATFORM) ? given : NO_PLATFORM;
    return catalog_check_name(known, "platform", rendering->plan->platform, err);
}

static int check_names(const struct rendering *rendering, struct err *err)
{
    const struct json *bundles = rendering->catalog.bundles;
    const char *const *lists[] = {rendering->request->bundles, rendering->settings->names};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const char *const *name = lists[i]; name && *name; name++)
            if (catalog_check_name(bundles, "bundle", *name, err) < 0)
                return err_code(err);
    struct json *images = json_new(rendering->arena, JSON_OBJECT);
    JSON_FOREACH (bundle, bundles)
        JSON_FOREACH (image, json_member(bundle, "images"))
            json_set(images, image->key, json_new(rendering->arena, JSON_NULL));
    JSON_FOREACH (image, rendering->settings->images)
        if (catalog_check_name(images, "image", image->key, err) < 0)
            return err_code(err);
    return 0;
}

static int read_ca_bundle(const char *path, struct buf *text, struct err *err)
{
    if (file_read(AT_FDCWD, path, MAX_CA_BUNDLE, text, err) < 0)
        return err_wrap(err, "caBundle");
    // The file goes into a ConfigMap, where a private key would be public.
    if (!strstr(buf_text(text), "-----BEGIN CERTIFICATE-----") || strstr(text->data, "PRIVATE KEY"))
        return err_set(err, -EINVAL, "caBundle: %s must hold PEM certificates and no key", path);
    return 0;
}

// The pools that get classes of their own. The class orlop serves the pool default, unless another
// has taken its place.
static struct json *pool_names(struct arena *arena, const struct config *config)
{
    struct json *names =
        json_build(arena, "[%s]", config->default_pool ? CONFIG_DEFAULT_POOL : NULL);
    for (size_t i = 0; i < config->pools.count; i++)
        json_append(names, json_build(arena, "%s", config->pools.each[i].name));
    return names;
}

// What every bundle's templates may name. The settings win over the cluster's facts.
static int build_scope(struct rendering *rendering, const struct json *facts, struct err *err)
{
    const struct config_bundles *settings = rendering->settings;
    const struct render_request *request = rendering->request;
    auto_buf struct buf ca_bundle = {0};
    if (settings->ca_bundle && read_ca_bundle(settings->ca_bundle, &ca_bundle, err) < 0)
        return err_code(err);
    struct json *own =
        json_build(rendering->arena,
                   "{platform: %s, hosted: %d, managementNamespace: %s, hostpath: %d, "
                   "sharedResource: %d, nodeKubeletDir: %s, "
                   "httpProxy: %s, httpsProxy: %s, noProxy: %s, caBundle: %s}",
                   rendering->plan->platform, request->management_namespace != NULL,
                   request->management_namespace, request->config->hostpath,
                   request->config->shared_resource == CONFIG_ON, request->config->kubelet_dir,
                   settings->http_proxy, settings->https_proxy, settings->no_proxy, ca_bundle.data);
    rendering->scope =
        json_build(rendering->arena, "{managementNamespace: null, nodeKubeletDir: null, httpProxy: "
                                     "null, httpsProxy: null, noProxy: null, caBundle: null, "
                                     "infrastructure: null, node: null}");
    json_set(own, "managementPriorityClass",
             request->management_namespace
                 ? json_build(rendering->arena, "%s", HYPERSHIFT_PRIORITY_CLASS)
                 : json_new(rendering->arena, JSON_NULL));
    json_set(own, "pools", pool_names(rendering->arena, request->config));
    const struct json *layers[] = {facts, own};
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        JSON_FOREACH (fact, layers[i])
            json_set(rendering->scope, arena_strdup(rendering->arena, fact->key),
                     json_copy(rendering->arena, fact));
    return 0;
}

static int prepare(struct rendering *rendering, const struct render_request *request,
                   const struct json *facts, struct apply_plan *plan, struct err *err)
{
    const struct config_bundles *settings = &request->config->bundles;
    *rendering = (struct rendering){request, settings, plan, &plan->arena,
                                    .catalog = catalog_load(&plan->arena)};
    const char *platform = settings->platform;
    if (!platform)
        platform =
            catalog_find_platform(&rendering->catalog, "infrastructure",
                                  json_get_string(facts, "infrastructure.platformStatus.type"));
    // An Infrastructure object overrides the Node's providerID, even where it says None.
    if (!platform && !json_get_string(facts, "infrastructure.platformStatus.type"))
        platform = catalog_find_platform(&rendering->catalog, "providerID",
                                         json_get_string(facts, "node.providerID"));
    if (name_platform(rendering, str_or(platform, NO_PLATFORM), err) < 0 ||
        check_names(rendering, err) < 0 || values_check(&rendering->catalog, settings, err) < 0)
        return err_code(err);
    if (settings->image_references &&
        image_references_read(&plan->arena, settings->image_references, &rendering->references,
                              err) < 0)
        return err_code(err);
    return build_scope(rendering, facts, err);
}

int render_check(const struct render_request *request, struct err *err)
{
    struct rendering rendering;
    struct apply_plan plan = {0};
    int r = prepare(&rendering, request, NULL, &plan, err);
    arena_free(&plan.arena);
    return r;
}

static bool is_chosen(const struct rendering *rendering, const struct json *spec)
{
    if (render_is_partial(rendering->request))
        return strv_contains(rendering->request->bundles, spec->key);
    if (str_eq(rendering->request->added_bundle, spec->key))
        return true;
    if (rendering->settings->names)
        return strv_contains(rendering->settings->names, spec->key);
    return str_eq(json_get_string(spec, "platform.name"), rendering->plan->platform) ||
           template_holds(rendering->arena, rendering->scope, json_member(spec, "automatic"));
}

static bool is_needed(const struct rendering *rendering, const struct json *spec)
{
    JSON_FOREACH (other, rendering->catalog.bundles)
        if (strv_contains(json_get_strings(rendering->arena, other, "requires"), spec->key) &&
            is_chosen(rendering, other))
            return true;
    return is_chosen(rendering, spec);
}

static int add_images(const struct rendering *rendering, const struct json *spec,
                      struct json *scope, struct err *err)
{
    struct json *images = json_new(rendering->arena, JSON_OBJECT);
    JSON_FOREACH (pinned, json_member(spec, "images")) {
        const char *reference;
        if (image_choose(rendering->arena, rendering->settings, rendering->references, pinned,
                         &reference, err) < 0)
            return err_code(err);
        json_set(images, pinned->key, json_build(rendering->arena, "%s", reference));
    }
    json_set(scope, "images", images);
    return 0;
}

static int expand_file(struct arena *arena, const struct json *file, const struct json *scope,
                       struct json **ret, struct err *err)
{
    if (yaml_read(arena, file->key, file->text, file->length, ret, err) < 0)
        return err_code(err);
    if (template_expand(arena, scope, *ret, ret, err) < 0)
        return err_set(err, -EINVAL, "%s:%s", file->key, err->msg);
    return 0;
}

static int add_management_settings(const struct rendering *rendering, struct json *deployment,
                                   struct err *err)
{
    struct arena *arena = rendering->arena;
    struct json *settings, *scope = json_build(arena, "{managementNamespace: %s, deployment: %s}",
                                               rendering->request->management_namespace,
                                               json_get_string(deployment, "metadata.name"));
    if (expand_file(arena, json_member(rendering->catalog.files, MANAGEMENT_POD_FILE), scope,
                    &settings, err) < 0)
        return err_code(err);
    object_extend(arena, deployment, settings->first);
    return 0;
}

static int add_file(const struct rendering *rendering, struct bundle *bundle,
                    const struct json *file, const struct json *scope, struct err *err)
{
    struct json *documents;
    if (expand_file(rendering->arena, file, scope, &documents, err) < 0)
        return err_code(err);
    JSON_FOREACH (document, documents) {
        bool moves = rendering->request->management_namespace &&
                     str_eq(json_string(json_member(document, "$cluster")), "management");
        json_set(document, "$cluster", NULL);
        if (moves && str_eq(json_get_string(document, "kind"), "Deployment") &&
            add_management_settings(rendering, document, err) < 0)
            return err_code(err);
        apply_plan_add_document(rendering->plan, bundle, file->key, document,
                                moves ? CLUSTER_MANAGEMENT : CLUSTER_GUEST);
    }
    return 0;
}

static int add_objects(const struct rendering *rendering, struct bundle *bundle,
                       const struct json *spec, struct err *err)
{
    struct arena *arena = rendering->arena;
    struct json *scope = json_copy(arena, rendering->scope);
    JSON_FOREACH (constant, json_member(spec, "constants"))
        json_set(scope, constant->key, json_copy(arena, constant));
    int r = values_resolve(arena, spec, rendering->settings, scope, err);
    if (template_holds(arena, scope, json_member(spec, "emptyIf")))
        return 0;
    struct json *notes = json_member(spec, "notes");
    if (r < 0 || add_images(rendering, spec, scope, err) < 0 ||
        (notes && template_expand(arena, scope, notes, &notes, err) < 0))
        return err_code(err);
    JSON_FOREACH (note, notes)
        apply_plan_note(rendering->plan, bundle, "%s", note->text);
    const char *directory = arena_printf(arena, "%s/", spec->key);
    const char *const *includes = json_get_strings(arena, spec, "include");
    JSON_FOREACH (file, rendering->catalog.files) {
        const char *name = str_after(file->key, directory);
        bool belongs = name ? !str_eq(name, "bundle.yaml") : strv_contains(includes, file->key);
        if (belongs && add_file(rendering, bundle, file, scope, err) < 0)
            return err_code(err);
    }
    return 0;
}

static void add_bundles(const struct rendering *rendering, bool of_platforms)
{
    JSON_FOREACH (spec, rendering->catalog.bundles) {
        if ((json_member(spec, "platform") != NULL) != of_platforms || !is_needed(rendering, spec))
            continue;
        struct bundle *bundle =
            apply_plan_add_bundle(rendering->plan, spec->key,
                                  str_or(json_get_string(spec, "conditionPrefix"), spec->key));
        bundle->embedded = true;
        struct err err;
        if (add_objects(rendering, bundle, spec, &err) < 0)
            apply_plan_problem(rendering->plan, bundle, "BadSettings", "%s", err.msg);
    }
}

void render(const struct render_request *request, const struct json *facts, struct apply_plan *plan)
{
    struct rendering rendering;
    struct err err;
    if (prepare(&rendering, request, facts, plan, &err) < 0) {
        apply_plan_problem(plan, apply_plan_add_bundle(plan, "settings", "Settings"), "BadSettings",
                           "%s", err.msg);
        return;
    }
    // A platform's bundle comes first, which makes its class the default.
    add_bundles(&rendering, true);
    add_bundles(&rendering, false);
    if (strv_length(request->files))
        own_manifests_add_paths(plan, request->files);
    else if (!render_is_partial(request))
        own_manifests_add_drop_ins(plan, rendering.settings->manifest_dirs);
    apply_plan_finish(plan);
}
