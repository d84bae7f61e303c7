// Operations on the store as steps. They are plain data: store_calls.c carries them out.
#pragma once

#include "kube/reconcile/step.h"
#include "volume/audit.h"
#include "volume/group.h"

enum store_operation_type {
    CREATE_VOLUME,  // volume
    BIND_VOLUME,    // owner, pv_uid
    RELEASE_VOLUME, // the id alone, as for all that name nothing here
    AMEND_RECORD,   // record, amendment
    EXPAND_VOLUME,  // bytes
    ERASE_VOLUME,
    ERASE_PROVISIONAL,
    TAKE_SNAPSHOT,   // snapshot
    TAKE_GROUP,      // group
    ERASE_SNAPSHOTS, // ids
    AUDIT_SNAPSHOTS, // question
    CHECK_VOLUMES,   // ids
    READ_SPACE,      // no id, but a pool
    // These return at once and cannot fail, so a step holds them in `unawaited`.
    CANCEL_CREATION, // kind
    NOTE_PRUNED,     // ids
    MEASURE_STALE,   // not even an id
};

// Borrows from the view, which cannot change before the runner has started the operation.
struct store_operation {
    enum store_operation_type type;
    struct pool *pool;
    const char *id, *pv_uid;
    enum amendment amendment;
    union {
        struct volume_spec volume;
        struct snapshot_spec snapshot;
        struct group_spec group;
        const char *const *ids;
        struct record_owner owner;
        struct record record;
        struct pruning_question question;
        int64_t bytes;
        enum item_kind kind;
    };
};

struct step step_create_volume(const struct reconcile_context *ctx, const struct volume_spec *spec);
struct step step_bind_volume(const struct reconcile_context *ctx, const char *id,
                             const struct record_owner *owner, const char *pv_uid);
struct step step_release_volume(const struct reconcile_context *ctx, const char *id);
struct step step_amend(const struct reconcile_context *ctx, const struct record *wanted,
                       enum amendment what);
struct step step_expand_volume(const struct reconcile_context *ctx, const char *id, int64_t bytes);
struct step step_erase_volume(const struct reconcile_context *ctx, const char *id);
struct step step_erase_provisional(const struct reconcile_context *ctx, const char *id);
struct step step_take_snapshot(const struct reconcile_context *ctx,
                               const struct snapshot_spec *spec);
struct step step_check_volumes(const struct reconcile_context *ctx, const char *const *ids);
// For when volumes_space_is_fresh is false.
struct step step_read_space(const struct reconcile_context *ctx, struct pool *pool);
struct step step_audit(const struct reconcile_context *ctx, struct pool *pool,
                       const struct pruning_question *question);
// `ids` is NULL-terminated, and not empty. As for a volume, erasing can be undone for a while.
struct step step_erase_snapshots(const struct reconcile_context *ctx, const char *const *ids);
struct step step_take_group(const struct reconcile_context *ctx, const struct group_spec *spec);
// Has the step also say that these snapshots need not be kept once they are deleted.
struct step step_with_pruned(const struct reconcile_context *ctx, struct step step,
                             const char *const *ids);
// Stops the running creation of the item, and is otherwise STEP_DONE.
struct step step_cancel_creation(const struct reconcile_context *ctx, enum item_kind kind,
                                 const char *id);
// Has the step also measure the volumes whose usage figures are old. Those understate the room, so
// without this a claim that was refused for want of space could be refused for ever.
struct step step_with_measuring(struct step step);
