#include "tasks/adopt.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "model/kinds.h"
#include "store/access_modes.h"

// Credentials that may not look are left to fail, or not, at what they came to make.
static int ensure_namespace(struct kube_sync *api, const char *name, struct err *err)
{
    const char *path = kube_path(api->arena, "v1", "namespaces", NULL, name);
    if (kube_sync_call(api, "GET", path, NULL, NULL, err) != -ENOENT)
        return 0;
    return kube_sync_call(api, "POST", "/api/v1/namespaces",
                          json_build(api->arena, "{metadata: {name: %s}}", name), NULL, err);
}

static const struct json *bound_pv(const struct json *pvs, const char *id)
{
    JSON_FOREACH (pv, pvs)
        if (str_eq(json_get_string(pv, "spec.csi.volumeHandle"), id) &&
            str_eq(json_get_string(pv, "spec.csi.driver"), HOSTPATH_DRIVER) &&
            str_eq(json_get_string(pv, "status.phase"), "Bound"))
            return pv;
    return NULL;
}

// Only the daemon can grow the volume to what the waiting claim asks for.
static int leave_to_daemon(struct kube_sync *api, const struct record_owner *claim, struct err *err)
{
    return kube_sync_call(api, "PATCH", prebind_claim_path(api->arena, claim),
                          json_build(api->arena, "{metadata: {annotations: {%s: %s}}}",
                                     RECOVERY_ANNOTATION, RECOVERY_ADOPT),
                          NULL, err);
}

static bool is_named(const struct json *reference, const struct record_owner *claim)
{
    return str_eq(json_get_string(reference, "namespace"), claim->namespace) &&
           str_eq(json_get_string(reference, "name"), claim->name);
}

static int give_to_claim(struct kube_sync *api, const struct json *item, struct prebinding *binding,
                         struct err *err)
{
    struct record *volume = &binding->volume;
    struct json *claim;
    if (kube_sync_find(api, prebind_claim_path(api->arena, &volume->owner), &claim, err) < 0 ||
        (!claim && ensure_namespace(api, volume->owner.namespace, err) < 0))
        return err_code(err);
    const char *named = json_get_string(claim, "spec.volumeName");
    if (!str_empty(named) && !str_eq(named, volume->id))
        return err_set(err, -EEXIST,
                       "claim %s/%s has another volume, %s; adopt this one under a new name with "
                       "--claim",
                       volume->owner.namespace, volume->owner.name, named);
    binding->rules.may_grow =
        json_get_bool(item, "lost") && is_named(json_member(item, "claim"), &volume->owner);
    int r = prebind(api, binding, err);
    if (r <= 0)
        return r;
    quantity_parse(str_or(json_get_string(claim, "spec.resources.requests.storage"), ""),
                   &volume->bytes);
    return leave_to_daemon(api, &volume->owner, err);
}

int adopt_volume(struct kube_sync *api, const struct json *item, const char *store_id,
                 const struct json *pvs, struct record_owner claim, struct prebinding *ret,
                 struct err *err)
{
    const char *id = json_get_string(item, "id");
    const struct json *bound = bound_pv(pvs, id), *holder = json_get(bound, "spec.claimRef");
    if (json_get_bool(item, "ephemeral"))
        return err_set(err, -EINVAL, "it is a pod's inline volume, which no claim can have");
    if (holder && claim.name && !is_named(holder, &claim))
        return err_set(err, -EBUSY, "it is bound to claim %s/%s; clone that claim instead",
                       json_get_string(holder, "namespace"), json_get_string(holder, "name"));
    if (holder) {
        // Kubernetes marks the object Bound before the claim names it, and that write can fail.
        struct json *holding;
        claim.namespace = json_get_string(holder, "namespace");
        claim.name = json_get_string(holder, "name");
        if (kube_sync_find(api, prebind_claim_path(api->arena, &claim), &holding, err) < 0)
            return err_code(err);
        if (str_eq(json_get_string(holding, "spec.volumeName"),
                   json_get_string(bound, "metadata.name")))
            return 0;
    }
    if (!claim.name) {
        claim.namespace = json_get_string(item, "claim.namespace");
        claim.name = json_get_string(item, "claim.name");
    }
    if (str_empty(claim.namespace) || str_empty(claim.name))
        return err_set(err, -EINVAL, "its record names no claim; give one with --claim");
    claim.class_name = json_get_string(item, "class");
    claim.access_modes = access_modes_parse(json_get_strings(api->arena, item, "accessModes"));
    *ret = (struct prebinding){.rules = {WAITING_CLAIM_TAKES, .may_redirect_pv = true},
                               .store_id = store_id,
                               .metadata = json_build(api->arena, "{labels: %p, annotations: %p}",
                                                      json_member(item, "labels"),
                                                      json_member(item, "annotations")),
                               .volume = {.id = id,
                                          .bytes = json_get_int(item, "bytes", 0),
                                          .block = json_get_bool(item, "block"),
                                          .fs_type = json_get_string(item, "fsType"),
                                          .retained = json_get_bool(item, "retained"),
                                          .owner = claim}};
    return give_to_claim(api, item, ret, err) < 0 ? err_code(err) : 1;
}

