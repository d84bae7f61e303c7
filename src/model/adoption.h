// The plan for giving a volume that exists to a claim. The daemon's recovery and the commands that
// adopt, import and migrate all follow it: each reads the objects, asks for the next step, takes
// it, and asks again. Pure.
//
// Every refusal comes before the first write. The claim is made before the PersistentVolume (PV) is
// made or changed, so that the PV is reserved for that claim's UID. A PV that was reserved by name
// alone would, after a failure, go to whichever claim next had the name. Only a retained volume's
// policy comes earlier: Kubernetes may bind an old PV as soon as the claim exists, and if the
// command then failed, that PV's policy Delete would stand.
#pragma once

#include "model/kinds.h"
#include "store/record.h"

// Whether a claim that has the name already, and waits for a volume, gets this one.
enum waiting_claim {
    WAITING_CLAIM_TAKES,                // a person has named the two
    WAITING_CLAIM_TAKES_UNLESS_SOURCED, // not if it says that its data comes from elsewhere
    WAITING_CLAIM_REFUSED,
    // For the daemon. A PV that is reserved for the claim counts as asking, and so does
    // RECOVERY_ANNOTATION.
    WAITING_CLAIM_TAKES_IF_ASKING,
    WAITING_CLAIM_TAKES_AUTOMATICALLY, // only one that has a data source must ask
};

struct adoption_rules {
    enum waiting_claim waiting_claim;
    bool may_redirect_pv;   // a retained or saved PV of the volume may be pointed at the claim
    bool may_grow;          // to what a waiting claim requests
    bool is_one_of_several; // other lost volumes bear the claim's name too
};

struct adoption {
    // Its id, bytes, block, fs_type and retained count. Its owner has the namespace and name of the
    // claim that is to get it, and the class and access modes for that claim if it has to be made.
    const struct record *volume;
    struct adoption_rules rules;
    // Each is NULL if it does not exist.
    const struct claim *claim;
    const struct pv *pv;             // one that names the volume, or has its name
    const struct claim *claim_of_pv; // the one in that PV's claimRef, UID included
};

enum adoption_step {
    ADOPTION_RETAIN_PV, // set its reclaim policy to Retain, and nothing else
    ADOPTION_CREATE_CLAIM,
    ADOPTION_GROW_VOLUME,
    ADOPTION_CREATE_PV,
    ADOPTION_REDIRECT_PV,
    ADOPTION_AWAIT_BINDING, // Kubernetes does the rest, or has done it

    // Refusals. Each caller words them for its own reader.
    ADOPTION_CLAIM_EXISTS,
    ADOPTION_CLAIM_IS_DELETED,
    ADOPTION_CLAIM_HAS_VOLUME,
    ADOPTION_CLAIM_WANTS_OTHER_DATA,
    ADOPTION_CLAIM_HAS_NOT_ASKED,
    ADOPTION_SEVERAL_VOLUMES,
    ADOPTION_OTHER_VOLUME_MODE,
    ADOPTION_VOLUME_TOO_SMALL,
    ADOPTION_PV_AWAITS_OTHER_CLAIM, // `claim_of_pv`
    ADOPTION_PV_IS_TAKEN, // it is another volume's or still Bound, or may not be redirected
    ADOPTION_PV_IS_DELETED,
};

enum adoption_step adoption_next(const struct adoption *adoption);

// The class of the claim, or of the one that is to be made. May be NULL.
const char *adoption_class_name(const struct adoption *adoption);
// For ADOPTION_CREATE_PV; as pv_body. `class` is NULL if that no longer exists, and the policy is
// then Retain. Only a dry run has no claim, and then the volume's owner stands for it.
struct json *adoption_pv_body(struct arena *arena, const struct adoption *adoption,
                              const char *store_id, const struct storage_class *class);
// For ADOPTION_REDIRECT_PV: a merge patch. The caller adds the PV's resourceVersion.
struct json *adoption_pv_patch(struct arena *arena, const struct adoption *adoption);
