#include "tasks/prebind.h"

#include <assert.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "store/access_modes.h"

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
        json_new_strings(arena, access_modes_names(arena, owner->access_modes)),
        volume->block ? "Block" : "Filesystem", quantity_format(bytes).text);
    const char *claims = kube_path(arena, "v1", "persistentvolumeclaims", owner->namespace, NULL);
    if (access_modes_check(owner->access_modes, volume->block, err) < 0 ||
        kube_sync_call(api, "POST", arena_printf(arena, "%s%s", claims, query), claim, ret, err) <
            0)
        return err_wrap(err, "make claim %s/%s", owner->namespace, owner->name);
    return 0;
}

static void *decode(const struct kube_kind *kind, const struct json *object)
{
    return object ? kube_object_decode(kind, object) : NULL;
}

static int explain_claim_refusal(const struct adoption *adoption, enum adoption_step step,
                                 struct err *err)
{
    const struct claim *claim = adoption->claim;
    if (!claim)
        return 0;
    switch (step) {
    case ADOPTION_CLAIM_EXISTS:
        return err_set(err, -EEXIST, "somebody else has made it meanwhile");
    case ADOPTION_CLAIM_IS_DELETED:
        return err_set(err, -EEXIST, "is being deleted; try again when it has gone");
    case ADOPTION_CLAIM_HAS_VOLUME:
        return err_set(err, -EEXIST, "has volume %s already; delete the claim first",
                       claim->pv_name);
    case ADOPTION_CLAIM_WANTS_OTHER_DATA:
        return err_set(err, -EEXIST, "its %s asks for other data; delete the claim first",
                       claim->source_kind ? "spec.dataSource" : "annotation " RECOVERY_ANNOTATION);
    case ADOPTION_OTHER_VOLUME_MODE:
    case ADOPTION_VOLUME_TOO_SMALL:
        return err_set(err, -EEXIST,
                       "asks for another volumeMode or for more than %s; delete the claim first",
                       quantity_format(adoption->volume->bytes).text);
    default:
        return 0;
    }
}

// The error for a step of the plan that is a refusal; else 0.
static int explain_refusal(const struct adoption *adoption, enum adoption_step step,
                           struct err *err)
{
    const struct record *volume = adoption->volume;
    if (step == ADOPTION_PV_AWAITS_OTHER_CLAIM) {
        assert(adoption->claim_of_pv);
        return err_set(err, -EBUSY,
                       "claim %s is adopting it; use that claim, or clone it once it is bound",
                       adoption->claim_of_pv->meta.key);
    }
    if (step == ADOPTION_PV_IS_TAKEN)
        return err_set(err, -EEXIST, "PersistentVolume %s exists, and is for another claim",
                       volume->id);
    if (step == ADOPTION_PV_IS_DELETED)
        return err_set(err, -EBUSY, "its PersistentVolume is being deleted; try again afterwards");
    return explain_claim_refusal(adoption, step, err) < 0
               ? err_wrap(err, "claim %s/%s", volume->owner.namespace, volume->owner.name)
               : 0;
}

static int check_claim(const struct prebinding *binding, const struct json *object, struct err *err)
{
    auto_free struct claim *claim = decode(&claim_kind, object);
    const struct adoption adoption = {&binding->volume, binding->rules, .claim = claim};
    return explain_refusal(&adoption, adoption_next(&adoption), err);
}

int prebind_claim(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const char *path = prebind_claim_path(api->arena, &binding->volume.owner);
    int r = -ESTALE;
    // A conflict means that somebody else has just made it.
    for (int conflicts = 0; r == -ESTALE && conflicts < MOST_CONFLICTS; conflicts++) {
        struct json *claim;
        if (kube_sync_find(api, path, &claim, err) < 0)
            return err_code(err);
        r = claim ? check_claim(binding, claim, err) : create_claim(api, binding, "", NULL, err);
    }
    return r;
}

static int create_pv(struct kube_sync *api, const struct prebinding *binding,
                     const struct adoption *adoption, const char *query, struct err *err)
{
    struct arena *arena = api->arena;
    struct json *found = NULL;
    const char *class_name = adoption_class_name(adoption);
    if (!str_empty(class_name) &&
        kube_sync_find(api,
                       kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, class_name),
                       &found, err) < 0)
        return err_code(err);
    auto_free struct storage_class *class = decode(&storage_class_kind, found);
    struct json *pv = adoption_pv_body(arena, adoption, binding->store_id, class);
    if (kube_sync_call(api, "POST", str_join(arena, prebind_pv_path(arena, NULL), query, NULL), pv,
                       NULL, err) < 0)
        return err_wrap(err, "make the PersistentVolume");
    return 0;
}

