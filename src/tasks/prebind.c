#include "tasks/prebind.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "model/names.h"
#include "model/pv_body.h"

#define BIND_COMPLETED_ANNOTATION "pv.kubernetes.io/bind-completed"

enum { MOST_CONFLICTS = 3 };

const char *prebind_claim_path(struct arena *arena, const struct record_owner *claim)
{
    return kube_path(arena, "v1", "persistentvolumeclaims", claim->namespace, claim->name);
}

const char *prebind_pv_path(struct arena *arena, const char *name)
{
    return kube_path(arena, "v1", "persistentvolumes", NULL, name);
}

static const char *const *access_modes_of(const struct prebinding *binding)
{
    static const char *const usual[] = {"ReadWriteOnce", NULL};
    return strv_length(binding->access_modes) ? binding->access_modes : usual;
}

static int create_claim(struct kube_sync *api, const struct prebinding *binding, const char *query,
                        struct json **ret, struct err *err)
{
    struct arena *arena = api->arena;
    const struct record *volume = &binding->volume;
    const struct record_owner *owner = &volume->owner;
    struct json *metadata = json_is(binding->metadata, JSON_OBJECT)
                                ? json_copy(arena, binding->metadata)
                                : json_new(arena, JSON_OBJECT);
    json_set(metadata, "name", json_build(arena, "%s", owner->name));
    int64_t bytes = binding->requested_bytes ? binding->requested_bytes : volume->bytes;
    struct json *claim = json_build(
        arena,
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: %p, spec: {volumeName: %s, "
        "storageClassName: %s, accessModes: %p, volumeMode: %s, resources: {requests: {storage: "
        "%s}}}}",
        metadata, volume->id, str_or(owner->class_name, ""),
        json_new_strings(arena, access_modes_of(binding)), volume->block ? "Block" : "Filesystem",
        quantity_format(bytes).text);
    const char *claims = kube_path(arena, "v1", "persistentvolumeclaims", owner->namespace, NULL);
    if (kube_sync_call(api, "POST", arena_printf(arena, "%s%s", claims, query), claim, ret, err) <
        0)
        return err_wrap(err, "make claim %s/%s", owner->namespace, owner->name);
    return 0;
}

static const char *other_source_of(const struct json *claim)
{
    if (json_get(claim, "spec.dataSource") || json_get(claim, "spec.dataSourceRef"))
        return "spec.dataSource";
    return json_member(json_get(claim, "metadata.annotations"), RECOVERY_ANNOTATION)
               ? "annotation " RECOVERY_ANNOTATION
               : NULL;
}

static int check_claim(const struct prebinding *binding, const struct json *claim, struct err *err)
{
    const struct record *volume = &binding->volume;
    const char *named = json_get_string(claim, "spec.volumeName");
    int64_t bytes = 0;
    quantity_parse(str_or(json_get_string(claim, "spec.resources.requests.storage"), "0"), &bytes);
    if (binding->waiting_claim == WAITING_CLAIM_REFUSED && !str_eq(named, volume->id))
        return err_set(err, -EEXIST, "somebody else has made it meanwhile");
    if (json_get(claim, "metadata.deletionTimestamp"))
        return err_set(err, -EEXIST, "is being deleted; try again when it has gone");
    if (!str_empty(named) && !str_eq(named, volume->id))
        return err_set(err, -EEXIST, "has volume %s already; delete the claim first", named);
    if (binding->waiting_claim == WAITING_CLAIM_TAKES_UNLESS_SOURCED && str_empty(named) &&
        other_source_of(claim))
        return err_set(err, -EEXIST, "its %s asks for other data; delete the claim first",
                       other_source_of(claim));
    if (bytes > volume->bytes ||
        str_eq(json_get_string(claim, "spec.volumeMode"), "Block") != volume->block)
        return err_set(err, -EEXIST,
                       "asks for another volumeMode or for more than %s; delete the claim first",
                       quantity_format(volume->bytes).text);
    return 0;
}

int prebind_check_claim(const struct prebinding *binding, const struct json *claim, struct err *err)
{
    const struct record_owner *owner = &binding->volume.owner;
    return check_claim(binding, claim, err) < 0
               ? err_wrap(err, "claim %s/%s", owner->namespace, owner->name)
               : 0;
}

int prebind_claim(struct kube_sync *api, const struct prebinding *binding, struct json **ret_claim,
                  struct err *err)
{
    const char *path = prebind_claim_path(api->arena, &binding->volume.owner);
    int r = -ESTALE;
    // A conflict means that somebody else has just made it.
    for (int conflicts = 0; r == -ESTALE && conflicts < MOST_CONFLICTS; conflicts++) {
        if (kube_sync_find(api, path, ret_claim, err) < 0)
            return err_code(err);
        r = *ret_claim ? prebind_check_claim(binding, *ret_claim, err)
                       : create_claim(api, binding, "", ret_claim, err);
    }
    return r;
}

static int create_pv(struct kube_sync *api, const struct prebinding *binding,
                     const struct json *claim, const char *query, struct err *err)
{
    struct arena *arena = api->arena;
    const struct record *volume = &binding->volume;
    struct pv_terms terms = {volume->id, binding->store_id, volume->owner,
                             .access_modes = access_modes_of(binding)};
    terms.claim.uid = json_get_string(claim, "metadata.uid");
    if (claim) {
        terms.claim.class_name = json_get_string(claim, "spec.storageClassName");
        terms.access_modes = json_get_strings(arena, claim, "spec.accessModes");
    }
    struct json *class = NULL;
    const char *class_name = terms.claim.class_name;
    if (!str_empty(class_name) &&
        kube_sync_find(api,
                       kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, class_name),
                       &class, err) < 0)
        return err_code(err);
    terms.reclaim_policy =
        volume->retained ? "Retain" : str_or(json_get_string(class, "reclaimPolicy"), "Retain");
    terms.mount_options = json_get_strings(arena, class, "mountOptions");
    struct json *pv = pv_body(arena, volume, &terms);
    if (kube_sync_call(api, "POST", str_join(arena, prebind_pv_path(arena, NULL), query, NULL), pv,
                       NULL, err) < 0)
        return err_wrap(err, "make the PersistentVolume");
    return 0;
}

