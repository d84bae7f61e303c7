// There is no inventory that could go stale: every kind that the server has is searched by label.
#include "apply/prune.h"

#include "base/names.h"
#include "base/str.h"

struct pruner {
    const struct installer *installer;
    struct plan *plan;
    enum cluster_role role;
    struct cluster *cluster;
    const char *namespace;             // NULL is the whole cluster
    struct map spared, owners_of_data; // by UID
    struct buf unsearched;
};

// Deleting one of these can destroy data.
static bool is_never_pruned(const char *api_version, const char *kind)
{
    static const char *const kinds[] = {"CustomResourceDefinition",
                                        "Namespace",
                                        "PersistentVolumeClaim",
                                        "PersistentVolume",
                                        "VolumeSnapshot",
                                        "VolumeSnapshotContent",
                                        NULL};
    return strv_contains(kinds, kind) || (str_after(api_version, "groupsnapshot.storage.k8s.io/") &&
                                          !str_ends_with(kind, "Class"));
}

bool was_applied_by_orlop(const struct json *object)
{
    JSON_FOREACH (entry, json_get(object, "metadata.managedFields"))
        if (str_eq(json_get_string(entry, "manager"), FIELD_MANAGER) &&
            str_eq(json_get_string(entry, "operation"), "Apply"))
            return true;
    return false;
}

// The plan's bundle that the object came from, or NULL.
static struct bundle *find_bundle(const struct plan *plan, const struct json *object)
{
    const char *name = json_string(json_member(json_get(object, "metadata.labels"), BUNDLE_LABEL));
    const struct json *source =
        json_member(json_get(object, "metadata.annotations"), SOURCE_ANNOTATION);
    bool same_source = !str_eq(name, FILES_BUNDLE);
    JSON_FOREACH (given, plan->sources)
        same_source |= json_equal(given, source);
    LIST_FOREACH (struct bundle, bundle, &plan->bundles)
        if (same_source && str_eq(bundle->name, name))
            return bundle;
    return NULL;
}

static bool is_in_reach(const struct pruner *pruner, const struct json *resource)
{
    return !pruner->namespace || json_get_bool(resource, "namespaced");
}

static void fail(struct pruner *pruner, const char *what, const struct answer *answer)
{
    struct bundle *first = LIST_FIRST(&pruner->plan->bundles, struct bundle);
    if (pruner->cluster->lost)
        plan_problem(pruner->plan, first, pruner->cluster->reason, "%s", answer->message);
    else
        plan_problem(pruner->plan, first, "NotPruned", "prune: %s: %s", what, answer->message);
}

// A user who may not list a kind has hardly applied it, and a broken add-on API is common.
static void pass_over(struct pruner *pruner, const char *what, const struct answer *answer)
{
    if (answer->status == 403 || answer->status == 503)
        buf_printf(&pruner->unsearched, "%s%s", pruner->unsearched.length ? ", " : "", what);
    else if (answer->status != 404)
        fail(pruner, what, answer);
}

