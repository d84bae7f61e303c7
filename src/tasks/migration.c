#include "tasks/migration.h"

#include "base/names.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "model/claim_description.h"
#include "model/names.h"
#include "store/access_modes.h"
#include "tasks/claim_quota.h"

// On the old PersistentVolume, beside MIGRATION_STATE_LABEL: the claim as it was, but with the
// size that it is to have; `newClass`; and `retained` if that object had policy Retain.
#define CLAIM_ANNOTATION "migration.orlop/claim"
// There too, once the copy has been compared with a directory that no pod can reach any more.
#define VERIFIED_ANNOTATION "migration.orlop/verified"

static int find_started(struct kube_sync *api, struct migration *migration, struct err *err)
{
    const struct record_owner *owner = &migration->binding.volume.owner;
    struct json *list;
    if (kube_sync_call(api, "GET",
                       "/api/v1/persistentvolumes?labelSelector=" MIGRATION_STATE_LABEL
                       "%3Dstarted",
                       NULL, &list, err) < 0)
        return err_code(err);
    JSON_FOREACH (pv, json_member(list, "items"))
        if (str_eq(json_get_string(pv, "spec.claimRef.namespace"), owner->namespace) &&
            str_eq(json_get_string(pv, "spec.claimRef.name"), owner->name))
            migration->old_pv = pv;
    if (!migration->old_pv)
        return 0;
    const char *saved =
        str_or(json_string(json_member(json_get(migration->old_pv, "metadata.annotations"),
                                       CLAIM_ANNOTATION)),
               "");
    if (json_parse(api->arena, saved, strlen(saved), &migration->old_claim, err) < 0)
        return err_wrap(err, "annotation " CLAIM_ANNOTATION);
    struct record *volume = &migration->binding.volume;
    volume->retained = json_get_bool(migration->old_claim, "retained");
    volume->owner.class_name = json_get_string(migration->old_claim, "newClass");
    return 0;
}

const char *migration_directory(const struct json *pv)
{
    return str_eq(json_get_string(pv, "spec.volumeMode"), "Block")
               ? NULL
               : str_or(json_get_string(pv, "spec.hostPath.path"),
                        json_get_string(pv, "spec.local.path"));
}

int migration_is_on_node(struct kube_sync *api, const struct json *pv, const char *node_name,
                         struct err *err)
{
    struct json *affinity = json_get(pv, "spec.nodeAffinity"), *node;
    if (!affinity)
        return 1;
    if (kube_sync_find(api, kube_path(api->arena, "v1", "nodes", NULL, node_name), &node, err) < 0)
        return err_code(err);
    const char *host =
        json_string(json_member(json_get(node, "metadata.labels"), "kubernetes.io/hostname"));
    JSON_FOREACH (term, json_get(affinity, "required.nodeSelectorTerms"))
        JSON_FOREACH (requirements, term)
            JSON_FOREACH (requirement, requirements) {
                const char **values = json_get_strings(api->arena, requirement, "values");
                if (str_eq(json_get_string(requirement, "operator"), "In") &&
                    (strv_contains(values, node_name) || (host && strv_contains(values, host))))
                    return 1;
            }
    return 0;
}

static int check_node(struct kube_sync *api, const struct migration *migration,
                      const char *node_name, struct err *err)
{
    int r = migration_is_on_node(api, migration->old_pv, node_name, err);
    if (r != 0)
        return r < 0 ? r : 0;
    return err_set(err, -EINVAL, "PersistentVolume %s is not on node %s; run this on its own node",
                   migration->old_pv_name, node_name);
}

// A pod that has ended counts too, since it holds up the claim's deletion.
static int check_unused(struct kube_sync *api, const struct record_owner *owner, struct err *err)
{
    struct json *pods;
    if (kube_sync_list(api, kube_path(api->arena, "v1", "pods", owner->namespace, NULL),
                       "metadata.name spec.volumes.name spec.volumes.persistentVolumeClaim "
                       "spec.volumes.ephemeral.volumeClaimTemplate.spec.volumeMode",
                       &pods, err) < 0)
        return err_code(err);
    JSON_FOREACH (pod, pods) {
        const char *name = json_get_string(pod, "metadata.name");
        JSON_FOREACH (volume, json_get(pod, "spec.volumes")) {
            const char *claim =
                json_member(volume, "ephemeral")
                    ? arena_printf(api->arena, "%s-%s", name, json_get_string(volume, "name"))
                    : json_get_string(volume, "persistentVolumeClaim.claimName");
            if (str_eq(claim, owner->name))
                return err_set(err, -EBUSY, "pod %s uses it; scale its workload to zero first",
                               name);
        }
    }
    return 0;
}