static struct prebinding with_stand_ins(struct prebinding binding)
{
    binding.volume.id = str_or(binding.volume.id, "imported-0000000000000000");
    binding.store_id = str_or(binding.store_id, "unknown");
    return binding;
}

int prebind_rehearse_claim(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const struct prebinding whole = with_stand_ins(*binding);
    int r = create_claim(api, &whole, PREBIND_DRY_RUN, NULL, err);
    return r == -ESTALE ? (err->code = -EEXIST) : r;
}

int prebind_rehearse_pv(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const struct prebinding whole = with_stand_ins(*binding);
    int r = create_pv(api, &whole, NULL, PREBIND_DRY_RUN, err);
    return r == -ESTALE ? (err->code = -EEXIST) : r;
}

static bool is_reserved_as_asked(const struct json *pv, const struct record *volume,
                                 const struct json *claim)
{
    const char *uid = json_get_string(pv, "spec.claimRef.uid");
    return str_eq(json_get_string(pv, "spec.csi.volumeHandle"), volume->id) &&
           str_eq(json_get_string(pv, "spec.claimRef.namespace"), volume->owner.namespace) &&
           str_eq(json_get_string(pv, "spec.claimRef.name"), volume->owner.name) &&
           (!uid || str_eq(uid, json_get_string(claim, "metadata.uid")));
}

int prebind(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const struct record *volume = &binding->volume;
    struct json *claim, *pv;
    if (kube_sync_find(api, prebind_pv_path(api->arena, volume->id), &pv, err) < 0 ||
        kube_sync_find(api, prebind_claim_path(api->arena, &volume->owner), &claim, err) < 0)
        return err_code(err);
    if (claim && prebind_check_claim(binding, claim, err) < 0)
        return err_code(err);
    if (pv && !is_reserved_as_asked(pv, volume, claim))
        return err_set(err, -EEXIST, "PersistentVolume %s exists, and is for another claim",
                       volume->id);
    if (prebind_claim(api, binding, &claim, err) < 0)
        return err_code(err);
    return pv ? 0 : create_pv(api, binding, claim, "", err);
}

// Kubernetes marks the PersistentVolume at once, but looks at a claim that named it beforehand only
// when that changes, or at its next round 15 s later. This is the change that it would make itself.
static void hurry_binder(struct kube_sync *api, const struct record *volume,
                         const struct json *claim)
{
    struct err ignored;
    struct json *pv;
    kube_sync_find(api, prebind_pv_path(api->arena, volume->id), &pv, &ignored);
    if (!str_eq(json_get_string(pv, "status.phase"), "Bound") ||
        !str_eq(json_get_string(pv, "spec.claimRef.uid"), json_get_string(claim, "metadata.uid")) ||
        json_member(json_get(claim, "metadata.annotations"), BIND_COMPLETED_ANNOTATION))
        return;
    struct json *patch =
        json_build(api->arena, "{metadata: {resourceVersion: %p, annotations: {%s: %s}}}",
                   json_get(claim, "metadata.resourceVersion"), BIND_COMPLETED_ANNOTATION, "yes");
    kube_sync_call(api, "PATCH", prebind_claim_path(api->arena, &volume->owner), patch, NULL,
                   &ignored);
}

// 1 if the claim is bound to the volume, and 0 if that may yet come.
static int is_bound(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const struct record *volume = &binding->volume;
    struct json *claim;
    if (kube_sync_call(api, "GET", prebind_claim_path(api->arena, &volume->owner), NULL, &claim,
                       err) < 0 ||
        prebind_check_claim(binding, claim, err) < 0)
        return err_code(err);
    if (!str_eq(json_get_string(claim, "spec.volumeName"), volume->id))
        return 0;
    if (str_eq(json_get_string(claim, "status.phase"), "Bound"))
        return 1;
    hurry_binder(api, volume, claim);
    return 0;
}

int prebind_await(struct kube_sync *api, const struct prebinding *binding, int64_t timeout_ms,
                  struct err *err)
{
    const struct record_owner *owner = &binding->volume.owner;
    struct arena *lasting = api->arena;
    struct kube_wait wait = kube_wait_for(timeout_ms);
    do {
        auto_arena struct arena replies = {0};
        api->arena = &replies;
        int r = is_bound(api, binding, err);
        api->arena = lasting;
        if (r != 0)
            return r < 0 ? r : 0;
    } while (kube_wait_pause(&wait));
    return err_set(err, -ETIMEDOUT,
                   "claim %s/%s is not bound yet; see its events, and check that "
                   "kube-controller-manager is running",
                   owner->namespace, owner->name);
}