static const char *path_of(struct kube_sync *api, const struct kube_kind *kind,
                           const char *namespace, const char *name)
{
    return kube_path(api->arena, kind->api_version, kind->plural, namespace, name);
}

static int create(struct kube_sync *api, const struct kube_kind *kind, const char *namespace,
                  const char *name, const struct json *spec, struct err *err)
{
    struct json *body =
        json_build(api->arena, "{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %p}",
                   kind->api_version, kind->kind, name, spec);
    if (kube_sync_call(api, "POST", path_of(api, kind, namespace, NULL), body, NULL, err) < 0)
        return err_wrap(err, "make %s %s", kind->kind, name);
    return 0;
}

static bool names_snapshot(const struct json *content, const char *id)
{
    return str_eq(json_get_string(content, "spec.source.snapshotHandle"), id) ||
           str_eq(json_get_string(content, "status.snapshotHandle"), id);
}

// 1 if the content is tied to a VolumeSnapshot that no longer exists, as a saved one is. It can
// never be bound again.
static int is_stale(struct kube_sync *api, const struct json *content, struct err *err)
{
    const struct json *reference = json_get(content, "spec.volumeSnapshotRef");
    const char *uid = json_get_string(reference, "uid");
    struct json *snapshot;
    if (!uid || json_get(content, "metadata.deletionTimestamp"))
        return 0;
    if (kube_sync_find(api,
                       path_of(api, &snapshot_kind, json_get_string(reference, "namespace"),
                               json_get_string(reference, "name")),
                       &snapshot, err) < 0)
        return err_code(err);
    return !str_eq(json_get_string(snapshot, "metadata.uid"), uid);
}

// Retain comes first: under Delete, the snapshot would go with the content.
static int discard_content(struct kube_sync *api, const struct json *content, struct err *err)
{
    enum { DELETION_MS = 30000 };
    const char *name = json_get_string(content, "metadata.name");
    const char *path = path_of(api, &content_kind, NULL, name);
    if (kube_sync_call(api, "PATCH", path,
                       json_build(api->arena, "{spec: {deletionPolicy: Retain}}"), NULL, err) < 0 ||
        kube_sync_call(api, "DELETE", path, NULL, NULL, err) < 0)
        return err_wrap(err, "replace VolumeSnapshotContent %s", name);
    struct kube_wait wait = kube_wait_for(DELETION_MS);
    do {
        if (kube_sync_call(api, "GET", path, NULL, NULL, err) == -ENOENT)
            return 0;
    } while (kube_wait_pause(&wait));
    return err_set(err, -ETIMEDOUT, "VolumeSnapshotContent %s has not gone yet; try again", name);
}

