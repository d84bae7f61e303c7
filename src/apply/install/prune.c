// There is no inventory that could go stale: every kind that the server has is searched by label.
#include "apply/install/prune.h"

#include "apply/install/users.h"
#include "base/names.h"
#include "base/str.h"
#include "kube/name.h"

#define LOCAL_CONFIG_ANNOTATION "config.kubernetes.io/local-config"
#define OWNER_FIELDS "metadata.namespace metadata.ownerReferences"
#define CANDIDATE_FIELDS                                                                           \
    "metadata.name metadata.namespace metadata.uid metadata.deletionTimestamp "                    \
    "metadata.labels[" BUNDLE_LABEL "] metadata.labels[" MANAGED_BY_LABEL "] "                     \
    "metadata.annotations[" SOURCE_ANNOTATION "] "                                                 \
    "metadata.annotations[" LOCAL_CONFIG_ANNOTATION "] " APPLIER_FIELDS

enum { LONGEST_OWNER_PATH = 4096 }; // no object that exists has a longer one

struct pruner {
    const struct installer *installer;
    struct apply_plan *plan;
    enum cluster_role role;
    struct cluster *cluster;
    const char *namespace;             // NULL is the whole cluster
    struct map spared, owners_of_data; // by UID
    struct map owner_paths;            // of the owners that have been met
    struct json unread_owners;         // an array of such paths
    struct buf unsearched;
};

// The search of one kind.
struct search {
    struct pruner *pruner;
    const char *api_version;
    const struct json *resource;
};

bool kind_holds_data(const char *api_version, const char *kind)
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
static struct bundle *find_bundle(const struct apply_plan *plan, const struct json *object)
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

static void fail(struct pruner *pruner, const char *what, const struct kube_answer *answer)
{
    struct bundle *first = LIST_FIRST(&pruner->plan->bundles, struct bundle);
    if (pruner->cluster->lost)
        apply_plan_problem(pruner->plan, first, pruner->cluster->reason, "%s", answer->message);
    else
        apply_plan_problem(pruner->plan, first, "NotPruned", "prune: %s: %s", what,
                           answer->message);
}

// A 403 or a 503 for one kind does not fail the prune: a user who may not list a kind is unlikely
// to have applied it, and a broken add-on API is common.
static void pass_over(struct pruner *pruner, const char *what, const struct kube_answer *answer)
{
    if (answer->status == 403 || answer->status == 503)
        buf_printf(&pruner->unsearched, "%s%s", pruner->unsearched.length ? ", " : "", what);
    else if (answer->status != 404)
        fail(pruner, what, answer);
}

// Notes why, if so.
static bool must_keep(struct pruner *pruner, const struct manifest *gone, const struct json *object)
{
    struct arena *arena = &pruner->plan->arena;
    const char *local =
        json_string(json_member(json_get(object, "metadata.annotations"), LOCAL_CONFIG_ANNOTATION));
    const char *why = NULL, *user = NULL;
    struct kube_answer answer = {0};
    if (kind_holds_data(gone->api_version, gone->kind) ||
        map_get(&pruner->owners_of_data, gone->uid))
        why = "it may hold data";
    else if (local && !str_eq(local, "false")) // an older release applied those
        why = "it is annotated " LOCAL_CONFIG_ANNOTATION;
    else
        answer = users_find(pruner->cluster, arena, gone, &user);
    if (user)
        why = str_join(arena, user, " still uses it", NULL);
    if (answer.message)
        fail(pruner, "find what is in use", &answer);
    else if (why)
        apply_plan_note(pruner->plan, gone->bundle, "%s is no longer shipped, but is kept: %s",
                        manifest_title(arena, gone), why);
    return why || answer.message;
}

static void consider(void *context, const struct json *object)
{
    const struct search *search = context;
    struct pruner *pruner = search->pruner;
    const char *api_version = search->api_version;
    const struct json *resource = search->resource;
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
    if (must_keep(pruner, gone, object))
        return;
    if (!pruner->installer->dry_run) {
        const char *path = kube_path(arena, api_version, json_get_string(resource, "name"),
                                     gone->namespace, gone->name);
        struct kube_answer answer = cluster_send(
            pruner->cluster, arena, "DELETE", path,
            json_build(arena, "{propagationPolicy: Background, preconditions: {uid: %s}}", uid));
        if (answer.message && answer.status != 404) {
            apply_plan_problem(pruner->plan, bundle, "NotPruned",
                               "prune %s: %s; run the command again", manifest_title(arena, gone),
                               answer.message);
            return;
        }
        install_announce(pruner->installer, gone);
    }
    list_append(&pruner->plan->manifests, &gone->link);
}

