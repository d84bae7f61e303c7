// The API server's side of moving a claim from a directory on the host to Orlop. These block. All
// that a rerun needs to know is on the old PersistentVolume.
#pragma once

#include "tasks/prebind.h"

struct migration {
    struct prebinding binding; // the claim to make; set the owner's namespace and name first
    const char *old_pv_name, *old_pv_uid, *old_class_name, *directory;
    enum {
        MIGRATION_NEW,      // the old claim still has its volume, or is being deleted
        MIGRATION_RELEASED, // the old claim has gone
        MIGRATION_RESERVED, // the new PersistentVolume exists; `binding` is complete
        MIGRATION_DONE,
    } stage;
    struct json *old_pv, *old_claim;
};

// Of a hostPath or local PersistentVolume that holds files; else NULL.
const char *migration_directory(const struct json *pv);
// 1 if that is on this node or does not say where it is, else 0.
int migration_is_on_node(struct kube_sync *api, const struct json *pv, const char *node_name,
                         struct err *err);

// Finds out how far the migration has come, and refuses what cannot be migrated. Changes nothing.
int migration_inspect(struct kube_sync *api, const char *node_name, struct migration *migration,
                      struct err *err);
// At MIGRATION_NEW, once the class and the size are settled: has the API server judge each write
// that is to come, and changes nothing.
int migration_rehearse(struct kube_sync *api, const struct migration *migration, struct err *err);
// Makes the old PersistentVolume keep its data and remember the claim, then deletes the claim.
int migration_release(struct kube_sync *api, const struct migration *migration, int64_t timeout_ms,
                      struct err *err);
// After the final comparison, and before the new PersistentVolume is made.
int migration_note_verified(struct kube_sync *api, const struct migration *migration,
                            struct err *err);
// Makes the new claim and its PersistentVolume, and waits until they are bound.
int migration_bind(struct kube_sync *api, const struct migration *migration, int64_t timeout_ms,
                   struct err *err);
// Once the new claim is bound.
int migration_finish(struct kube_sync *api, const struct migration *migration, struct err *err);