// Finds the content that serves the snapshot. Failing that, discards the stale ones and returns
// how many. One with policy Retain may be there on purpose, and counts only for a named snapshot.
static int clear_contents(struct kube_sync *api, const struct json *contents, const char *id,
                          bool was_named, const struct json **ret_serving, struct err *err)
{
    *ret_serving = NULL;
    JSON_FOREACH (content, contents) {
        if (!names_snapshot(content, id))
            continue;
        bool may_go =
            was_named || str_eq(json_get_string(content, "spec.deletionPolicy"), "Delete");
        int r = may_go ? is_stale(api, content, err) : 0;
        *ret_serving = r == 0 ? content : NULL;
        if (r <= 0)
            return r;
    }
    int count = 0;
    JSON_FOREACH (content, contents)
        if (names_snapshot(content, id)) {
            int r = discard_content(api, content, err);
            // One that has gone by itself belonged to a snapshot that somebody has just deleted.
            if (r < 0 && r != -ENOENT)
                return r;
            count += r == 0;
        }
    return count;
}

// The content is reserved for a name that no VolumeSnapshot has yet.
static int create_content(struct kube_sync *api, const struct json *item, const char *content_name,
                          struct record_owner *snapshot, struct err *err)
{
    struct arena *arena = api->arena;
    const char *id = json_get_string(item, "id"), *class_name = json_get_string(item, "class");
    struct json *namesake, *class = NULL;
    if (ensure_namespace(api, snapshot->namespace, err) < 0 ||
        kube_sync_find(api, path_of(api, &snapshot_kind, snapshot->namespace, snapshot->name),
                       &namesake, err) < 0 ||
        (class_name && kube_sync_find(api, path_of(api, &snapshot_class_kind, NULL, class_name),
                                      &class, err) < 0))
        return err_code(err);
    if (namesake &&
        !str_eq(json_get_string(namesake, "spec.source.volumeSnapshotContentName"), content_name))
        snapshot->name = arena_printf(
            arena, "%s-%08x", kube_name_prefix(arena, snapshot->name, 240), (unsigned)str_hash(id));
    const char *policy =
        json_get_bool(item, "retained") ? NULL : json_get_string(class, "deletionPolicy");
    struct json *spec = json_build(
        arena,
        "{driver: %s, deletionPolicy: %s, source: {snapshotHandle: %s}, sourceVolumeMode: %s, "
        "volumeSnapshotRef: {namespace: %s, name: %s}}",
        HOSTPATH_DRIVER, str_or(policy, "Retain"), id,
        json_get_bool(item, "block") ? "Block" : "Filesystem", snapshot->namespace, snapshot->name);
    return create(api, &content_kind, NULL, content_name, spec, err);
}

int adopt_snapshot(struct kube_sync *api, const struct json *item, const struct json *contents,
                   const char *namespace, bool was_named, const char **ret_key, struct err *err)
{
    struct arena *arena = api->arena;
    const char *id = json_get_string(item, "id");
    const char *content_name =
        arena_printf(arena, ADOPTED_CONTENT_PREFIX "%016llx", (long long)str_hash(id));
    struct record_owner snapshot = {
        .namespace = str_or(namespace, json_get_string(item, "volumeSnapshot.namespace")),
        .name = json_get_string(item, "volumeSnapshot.name")};
    const struct json *content;
    int discarded = clear_contents(api, contents, id, was_named, &content, err);
    if (discarded < 0)
        return discarded;
    if (content) {
        // Only one that an interrupted adoption left still lacks its VolumeSnapshot.
        const struct json *reference = json_get(content, "spec.volumeSnapshotRef");
        if (json_member(reference, "uid") ||
            !str_eq(json_get_string(content, "metadata.name"), content_name))
            return 0;
        snapshot.namespace = json_get_string(reference, "namespace");
        snapshot.name = json_get_string(reference, "name");
    } else if (!(discarded || json_get_bool(item, "orphan")) || str_empty(snapshot.name) ||
               str_empty(snapshot.namespace)) {
        return 0;
    } else if (create_content(api, item, content_name, &snapshot, err) < 0) {
        return err_code(err);
    }
    *ret_key = kube_key(arena, snapshot.namespace, snapshot.name);
    struct json *made;
    if (kube_sync_find(api, path_of(api, &snapshot_kind, snapshot.namespace, snapshot.name), &made,
                       err) < 0)
        return err_code(err);
    if (!made &&
        create(api, &snapshot_kind, snapshot.namespace, snapshot.name,
               json_build(arena, "{source: {volumeSnapshotContentName: %s}}", content_name),
               err) < 0)
        return err_code(err);
    return 1;
}