static const char *list_path(struct arena *arena, const struct pruner *pruner,
                             const char *api_version, const struct json *resource)
{
    return kube_path(arena, api_version, json_get_string(resource, "name"),
                     json_get_bool(resource, "namespaced") ? pruner->namespace : NULL, NULL);
}

// Fails the prune if an object cannot be read, since its ownerReferences might tie a volume to
// something that would be pruned.
static void require_answer(struct pruner *pruner, const struct kube_answer *answer)
{
    if (answer->message && answer->status != 404)
        fail(pruner, "find what owns data", answer);
}

static bool is_api_version(struct arena *arena, const char *text)
{
    const char *slash = strchr(text, '/');
    return slash ? kube_is_name(arena_strndup(arena, text, (size_t)(slash - text))) &&
                       kube_is_label_name(slash + 1)
                 : kube_is_label_name(text);
}

static bool has_verb(const struct json *resource, const char *verb)
{
    JSON_FOREACH (each, json_member(resource, "verbs"))
        if (str_eq(json_string(each), verb))
            return true;
    return false;
}

// NULL if no such object can exist. A tenant may write anything into a reference.
static const char *owner_path(struct pruner *pruner, struct arena *arena, const struct json *owner,
                              const char *namespace)
{
    const char *version = str_or(json_get_string(owner, "apiVersion"), "v1");
    const char *name = json_get_string(owner, "name");
    if (!is_api_version(arena, version) || str_empty(name) || strpbrk(name, "/%") ||
        str_eq(name, ".") || str_eq(name, ".."))
        return NULL;
    struct kube_answer served = cluster_discover(pruner->cluster, version);
    const struct json *kind = discovery_find_kind(served.body, json_get_string(owner, "kind"));
    require_answer(pruner, &served);
    if (!has_verb(kind, "get"))
        return NULL;
    bool is_namespaced = json_get_bool(kind, "namespaced");
    const char *path = kube_path(arena, version, json_get_string(kind, "name"),
                                 is_namespaced ? namespace : NULL, name);
    return strlen(path) <= LONGEST_OWNER_PATH ? path : NULL;
}

static void note_owners(void *context, const struct json *object)
{
    struct pruner *pruner = context;
    struct arena *arena = &pruner->plan->arena;
    JSON_FOREACH (owner, json_get(object, "metadata.ownerReferences")) {
        auto_arena struct arena scratch = {0};
        const char *uid = str_or(json_get_string(owner, "uid"), "");
        if (strlen(uid) <= KUBE_LONGEST_NAME && !map_get(&pruner->owners_of_data, uid))
            map_put(&pruner->owners_of_data, arena_strdup(arena, uid), pruner);
        const char *path =
            owner_path(pruner, &scratch, owner, json_get_string(object, "metadata.namespace"));
        if (!path || map_get(&pruner->owner_paths, path))
            continue;
        struct json *unread = json_build(arena, "%s", path);
        map_put(&pruner->owner_paths, unread->text, unread);
        json_append(&pruner->unread_owners, unread);
    }
}

// Kubernetes' garbage collector deletes an object along with its owner, so the owners of owners
// count too. The array grows during the loop, since a chain of owners may be too long for
// recursion.
static void follow_owners(struct pruner *pruner)
{
    JSON_FOREACH (path, &pruner->unread_owners) {
        auto_arena struct arena scratch = {0};
        struct kube_answer answer =
            cluster_get_fields(pruner->cluster, &scratch, path->text, OWNER_FIELDS);
        require_answer(pruner, &answer);
        note_owners(pruner, answer.body);
    }
    pruner->unread_owners = (struct json){0};
    map_free(&pruner->owner_paths);
    pruner->owner_paths = (struct map){0};
}

static void find_owners_of_data(struct pruner *pruner)
{
    // The versions of one kind follow each other, and the first that is served is enough.
    static const char *const kinds[][2] = {
        {"apiextensions.k8s.io/v1", "CustomResourceDefinition"},
        {"v1", "Namespace"},
        {"v1", "PersistentVolumeClaim"},
        {"v1", "PersistentVolume"},
        {"snapshot.storage.k8s.io/v1", "VolumeSnapshot"},
        {"snapshot.storage.k8s.io/v1", "VolumeSnapshotContent"},
        {"groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshot"},
        {"groupsnapshot.storage.k8s.io/v1beta2", "VolumeGroupSnapshot"},
        {"groupsnapshot.storage.k8s.io/v1beta1", "VolumeGroupSnapshot"},
        {"groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshotContent"},
        {"groupsnapshot.storage.k8s.io/v1beta2", "VolumeGroupSnapshotContent"},
        {"groupsnapshot.storage.k8s.io/v1beta1", "VolumeGroupSnapshotContent"},
    };
    const char *last_served = NULL;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (str_eq(kinds[i][1], last_served))
            continue;
        auto_arena struct arena arena = {0};
        struct kube_answer answer = cluster_discover(pruner->cluster, kinds[i][0]);
        const struct json *resource = discovery_find_kind(answer.body, kinds[i][1]);
        if (resource)
            last_served = kinds[i][1];
        if (resource && is_in_reach(pruner, resource))
            answer = cluster_each(pruner->cluster, &arena,
                                  list_path(&arena, pruner, kinds[i][0], resource), OWNER_FIELDS,
                                  note_owners, pruner);
        // A role from before group snapshots will do: a group's members still lead to it.
        if (answer.status != 403 || !str_after(kinds[i][1], "VolumeGroup"))
            require_answer(pruner, &answer);
    }
    follow_owners(pruner);
}