static struct json *metadata_to_keep(struct arena *arena, const struct json *claim)
{
    struct json *annotations = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (each, json_get(claim, "metadata.annotations"))
        if (claim_annotation_is_portable(each->key))
            json_set(annotations, each->key, json_copy(arena, each));
    return json_build(arena, "{labels: %p, annotations: %p, ownerReferences: %p}",
                      json_get(claim, "metadata.labels"), annotations,
                      json_get(claim, "metadata.ownerReferences"));
}

static int describe(struct arena *arena, struct migration *migration, struct err *err)
{
    struct prebinding *binding = &migration->binding;
    const struct json *claim = migration->old_claim, *pv = migration->old_pv;
    migration->old_pv_name = json_get_string(pv, "metadata.name");
    migration->old_pv_uid = json_get_string(pv, "metadata.uid");
    migration->old_class_name = json_get_string(pv, "spec.storageClassName");
    migration->directory = migration_directory(pv);
    binding->volume.id = arena_printf(arena, MIGRATED_PREFIX "%s", migration->old_pv_uid);
    binding->rules.waiting_claim = WAITING_CLAIM_TAKES_UNLESS_SOURCED;
    binding->metadata = metadata_to_keep(arena, claim);
    binding->volume.owner.access_modes =
        access_modes_parse(json_get_strings(arena, claim, "spec.accessModes"));
    quantity_parse(str_or(json_get_string(claim, "spec.resources.requests.storage"), ""),
                   &binding->requested_bytes);
    if (!migration->directory)
        return err_set(err, -EINVAL, "PersistentVolume %s is not a hostPath or local directory",
                       migration->old_pv_name);
    return 0;
}

static int find_old_pv(struct kube_sync *api, const struct json *claim, struct migration *migration,
                       struct err *err)
{
    if (!str_eq(json_get_string(claim, "status.phase"), "Bound"))
        return err_set(err, -ENOENT,
                       claim ? "it is not bound, and so has no data" : "no such claim");
    const char *name = json_get_string(claim, "spec.volumeName");
    if (kube_sync_call(api, "GET", prebind_pv_path(api->arena, name), NULL, &migration->old_pv,
                       err) < 0)
        return err_code(err);
    migration->binding.volume.retained =
        str_eq(json_get_string(migration->old_pv, "spec.persistentVolumeReclaimPolicy"), "Retain");
    if (str_eq(json_get_string(migration->old_pv, "spec.csi.driver"), HOSTPATH_DRIVER)) {
        migration->binding.volume.id = name;
        migration->stage = MIGRATION_DONE;
    }
    return 0;
}

int migration_inspect(struct kube_sync *api, const char *node_name, struct migration *migration,
                      struct err *err)
{
    struct record *volume = &migration->binding.volume;
    struct json *claim, *new_pv;
    if (kube_sync_find(api, prebind_claim_path(api->arena, &volume->owner), &claim, err) < 0 ||
        find_started(api, migration, err) < 0 ||
        (!migration->old_pv && find_old_pv(api, claim, migration, err) < 0))
        return err_code(err);
    if (migration->stage == MIGRATION_DONE)
        return 0;
    if (claim && str_eq(json_get_string(claim, "metadata.uid"),
                        json_get_string(migration->old_pv, "spec.claimRef.uid")))
        migration->old_claim = claim;
    else
        migration->stage = MIGRATION_RELEASED;
    if (describe(api->arena, migration, err) < 0 ||
        kube_sync_find(api, prebind_pv_path(api->arena, volume->id), &new_pv, err) < 0)
        return err_code(err);
    const char *present = json_get_string(claim, "spec.volumeName");
    if (migration->stage == MIGRATION_RELEASED && !str_empty(present) &&
        !str_eq(present, volume->id))
        return err_set(
            err, -EEXIST,
            "the claim has been made again, on volume %s, while its migration was unfinished. To "
            "keep the old data, delete the claim, which erases what it holds now, and run this "
            "again. To keep the new data, run `kubectl label pv %s " MIGRATION_STATE_LABEL "-`",
            present, migration->old_pv_name);
    if (new_pv && migration->stage == MIGRATION_RELEASED) {
        if (!json_member(json_get(migration->old_pv, "metadata.annotations"), VERIFIED_ANNOTATION))
            return err_set(
                err, -EEXIST,
                "volume %s was adopted before it had been verified, and may lack the last "
                "writes to %.150s. Compare the two, or use `orlop volume import` on that "
                "directory; "
                "then remove the "
                "label " MIGRATION_STATE_LABEL " from PersistentVolume %s",
                volume->id, migration->directory, migration->old_pv_name);
        migration->stage = MIGRATION_RESERVED;
        volume->owner.class_name = json_get_string(new_pv, "spec.storageClassName");
        quantity_parse(str_or(json_get_string(new_pv, "spec.capacity.storage"), ""),
                       &volume->bytes);
        if (migration->binding.requested_bytes > volume->bytes)
            migration->binding.requested_bytes = volume->bytes;
        return 0;
    }
    if (str_eq(present, volume->id))
        volume->owner.class_name = json_get_string(claim, "spec.storageClassName");
    if (check_node(api, migration, node_name, err) < 0)
        return err_code(err);
    return migration->stage == MIGRATION_NEW ? check_unused(api, &volume->owner, err) : 0;
}