static void consider(struct pruner *pruner, const char *api_version, const struct json *resource,
                     const struct json *object)
{
    struct arena *arena = &pruner->plan->arena;
    struct bundle *bundle = find_bundle(pruner->plan, object);
    const char *uid = json_get_string(object, "metadata.uid");
    if (!bundle || !uid || map_get(&pruner->spared, uid) || !was_applied_by_orlop(object) ||
        json_get(object, "metadata.deletionTimestamp") ||
        (bundle->embedded && install_is_foreign(object)))
        return;
    struct manifest *gone = ARENA_NEW(arena, struct manifest);
    *gone = (struct manifest){
        .api_version = arena_strdup(arena, api_version),
        .kind = arena_strdup(arena, json_get_string(resource, "kind")),
        .name = arena_strdup(arena, json_get_string(object, "metadata.name")),
        .namespace = arena_strdup(arena, json_get_string(object, "metadata.namespace")),
        .uid = arena_strdup(arena, uid),
        .bundle = bundle,
        .cluster = pruner->role,
        .outcome = OUTCOME_PRUNED,
        .settled = true,
    };
    map_put(&pruner->spared, gone->uid, gone); // some kinds are served in two groups
    if (is_never_pruned(api_version, gone->kind) || map_get(&pruner->owners_of_data, uid)) {
        plan_note(pruner->plan, bundle, "%s is no longer shipped, but is kept: it may hold data",
                  manifest_title(arena, gone));
        return;
    }
    if (!pruner->installer->dry_run) {
        const char *path = kube_path(arena, api_version, json_get_string(resource, "name"),
                                     gone->namespace, gone->name);
        struct answer answer = cluster_send(
            pruner->cluster, arena, "DELETE", path,
            json_build(arena, "{propagationPolicy: Background, preconditions: {uid: %s}}", uid));
        if (answer.message && answer.status != 404) {
            plan_problem(pruner->plan, bundle, "NotPruned", "prune %s: %s",
                         manifest_title(arena, gone), answer.message);
            return;
        }
        install_announce(pruner->installer, gone);
    }
    list_append(&pruner->plan->manifests, &gone->link);
}

typedef void visit_fn(struct pruner *pruner, const char *api_version, const struct json *resource,
                      const struct json *object);

// Returns the failure, in the plan's arena, or an answer without a message.
static struct answer visit_all(struct pruner *pruner, const char *api_version,
                               const struct json *resource, const char *selector, visit_fn *visit)
{
    struct arena *arena = &pruner->plan->arena;
    const char *next = "";
    do {
        auto_arena struct arena scratch = {0};
        const char *namespace = json_get_bool(resource, "namespaced") ? pruner->namespace : NULL;
        const char *path =
            kube_path(&scratch, api_version, json_get_string(resource, "name"), namespace, NULL);
        struct answer page =
            cluster_get(pruner->cluster, &scratch,
                        arena_printf(&scratch, "%s?labelSelector=%s&limit=100&continue=%s", path,
                                     kube_escape(&scratch, selector), kube_escape(&scratch, next)));
        if (page.message)
            return (struct answer){page.status, NULL, arena_strdup(arena, page.message)};
        JSON_FOREACH (object, json_member(page.body, "items"))
            visit(pruner, api_version, resource, object);
        next = arena_strdup(arena, json_get_string(page.body, "metadata.continue"));
    } while (!str_empty(next));
    return (struct answer){0};
}

// Whatever cannot be read might be what links data to an object that would be pruned.
static void require_answer(struct pruner *pruner, const struct answer *answer)
{
    if (answer->message && answer->status != 404)
        fail(pruner, "find what owns data", answer);
}

// Kubernetes deletes an object along with its owner, and that with its own.
static void note_owners(struct pruner *pruner, const char *api_version, const struct json *resource,
                        const struct json *object)
{
    (void)api_version, (void)resource;
    JSON_FOREACH (owner, json_get(object, "metadata.ownerReferences")) {
        auto_arena struct arena scratch = {0};
        char *uid = arena_strdup(&pruner->plan->arena, str_or(json_get_string(owner, "uid"), ""));
        if (map_put(&pruner->owners_of_data, uid, uid))
            continue;
        const char *version = str_or(json_get_string(owner, "apiVersion"), "v1");
        struct answer served = cluster_discover(pruner->cluster, version);
        const struct json *kind = discovery_find_kind(served.body, json_get_string(owner, "kind"));
        require_answer(pruner, &served);
        if (!kind)
            continue;
        const char *namespace = json_get_bool(kind, "namespaced")
                                    ? json_get_string(object, "metadata.namespace")
                                    : NULL;
        const char *path = kube_path(&scratch, version, json_get_string(kind, "name"), namespace,
                                     json_get_string(owner, "name"));
        struct answer answer = cluster_get(pruner->cluster, &scratch, path);
        require_answer(pruner, &answer);
        note_owners(pruner, version, kind, answer.body);
    }
}

