#include "tasks/uninstall.h"

#include "apply/install/prune.h"
#include "apply/plan.h"
#include "base/str.h"
#include "kube/name.h"
#include "model/kinds.h"

#define RBAC "rbac.authorization.k8s.io/v1"
#define ADMISSION "admissionregistration.k8s.io/v1"
#define KIND(version, name, resource)                                                              \
    {                                                                                              \
        .api_version = (version), .kind = (name), .plural = (resource)                             \
    }

#define NAME_FIELDS "metadata.name metadata.namespace "
#define DRIVER_FIELDS NAME_FIELDS "spec.csi.driver spec.driver "

enum { MOST_ROUNDS = 5, SETTLE_MS = 500 };

// The kinds in the bundles that need the daemon, in the order of deletion: the workers' RBAC goes
// first. CustomResourceDefinitions are not here, since deleting one deletes all its objects.
static const struct kube_kind applied_kinds[] = {
    KIND(RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    KIND(RBAC, "RoleBinding", "rolebindings"),
    KIND(RBAC, "ClusterRole", "clusterroles"),
    KIND(RBAC, "Role", "roles"),
    KIND("v1", "ServiceAccount", "serviceaccounts"),
    KIND("storage.k8s.io/v1", "StorageClass", "storageclasses"),
    KIND(SNAPSHOT_GROUP "/v1", "VolumeSnapshotClass", "volumesnapshotclasses"),
    KIND(GROUP_SNAPSHOT_GROUP "/v1", "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses"),
    KIND("storage.k8s.io/v1", "CSIDriver", "csidrivers"),
    KIND(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    KIND(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
};

struct removal {
    struct kube_sync *api;
    bool dry_run;
    struct json *changes;
    struct map seen;   // "ACTION KIND KEY", to report each once
    struct map served; // "KIND KEY" of the claims, snapshots and groups of Orlop's driver
    unsigned changed;  // in this round
    struct err *err;
};

// One pass over the objects of a kind.
struct sweep {
    struct removal *removal;
    const struct kube_kind *kind;
    const char *policy, *user_path; // for retain
    const struct kube_kind *user_kind;
    bool only_applied; // for delete_object
};

static int sweep_kind(struct sweep sweep, const char *selector, const char *fields,
                      kube_visit_fn *visit)
{
    struct kube_sync *api = sweep.removal->api;
    return kube_sync_each(api, kube_sync_list_path(api, sweep.kind, selector), fields, visit,
                          &sweep, sweep.removal->err);
}

static const char *key_of(struct arena *arena, const struct json *reference)
{
    return kube_key(arena, json_get_string(reference, "namespace"),
                    json_get_string(reference, "name"));
}

// A NULL patch deletes.
static int change(struct removal *removal, const char *action, const struct kube_kind *kind,
                  const struct json *object, const struct json *patch)
{
    struct arena *arena = removal->api->arena;
    const struct json *metadata = json_member(object, "metadata");
    const char *key = key_of(arena, metadata);
    const char *path =
        kube_path(arena, kind->api_version, kind->plural, json_get_string(metadata, "namespace"),
                  json_get_string(metadata, "name"));
    int r = removal->dry_run ? 0
                             : kube_sync_call(removal->api, patch ? "PATCH" : "DELETE", path, patch,
                                              NULL, removal->err);
    removal->changed++;
    if (r == -ENOENT || r == -ESTALE) // the next round looks again
        return 0;
    if (r < 0)
        return err_wrap(removal->err, "%s %s", kind->kind, key);
    char *identity = arena_printf(arena, "%s %s %s", action, kind->kind, key);
    if (!map_put(&removal->seen, identity, identity))
        json_append(removal->changes,
                    json_build(arena, "{action: %s, kind: %s, name: %s}", action, kind->kind, key));
    return 0;
}

static bool is_ours(const struct json *object)
{
    return str_eq(json_get_string(object, "spec.csi.driver"), HOSTPATH_DRIVER) ||
           str_eq(json_get_string(object, "spec.driver"), HOSTPATH_DRIVER);
}

static bool is_retained(const struct json *object)
{
    return !str_eq(json_get_string(object, "spec.persistentVolumeReclaimPolicy"), "Delete") &&
           !str_eq(json_get_string(object, "spec.deletionPolicy"), "Delete");
}

static const char *served_key(struct arena *arena, const struct kube_kind *kind,
                              const struct json *reference)
{
    return arena_printf(arena, "%s %s", kind->kind, str_or(key_of(arena, reference), ""));
}

static int retain(void *context, const struct json *object)
{
    const struct sweep *sweep = context;
    struct removal *removal = sweep->removal;
    struct arena *arena = removal->api->arena;
    if (!is_ours(object))
        return 0;
    const char *user = served_key(arena, sweep->user_kind, json_get(object, sweep->user_path));
    map_put(&removal->served, user, removal);
    return is_retained(object) ? 0
                               : change(removal, "Retained", sweep->kind, object,
                                        json_build(arena, "{spec: {%s: Retain}}", sweep->policy));
}

static int retain_all(struct removal *removal, const struct kube_kind *kind, const char *policy,
                      const struct kube_kind *user_kind, const char *user_path)
{
    return sweep_kind(
        (struct sweep){.removal = removal,
                       .kind = kind,
                       .policy = policy,
                       .user_kind = user_kind,
                       .user_path = user_path},
        NULL, arena_printf(removal->api->arena, DRIVER_FIELDS "spec.%s %s", policy, user_path),
        retain);
}

static int drop_finalizers(void *context, const struct json *object)
{
    static const char *const ours[] = {PV_FINALIZER,
                                       CLAIM_SOURCE_FINALIZER,
                                       SNAPSHOT_SOURCE_FINALIZER,
                                       SNAPSHOT_BOUND_FINALIZER,
                                       CONTENT_FINALIZER,
                                       GROUP_CONTENT_FINALIZER,
                                       GROUP_FINALIZER,
                                       SNAPSHOT_IN_GROUP_FINALIZER,
                                       NULL};
    const struct sweep *sweep = context;
    auto_arena struct arena arena = {0};
    const struct json *metadata = json_member(object, "metadata");
    const struct json *all = json_member(metadata, "finalizers");
    if (!all || !(is_ours(object) ||
                  map_get(&sweep->removal->served, served_key(&arena, sweep->kind, metadata))))
        return 0;
    struct json *patch = json_build(&arena, "{metadata: {resourceVersion: %p, finalizers: []}}",
                                    json_member(metadata, "resourceVersion"));
    struct json *kept = json_get(patch, "metadata.finalizers");
    JSON_FOREACH (finalizer, all)
        if (!strv_contains(ours, finalizer->text))
            json_append(kept, json_copy(&arena, finalizer));
    return kept->length < all->length
               ? change(sweep->removal, "Unfinalized", sweep->kind, object, patch)
               : 0;
}

static int delete_object(void *context, const struct json *object)
{
    const struct sweep *sweep = context;
    bool goes = (!sweep->only_applied || was_applied_by_orlop(object)) &&
                !json_get(object, "metadata.deletionTimestamp");
    return goes ? change(sweep->removal, "Deleted", sweep->kind, object, NULL) : 0;
}

static int delete_matching(struct removal *removal, const struct kube_kind *kind,
                           const char *selector, bool only_applied)
{
    return sweep_kind(
        (struct sweep){.removal = removal, .kind = kind, .only_applied = only_applied}, selector,
        NAME_FIELDS "metadata.deletionTimestamp " APPLIER_FIELDS, delete_object);
}

static int clean_node(void *context, const struct json *node)
{
    struct removal *removal = ((struct sweep *)context)->removal;
    const struct json *patch =
        json_build(removal->api->arena, "{metadata: {labels: {%s: null}, annotations: {%s: null}}}",
                   HOSTPATH_TOPOLOGY_KEY, LOST_CLAIMS_ANNOTATION);
    return change(removal, "Unlabelled", &node_kind, node, patch);
}

static int run_round(struct removal *removal)
{
    const struct kube_kind *const held[] = {
        &pv_kind,      &group_content_kind, &group_snapshot_kind,
        &content_kind, &snapshot_kind,      &claim_kind};
    int r = retain_all(removal, &pv_kind, "persistentVolumeReclaimPolicy", &claim_kind,
                       "spec.claimRef");
    if (r == 0)
        r = retain_all(removal, &group_content_kind, "deletionPolicy", &group_snapshot_kind,
                       "spec.volumeGroupSnapshotRef");
    if (r == 0)
        r = retain_all(removal, &content_kind, "deletionPolicy", &snapshot_kind,
                       "spec.volumeSnapshotRef");
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(applied_kinds); i++)
        r = delete_matching(removal, &applied_kinds[i],
                            "labelSelector=" BUNDLE_LABEL
                            "+in+(snapshot,hostpath,hostpath.groups,shared-resource)",
                            true);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(held); i++)
        r = sweep_kind((struct sweep){.removal = removal, .kind = held[i]}, NULL,
                       DRIVER_FIELDS "metadata.resourceVersion metadata.finalizers",
                       drop_finalizers);
    if (r == 0)
        r = delete_matching(removal, &capacity_kind,
                            "labelSelector=" CAPACITY_DRIVER_LABEL "%3D" HOSTPATH_DRIVER, false);
    if (r == 0)
        r = delete_matching(removal, &lease_kind,
                            "fieldSelector=metadata.name%3Dorlop-snapshot-controller", false);
    if (r == 0)
        r = sweep_kind((struct sweep){.removal = removal, .kind = &node_kind},
                       "labelSelector=" HOSTPATH_TOPOLOGY_KEY, NAME_FIELDS, clean_node);
    return r;
}

// Rounds go on until one finds nothing to do, which catches what a daemon made meanwhile.
int uninstall(struct kube_sync *api, bool dry_run, struct json *changes, struct err *err)
{
    struct removal removal = {.api = api, .dry_run = dry_run, .changes = changes, .err = err};
    int r = run_round(&removal);
    for (int round = 1; r == 0 && !dry_run && removal.changed > 0; round++) {
        uv_sleep(SETTLE_MS);
        removal.changed = 0;
        r = round < MOST_ROUNDS
                ? run_round(&removal)
                : err_set(err, -EBUSY,
                          "a daemon with an administrator's credentials keeps putting objects "
                          "back; all data is kept: stop Orlop on the other nodes, and run this "
                          "again");
    }
    map_free(&removal.seen);
    map_free(&removal.served);
    return r;
}