static int keep_old_pv(struct kube_sync *api, const struct migration *migration, const char *query,
                       struct err *err)
{
    struct arena *arena = api->arena;
    const struct prebinding *binding = &migration->binding;
    struct json *saved = json_build(arena, "{metadata: %p, spec: %p, newClass: %s, retained: %d}",
                                    binding->metadata, json_member(migration->old_claim, "spec"),
                                    binding->volume.owner.class_name, binding->volume.retained);
    json_set(json_member(saved, "spec"), "resources",
             json_build(arena, "{requests: {storage: %s}}",
                        quantity_format(binding->requested_bytes).text));
    struct json *keep = json_build(
        arena,
        "{metadata: {uid: %s, labels: {%s: started}, annotations: {%s: %s}}, spec: "
        "{persistentVolumeReclaimPolicy: Retain}}",
        migration->old_pv_uid, MIGRATION_STATE_LABEL, CLAIM_ANNOTATION, json_text(arena, saved));
    const char *path = str_join(arena, prebind_pv_path(arena, migration->old_pv_name), query, NULL);
    return kube_sync_call(api, "PATCH", path, keep, NULL, err);
}

// With a body, a DELETE takes no options from its query, so dryRun goes into the body.
static int delete_old_claim(struct kube_sync *api, const struct migration *migration, bool dry_run,
                            struct err *err)
{
    struct json *options =
        json_build(api->arena, "{preconditions: {uid: %p}, dryRun: [%s]}",
                   json_get(migration->old_claim, "metadata.uid"), dry_run ? "All" : NULL);
    int r = kube_sync_call(api, "DELETE",
                           prebind_claim_path(api->arena, &migration->binding.volume.owner),
                           options, NULL, err);
    return r == -ENOENT ? 0 : r;
}

int migration_rehearse(struct kube_sync *api, const struct migration *migration, struct err *err)
{
    const struct prebinding *binding = &migration->binding;
    int r = prebind_rehearse_claim(api, binding, err);
    // Quota is the last check of admission, and here counts the old claim as well as the new.
    if (r < 0 && claim_quota_is_cause(err))
        r = claim_quota_check_replacement(api, migration->old_claim,
                                          binding->volume.owner.class_name, err);
    if ((r < 0 && r != -EEXIST) || prebind_rehearse_pv(api, binding, err) < 0)
        return err_wrap(err, "the claim could not be made again");
    if (keep_old_pv(api, migration, PREBIND_DRY_RUN, err) < 0)
        return err_code(err);
    return delete_old_claim(api, migration, true, err);
}

int migration_release(struct kube_sync *api, const struct migration *migration, int64_t timeout_ms,
                      struct err *err)
{
    const struct record_owner *owner = &migration->binding.volume.owner;
    const char *uid = json_get_string(migration->old_claim, "metadata.uid");
    const char *path = prebind_claim_path(api->arena, owner);
    if (check_unused(api, owner, err) < 0 || keep_old_pv(api, migration, "", err) < 0 ||
        delete_old_claim(api, migration, false, err) < 0)
        return err_code(err);
    struct kube_wait wait = kube_wait_for(timeout_ms);
    do {
        struct json *present;
        if (kube_sync_find(api, path, &present, err) < 0)
            return err_code(err);
        if (!str_eq(json_get_string(present, "metadata.uid"), uid))
            return 0;
    } while (kube_wait_pause(&wait));
    return err_set(err, -ETIMEDOUT, "a pod or a finalizer holds up the old claim's deletion");
}

int migration_note_verified(struct kube_sync *api, const struct migration *migration,
                            struct err *err)
{
    struct json *note =
        json_build(api->arena, "{metadata: {annotations: {%s: %s}}}", VERIFIED_ANNOTATION, "true");
    return kube_sync_call(api, "PATCH", prebind_pv_path(api->arena, migration->old_pv_name), note,
                          NULL, err);
}

int migration_bind(struct kube_sync *api, const struct migration *migration, int64_t timeout_ms,
                   struct err *err)
{
    // A quota goes on counting the old claim until its controller has seen that go.
    struct kube_wait wait = kube_wait_for(timeout_ms);
    while (prebind(api, &migration->binding, err) < 0)
        if (!claim_quota_is_cause(err) || !kube_wait_pause(&wait))
            return err_code(err);
    return prebind_await(api, &migration->binding, timeout_ms, err);
}

int migration_finish(struct kube_sync *api, const struct migration *migration, struct err *err)
{
    return kube_sync_call(
        api, "PATCH", prebind_pv_path(api->arena, migration->old_pv_name),
        json_build(api->arena, "{metadata: {labels: {%s: done}}}", MIGRATION_STATE_LABEL), NULL,
        err);
}