static int patch_pv(struct kube_sync *api, const struct pv *pv, struct json *patch,
                    struct json **ret, struct err *err)
{
    assert(pv);
    json_set(patch, "metadata",
             json_build(api->arena, "{resourceVersion: %s}", pv->meta.resource_version));
    return kube_sync_call(api, "PATCH", prebind_pv_path(api->arena, pv->meta.name), patch, ret,
                          err);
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
    int r =
        create_pv(api, &whole, &(struct adoption){.volume = &whole.volume}, PREBIND_DRY_RUN, err);
    return r == -ESTALE ? (err->code = -EEXIST) : r;
}

// The claim in the PV's claimRef, UID included; *ret is NULL if there is none.
static int find_claim_of(struct kube_sync *api, const struct json *pv, struct json **ret,
                         struct err *err)
{
    const struct record_owner named = {.namespace = json_get_string(pv, "spec.claimRef.namespace"),
                                       .name = json_get_string(pv, "spec.claimRef.name"),
                                       .uid = json_get_string(pv, "spec.claimRef.uid")};
    *ret = NULL;
    if (!named.uid || !kube_is_name(str_or(named.namespace, "")) ||
        !kube_is_name(str_or(named.name, "")))
        return 0;
    if (kube_sync_find(api, prebind_claim_path(api->arena, &named), ret, err) < 0)
        return err_code(err);
    if (!str_eq(json_get_string(*ret, "metadata.uid"), named.uid))
        *ret = NULL;
    return 0;
}

// Reads the objects, and follows the plan to its end. -ESTALE if one of them changed meanwhile.
static int follow_plan(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    const struct record *volume = &binding->volume;
    struct json *found_pv, *found_claim, *found_other;
    if (kube_sync_find(api, prebind_pv_path(api->arena, volume->id), &found_pv, err) < 0 ||
        kube_sync_find(api, prebind_claim_path(api->arena, &volume->owner), &found_claim, err) <
            0 ||
        find_claim_of(api, found_pv, &found_other, err) < 0)
        return err_code(err);
    auto_free struct pv *pv = decode(&pv_kind, found_pv);
    auto_free struct claim *claim = decode(&claim_kind, found_claim);
    auto_free struct claim *claim_of_pv = decode(&claim_kind, found_other);
    struct adoption adoption = {volume, binding->rules, claim, pv, claim_of_pv};
    enum adoption_step step = adoption_next(&adoption);
    if (step == ADOPTION_RETAIN_PV) {
        struct json *patch =
            json_build(api->arena, "{spec: {persistentVolumeReclaimPolicy: Retain}}");
        if (patch_pv(api, pv, patch, &found_pv, err) < 0)
            return err_code(err);
        free(pv);
        adoption.pv = pv = decode(&pv_kind, found_pv);
        step = adoption_next(&adoption);
    }
    if (step == ADOPTION_CREATE_CLAIM) {
        // A record from an older release lacks the access modes, but an old PV has them.
        struct prebinding wanted = *binding;
        if (!volume->owner.access_modes)
            wanted.volume.owner.access_modes =
                access_modes_parse(json_get_strings(api->arena, found_pv, "spec.accessModes"));
        if (create_claim(api, &wanted, "", &found_claim, err) < 0)
            return err_code(err);
        adoption.claim = claim = decode(&claim_kind, found_claim);
        step = adoption_next(&adoption);
    }
    if (step == ADOPTION_CREATE_PV)
        return create_pv(api, binding, &adoption, "", err);
    if (step == ADOPTION_REDIRECT_PV)
        return patch_pv(api, pv, adoption_pv_patch(api->arena, &adoption), NULL, err);
    return step == ADOPTION_GROW_VOLUME ? 1 : explain_refusal(&adoption, step, err);
}

int prebind(struct kube_sync *api, const struct prebinding *binding, struct err *err)
{
    int r = -ESTALE;
    for (int conflicts = 0; r == -ESTALE && conflicts < MOST_CONFLICTS; conflicts++)
        r = follow_plan(api, binding, err);
    return r;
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
        check_claim(binding, claim, err) < 0)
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
                   "claim %s/%s is not bound yet; `orlop status` and its events say why, or else "
                   "check that kube-controller-manager is running",
                   owner->namespace, owner->name);
}
