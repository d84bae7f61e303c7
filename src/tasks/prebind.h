// Giving a volume of the store to a claim, by the plan in model/adoption.h. These block.
#pragma once

#include "kube/client/sync.h"
#include "model/adoption.h"

// After a path: the API server judges the write, and does not make it.
#define PREBIND_DRY_RUN "?dryRun=All"

struct prebinding {
    // As in struct adoption.
    struct record volume;
    struct adoption_rules rules;
    const char *store_id;
    // These two shape a claim that has to be made, and may be left out.
    const struct json *metadata; // labels, annotations and the like
    int64_t requested_bytes;     // the volume's size by default
};

const char *prebind_claim_path(struct arena *arena, const struct record_owner *claim);
const char *prebind_pv_path(struct arena *arena, const char *name);

// These have the API server try a creation without doing it. The volume need not exist yet.
// -EEXIST if the name is taken, which the server looks at last.
int prebind_rehearse_claim(struct kube_sync *api, const struct prebinding *binding,
                           struct err *err);
int prebind_rehearse_pv(struct kube_sync *api, const struct prebinding *binding, struct err *err);

// The first half of prebind: makes the claim, naming the volume, unless one is waiting.
// -EEXIST if that has another volume or may not take this one.
int prebind_claim(struct kube_sync *api, const struct prebinding *binding, struct err *err);
// Also makes the PersistentVolume, which is named as the volume is, and has the claim's class and
// access modes and that class's reclaim policy, or Retain if the class is gone. May be repeated
// after any failure.
//   -EEXIST  as above, or the PersistentVolume exists and is for something else
//   -EBUSY   another claim is adopting it, or the PersistentVolume is being deleted
// Returns 1, and changes nothing, if the volume has to grow first and `rules` allow that.
int prebind(struct kube_sync *api, const struct prebinding *binding, struct err *err);
// Waits until the claim is bound and names the volume. -ETIMEDOUT leaves the two in place.
int prebind_await(struct kube_sync *api, const struct prebinding *binding, int64_t timeout_ms,
                  struct err *err);
