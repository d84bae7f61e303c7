#include "admin/prebind.h"

#include "base/clock.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "controllers/pv_body.h"

enum { POLL_MS = 200 };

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

static int create_claim(struct api *api, const struct prebinding *binding, const char *query,
                        struct err *err)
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
    if (api_call(api, "POST", arena_printf(arena, "%s%s", claims, query), claim, NULL, err) < 0)
        return err_wrap(err, "make claim %s/%s", owner->namespace, owner->name);
    return 0;
}

int prebind_rehearse(struct api *api, const struct prebinding *binding, struct err *err)
{
    int r = create_claim(api, binding, "?dryRun=All", err);
    return r == -ESTALE ? (err->code = -EEXIST) : r;
}

static int check_claim(const struct json *claim, const struct record *volume, struct err *err)
{
    const char *named = json_get_string(claim, "spec.volumeName");
    int64_t bytes = 0;
    quantity_parse(str_or(json_get_string(claim, "spec.resources.requests.storage"), "0"), &bytes);
    if (json_get(claim, "metadata.deletionTimestamp"))
        return err_set(err, -EEXIST, "is being deleted; try again when it has gone");
    if (!str_empty(named) && !str_eq(named, volume->id))
        return err_set(err, -EEXIST, "has volume %s already; delete the claim first", named);
    if (bytes > volume->bytes ||
        str_eq(json_get_string(claim, "spec.volumeMode"), "Block") != volume->block)
        return err_set(err, -EEXIST,
                       "asks for another volumeMode or for more than %s; delete the claim first",
                       quantity_format(volume->bytes).text);
    return 0;
}

static int create_pv(struct api *api, const struct prebinding *binding, const struct json *claim,
                     struct err *err)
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
        api_find(api, kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, class_name),
                 &class, err) < 0)
        return err_code(err);
    terms.reclaim_policy =
        volume->retained ? "Retain" : str_or(json_get_string(class, "reclaimPolicy"), "Retain");
    terms.mount_options = json_get_strings(arena, class, "mountOptions");
    struct json *pv = pv_body(arena, volume, &terms);
    if (api_call(api, "POST", prebind_pv_path(arena, NULL), pv, NULL, err) < 0)
        return err_wrap(err, "make PersistentVolume %s", volume->id);
    return 0;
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

int prebind(struct api *api, const struct prebinding *binding, struct err *err)
{
    const struct record *volume = &binding->volume;
    struct json *claim, *pv;
    if (api_find(api, prebind_pv_path(api->arena, volume->id), &pv, err) < 0 ||
        api_find(api, prebind_claim_path(api->arena, &volume->owner), &claim, err) < 0)
        return err_code(err);
    if (claim && check_claim(claim, volume, err) < 0)
        return err_wrap(err, "claim %s/%s", volume->owner.namespace, volume->owner.name);
    if (pv && !is_reserved_as_asked(pv, volume, claim))
        return err_set(err, -EEXIST, "PersistentVolume %s exists, and is for another claim",
                       volume->id);
    if (!pv && create_pv(api, binding, claim, err) < 0)
        return err_code(err);
    return claim ? 0 : create_claim(api, binding, "", err);
}

int prebind_await(struct api *api, const struct prebinding *binding, int64_t timeout_ms,
                  struct err *err)
{
    const struct record_owner *owner = &binding->volume.owner;
    const char *path = prebind_claim_path(api->arena, owner);
    for (int64_t deadline_ms = clock_steady_ms() + timeout_ms;; uv_sleep(POLL_MS)) {
        struct json *claim;
        if (api_call(api, "GET", path, NULL, &claim, err) < 0)
            return err_code(err);
        if (str_eq(json_get_string(claim, "status.phase"), "Bound"))
            return check_claim(claim, &binding->volume, err) < 0
                       ? err_wrap(err, "claim %s/%s", owner->namespace, owner->name)
                       : 0;
        if (clock_steady_ms() > deadline_ms)
            return err_set(err, -ETIMEDOUT,
                           "claim %s/%s is not bound yet; see its events, and check that "
                           "kube-controller-manager is running",
                           owner->namespace, owner->name);
    }
}