static void search_kind(struct pruner *pruner, const char *api_version, const struct json *resource)
{
    auto_arena struct arena arena = {0};
    const char *plural = json_get_string(resource, "name");
    if (!plural || !has_verb(resource, "list") || !has_verb(resource, "delete") ||
        !is_in_reach(pruner, resource))
        return;
    const char *selector = pruner->role == CLUSTER_MANAGEMENT ? BUNDLE_LABEL "," HOSTED_LABEL
                                                              : BUNDLE_LABEL ",!" HOSTED_LABEL;
    const char *path = str_join(&arena, list_path(&arena, pruner, api_version, resource),
                                "?labelSelector=", kube_escape(&arena, selector), NULL);
    struct kube_answer answer =
        cluster_each(pruner->cluster, &arena, path, CANDIDATE_FIELDS, consider,
                     &(struct search){pruner, api_version, resource});
    if (answer.message)
        pass_over(pruner, plural, &answer);
}

// `seen` holds the group's kinds that an earlier version has covered.
static void search_version(struct pruner *pruner, const char *api_version, struct map *seen)
{
    struct kube_answer served = cluster_discover(pruner->cluster, api_version);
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
    struct kube_answer answer = cluster_get(pruner->cluster, &arena, "/apis");
    struct json *groups = json_member(answer.body, "groups");
    if (answer.message)
        fail(pruner, "list the API groups", &answer);
    find_owners_of_data(pruner);
    if (!json_is(groups, JSON_ARRAY) || apply_plan_has_problems(pruner->plan))
        return;
    json_append(groups, json_build(&arena, "{versions: [{groupVersion: v1}]}"));
    JSON_FOREACH (group, groups) {
        struct map seen = {0};
        JSON_FOREACH (version, json_member(group, "versions"))
            search_version(pruner, str_or(json_get_string(version, "groupVersion"), "v1"), &seen);
        map_free(&seen);
    }
}

static struct pruner pruner_of(const struct installer *installer)
{
    struct pruner pruner = {.installer = installer, .plan = installer->plan};
    LIST_FOREACH (struct manifest, manifest, &pruner.plan->manifests)
        if (manifest->uid)
            map_put(&pruner.spared, manifest->uid, manifest);
    return pruner;
}

void prune_note_old_claims(const struct installer *installer)
{
    bool has_new_claim = false;
    LIST_FOREACH (struct manifest, manifest, &installer->plan->manifests)
        has_new_claim |= manifest->outcome == OUTCOME_CREATED &&
                         manifest_is(manifest, "", "PersistentVolumeClaim");
    if (!has_new_claim)
        return;
    auto_arena struct arena arena = {0};
    struct pruner pruner = pruner_of(installer);
    const struct json *resource = json_build(&arena, "{kind: PersistentVolumeClaim}");
    cluster_each(installer->clusters, &arena,
                 "/api/v1/persistentvolumeclaims?labelSelector=" BUNDLE_LABEL, CANDIDATE_FIELDS,
                 consider, &(struct search){&pruner, "v1", resource});
    map_free(&pruner.spared);
}

void prune(const struct installer *installer, const char *management_namespace)
{
    struct pruner pruner = pruner_of(installer);
    for (pruner.role = 0; pruner.role < CLUSTER_ROLES; pruner.role++) {
        pruner.cluster = &installer->clusters[pruner.role];
        pruner.namespace = pruner.role == CLUSTER_MANAGEMENT ? management_namespace : NULL;
        if (pruner.cluster->api.client && pruner.plan->bundles.first)
            search_cluster(&pruner);
    }
    if (pruner.unsearched.length)
        apply_plan_note(pruner.plan, LIST_FIRST(&pruner.plan->bundles, struct bundle),
                        "not searched for objects to prune, being forbidden or unavailable: %s",
                        pruner.unsearched.data);
    buf_free(&pruner.unsearched);
    map_free(&pruner.spared);
    map_free(&pruner.owners_of_data);
}