static void find_owners_of_data(struct pruner *pruner)
{
    static const char *const kinds[][2] = {
        {"apiextensions.k8s.io/v1", "CustomResourceDefinition"},
        {"v1", "Namespace"},
        {"v1", "PersistentVolumeClaim"},
        {"v1", "PersistentVolume"},
        {"snapshot.storage.k8s.io/v1", "VolumeSnapshot"},
        {"snapshot.storage.k8s.io/v1", "VolumeSnapshotContent"},
    };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        struct answer answer = cluster_discover(pruner->cluster, kinds[i][0]);
        const struct json *resource = discovery_find_kind(answer.body, kinds[i][1]);
        if (resource && is_in_reach(pruner, resource))
            answer = visit_all(pruner, kinds[i][0], resource, "", note_owners);
        require_answer(pruner, &answer);
    }
}

static void search_kind(struct pruner *pruner, const char *api_version, const struct json *resource)
{
    auto_arena struct arena arena = {0};
    const char *plural = json_get_string(resource, "name");
    const char *const *verbs = json_get_strings(&arena, resource, "verbs");
    if (!plural || !strv_contains(verbs, "list") || !strv_contains(verbs, "delete") ||
        !is_in_reach(pruner, resource))
        return;
    const char *selector = pruner->role == CLUSTER_MANAGEMENT ? BUNDLE_LABEL "," HOSTED_LABEL
                                                              : BUNDLE_LABEL ",!" HOSTED_LABEL;
    struct answer answer = visit_all(pruner, api_version, resource, selector, consider);
    if (answer.message)
        pass_over(pruner, plural, &answer);
}

// `seen` holds the group's kinds that an earlier version has covered.
static void search_version(struct pruner *pruner, const char *api_version, struct map *seen)
{
    struct answer served = cluster_discover(pruner->cluster, api_version);
    if (served.message) {
        pass_over(pruner, api_version, &served);
        return;
    }
    JSON_FOREACH (resource, json_member(served.body, "resources"))
        if (!map_put(seen, str_or(json_get_string(resource, "name"), ""), resource))
            search_kind(pruner, api_version, resource);
}

static void search_cluster(struct pruner *pruner)
{
    auto_arena struct arena arena = {0};
    struct answer answer = cluster_get(pruner->cluster, &arena, "/apis");
    struct json *groups = json_member(answer.body, "groups");
    if (answer.message)
        fail(pruner, "list the API groups", &answer);
    find_owners_of_data(pruner);
    if (!json_is(groups, JSON_ARRAY) || plan_has_problems(pruner->plan))
        return;
    json_append(groups, json_build(&arena, "{versions: [{groupVersion: v1}]}"));
    JSON_FOREACH (group, groups) {
        struct map seen = {0};
        JSON_FOREACH (version, json_member(group, "versions"))
            search_version(pruner, str_or(json_get_string(version, "groupVersion"), "v1"), &seen);
        map_free(&seen);
    }
}

void prune(const struct installer *installer, const char *management_namespace)
{
    struct pruner pruner = {.installer = installer, .plan = installer->plan};
    LIST_FOREACH (struct manifest, manifest, &pruner.plan->manifests)
        if (manifest->uid)
            map_put(&pruner.spared, manifest->uid, manifest);
    for (pruner.role = 0; pruner.role < CLUSTER_ROLES; pruner.role++) {
        pruner.cluster = &installer->clusters[pruner.role];
        pruner.namespace = pruner.role == CLUSTER_MANAGEMENT ? management_namespace : NULL;
        if (pruner.cluster->client && pruner.plan->bundles.first)
            search_cluster(&pruner);
    }
    if (pruner.unsearched.length)
        plan_note(pruner.plan, LIST_FIRST(&pruner.plan->bundles, struct bundle),
                  "not searched for objects to prune, being forbidden or unavailable: %s",
                  pruner.unsearched.data);
    buf_free(&pruner.unsearched);
    map_free(&pruner.spared);
    map_free(&pruner.owners_of_data);
}
