#include "model/adoption.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "model/pv_body.h"
#include "store/access_modes.h"

const char *adoption_class_name(const struct adoption *adoption)
{
    return adoption->claim ? claim_class_name(adoption->claim) : adoption->volume->owner.class_name;
}

static bool is_pv_reserved(const struct adoption *adoption)
{
    const struct record_owner *owner = &adoption->volume->owner;
    const struct claim future = {.meta = {.namespace = owner->namespace, .name = owner->name}};
    return pv_is_reserved_for(adoption->pv, adoption->claim ? adoption->claim : &future);
}

// Such a claim would get an empty volume if the PV were taken from it. One that has bound to
// another volume no longer wants this one.
static bool other_claim_awaits_pv(const struct adoption *adoption)
{
    const struct claim *other = adoption->claim_of_pv;
    return other && !is_pv_reserved(adoption) &&
           (str_empty(other->pv_name) || str_eq(other->pv_name, adoption->pv->meta.name));
}

static bool claim_has_consented(const struct adoption *adoption)
{
    enum waiting_claim rule = adoption->rules.waiting_claim;
    if (rule != WAITING_CLAIM_TAKES_IF_ASKING && rule != WAITING_CLAIM_TAKES_AUTOMATICALLY)
        return true;
    // A claim with a source may be a deliberate restore, so only a person can decide.
    return is_pv_reserved(adoption) || str_eq(adoption->claim->recovery, RECOVERY_ADOPT) ||
           (rule == WAITING_CLAIM_TAKES_AUTOMATICALLY && !adoption->claim->source_kind);
}

// Whether the claim, which exists, may not have the volume; *ret then says why.
static bool refuses_claim(const struct adoption *adoption, enum adoption_step *ret)
{
    const struct claim *claim = adoption->claim;
    const struct record *volume = adoption->volume;
    const struct adoption_rules *rules = &adoption->rules;
    bool is_waiting = str_empty(claim->pv_name);
    if (rules->waiting_claim == WAITING_CLAIM_REFUSED && !str_eq(claim->pv_name, volume->id))
        *ret = ADOPTION_CLAIM_EXISTS;
    else if (claim->meta.terminating)
        *ret = ADOPTION_CLAIM_IS_DELETED;
    else if (!is_waiting && !str_eq(claim->pv_name, volume->id))
        *ret = ADOPTION_CLAIM_HAS_VOLUME;
    else if (rules->waiting_claim == WAITING_CLAIM_TAKES_UNLESS_SOURCED && is_waiting &&
             (claim->source_kind || claim->recovery))
        *ret = ADOPTION_CLAIM_WANTS_OTHER_DATA;
    else if (!claim_has_consented(adoption))
        *ret = ADOPTION_CLAIM_HAS_NOT_ASKED;
    else if (rules->is_one_of_several && !is_pv_reserved(adoption))
        *ret = ADOPTION_SEVERAL_VOLUMES;
    else if (volume->block != str_eq(claim->volume_mode, "Block"))
        *ret = ADOPTION_OTHER_VOLUME_MODE;
    else if (claim->requested_bytes > volume->bytes && !(rules->may_grow && is_waiting))
        *ret = ADOPTION_VOLUME_TOO_SMALL;
    else
        return false;
    return true;
}

// The same for the PV. One that is Bound stays its claim's until Kubernetes has released it, since
// that claim may only seem to be gone.
static bool refuses_pv(const struct adoption *adoption, enum adoption_step *ret)
{
    const struct pv *pv = adoption->pv;
    bool may_redirect = adoption->rules.may_redirect_pv && !str_eq(pv->phase, "Bound");
    if (!str_eq(pv->handle, adoption->volume->id) || (!may_redirect && !is_pv_reserved(adoption)))
        *ret = ADOPTION_PV_IS_TAKEN;
    else if (may_redirect && pv->meta.terminating)
        *ret = ADOPTION_PV_IS_DELETED;
    else
        return false;
    return true;
}

static bool pv_lacks_retain(const struct adoption *adoption)
{
    return adoption->pv && adoption->volume->retained &&
           !str_eq(adoption->pv->reclaim_policy, "Retain");
}

// Whether adoption_pv_patch has nothing left to do.
static bool is_pv_redirected(const struct adoption *adoption)
{
    const struct pv *pv = adoption->pv;
    const char *class_name = adoption_class_name(adoption);
    return str_eq(pv->claim_uid, adoption->claim->meta.uid) &&
           pv->capacity_bytes >= adoption->claim->requested_bytes &&
           (!class_name || str_eq(pv->class_name, class_name)) && !pv_lacks_retain(adoption);
}

enum adoption_step adoption_next(const struct adoption *adoption)
{
    enum adoption_step refusal;
    if (other_claim_awaits_pv(adoption))
        return ADOPTION_PV_AWAITS_OTHER_CLAIM;
    if ((adoption->claim && refuses_claim(adoption, &refusal)) ||
        (adoption->pv && refuses_pv(adoption, &refusal)))
        return refusal;
    if (!adoption->claim)
        return pv_lacks_retain(adoption) ? ADOPTION_RETAIN_PV : ADOPTION_CREATE_CLAIM;
    if (adoption->claim->requested_bytes > adoption->volume->bytes)
        return ADOPTION_GROW_VOLUME;
    if (!adoption->pv)
        return ADOPTION_CREATE_PV;
    return adoption->rules.may_redirect_pv && !is_pv_redirected(adoption) ? ADOPTION_REDIRECT_PV
                                                                          : ADOPTION_AWAIT_BINDING;
}

struct json *adoption_pv_body(struct arena *arena, const struct adoption *adoption,
                              const char *store_id, const struct storage_class *class)
{
    const struct record *volume = adoption->volume;
    const struct claim *claim = adoption->claim;
    const struct pv_terms terms = {
        .name = volume->id,
        .store_id = store_id,
        .claim = {volume->owner.namespace, volume->owner.name, claim ? claim->meta.uid : NULL,
                  adoption_class_name(adoption),
                  claim ? access_modes_parse(claim->access_modes) : volume->owner.access_modes},
        .reclaim_policy =
            class && !volume->retained ? str_or(class->reclaim_policy, "Retain") : "Retain",
        .mount_options = class ? class->mount_options : NULL};
    return pv_body(arena, volume, &terms);
}

struct json *adoption_pv_patch(struct arena *arena, const struct adoption *adoption)
{
    const struct claim *claim = adoption->claim;
    return json_build(
        arena,
        "{spec: {claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: %s, name: %s, "
        "uid: %s, resourceVersion: null}, capacity: {storage: %s}, accessModes: %p, "
        "storageClassName: %s, persistentVolumeReclaimPolicy: %s}}",
        claim->meta.namespace, claim->meta.name, claim->meta.uid,
        quantity_format(adoption->volume->bytes).text,
        json_new_strings(arena, access_modes_names(arena, access_modes_parse(claim->access_modes))),
        adoption_class_name(adoption), adoption->volume->retained ? "Retain" : NULL);
}
