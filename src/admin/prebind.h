// Giving a volume of the store to a claim, through a PersistentVolume that is reserved for it.
// These block.
#pragma once

#include "admin/api.h"
#include "store/record.h"

struct prebinding {
    // Its id, bytes, block, fs_type and retained count, and its owner's namespace, name and
    // class_name.
    struct record volume;
    const char *store_id;
    // These three shape a claim that has to be made, and may be left out.
    const struct json *metadata;     // labels, annotations and the like
    const char *const *access_modes; // ReadWriteOnce by default
    int64_t requested_bytes;         // the volume's size by default
};

const char *prebind_claim_path(struct arena *arena, const struct record_owner *claim);
const char *prebind_pv_path(struct arena *arena, const char *name);

// Has the API server try the claim's creation without doing it. -EEXIST if the name is taken.
int prebind_rehearse(struct api *api, const struct prebinding *binding, struct err *err);
// Makes the PersistentVolume, which is named as the volume is and has its class's reclaim policy,
// or Retain if the class is gone. Then makes the claim, unless one of that name is waiting for a
// volume: that one's class and access modes then hold. May be repeated after any failure.
//   -EEXIST  the claim has another volume or cannot take this one, or the PersistentVolume exists
//            and is for something else
int prebind(struct api *api, const struct prebinding *binding, struct err *err);
// Waits until Kubernetes has bound the two. -ETIMEDOUT leaves them in place.
int prebind_await(struct api *api, const struct prebinding *binding, int64_t timeout_ms,
                  struct err *err);
