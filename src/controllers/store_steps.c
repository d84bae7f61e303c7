#include "controllers/store_steps.h"

#include "base/str.h"
#include "codec/quantity.h"

static const char *const verbs[] = {
    [CREATE_VOLUME] = "create volume",
    [BIND_VOLUME] = "note the claim of volume",
    [EXPAND_VOLUME] = "expand volume",
    [ERASE_VOLUME] = "erase volume",
    [TAKE_SNAPSHOT] = "take snapshot",
    [ERASE_PROVISIONAL] = "erase unused volume",
    [TAKE_GROUP] = "take group snapshot",
    [ERASE_SNAPSHOTS] = "erase snapshot",
    [RELEASE_VOLUME] = "release volume",
    [CHECK_VOLUMES] = "check the data of volume",
    [AUDIT_SNAPSHOTS] = "measure the snapshots of volume",
    [AMEND_RECORD] = "update the record of",
};

static struct step step_of(const struct reconcile_context *ctx, struct store_operation operation)
{
    struct store_operation *kept = ARENA_NEW(ctx->arena, struct store_operation);
    *kept = operation;
    return (struct step){.kind = STEP_OPERATION,
                         .name =
                             arena_printf(ctx->arena, "%s %s", verbs[operation.type], operation.id),
                         .operation = kept};
}

struct step step_create_volume(const struct reconcile_context *ctx, const struct volume_spec *spec)
{
    return step_of(ctx, (struct store_operation){CREATE_VOLUME, .id = spec->name, .volume = *spec});
}

struct step step_bind_volume(const struct reconcile_context *ctx, const char *id,
                             const struct record_owner *owner, const char *pv_uid)
{
    return step_of(
        ctx, (struct store_operation){BIND_VOLUME, .id = id, .owner = *owner, .pv_uid = pv_uid});
}

struct step step_release_volume(const struct reconcile_context *ctx, const char *id)
{
    return step_of(ctx, (struct store_operation){RELEASE_VOLUME, .id = id});
}

struct step step_amend(const struct reconcile_context *ctx, const struct record *wanted,
                       enum amendment what)
{
    return step_of(ctx, (struct store_operation){AMEND_RECORD, .id = wanted->id, .amendment = what,
                                                 .record = *wanted});
}

struct step step_expand_volume(const struct reconcile_context *ctx, const char *id, int64_t bytes)
{
    struct step step =
        step_of(ctx, (struct store_operation){EXPAND_VOLUME, .id = id, .bytes = bytes});
    // A corrected request is another step, and does not wait out the backoff of the last.
    step.name = arena_printf(ctx->arena, "%s to %s", step.name, quantity_format(bytes).text);
    return step;
}

struct step step_erase_volume(const struct reconcile_context *ctx, const char *id)
{
    return step_of(ctx, (struct store_operation){ERASE_VOLUME, .id = id});
}

struct step step_erase_provisional(const struct reconcile_context *ctx, const char *id)
{
    return step_of(ctx, (struct store_operation){ERASE_PROVISIONAL, .id = id});
}

struct step step_take_snapshot(const struct reconcile_context *ctx,
                               const struct snapshot_spec *spec)
{
    return step_of(ctx,
                   (struct store_operation){TAKE_SNAPSHOT, .id = spec->name, .snapshot = *spec});
}

struct step step_check_volumes(const struct reconcile_context *ctx, const char *const *ids)
{
    return step_of(ctx, (struct store_operation){CHECK_VOLUMES, .id = ids[0], .ids = ids});
}

struct step step_read_space(const struct reconcile_context *ctx, struct pool *pool)
{
    struct store_operation *read = ARENA_NEW(ctx->arena, struct store_operation);
    *read = (struct store_operation){READ_SPACE, .pool = pool};
    return (struct step){.kind = STEP_OPERATION, .name = "read the free space", .operation = read};
}

struct step step_audit(const struct reconcile_context *ctx, struct pool *pool,
                       const struct pruning_question *question)
{
    return step_of(ctx,
                   (struct store_operation){AUDIT_SNAPSHOTS, .pool = pool,
                                            .id = question->volume_ids[0], .question = *question});
}

struct step step_erase_snapshots(const struct reconcile_context *ctx, const char *const *ids)
{
    return step_of(ctx, (struct store_operation){ERASE_SNAPSHOTS, .id = ids[0],
                                                 .ids = strv_copy(ctx->arena, ids)});
}

struct step step_take_group(const struct reconcile_context *ctx, const struct group_spec *spec)
{
    return step_of(ctx, (struct store_operation){TAKE_GROUP, .id = spec->name, .group = *spec});
}

struct step step_with_pruned(const struct reconcile_context *ctx, struct step step,
                             const char *const *ids)
{
    struct store_operation *operation = ARENA_NEW(ctx->arena, struct store_operation);
    *operation = (struct store_operation){NOTE_PRUNED, .ids = ids};
    step.unawaited = operation;
    return step;
}

struct step step_cancel_creation(const struct reconcile_context *ctx, enum item_kind kind,
                                 const char *id)
{
    struct store_operation *operation = ARENA_NEW(ctx->arena, struct store_operation);
    *operation = (struct store_operation){CANCEL_CREATION, .id = id, .kind = kind};
    return (struct step){.kind = STEP_DONE, .unawaited = operation};
}

struct step step_with_measuring(struct step step)
{
    static const struct store_operation measure = {.type = MEASURE_STALE};
    step.unawaited = &measure;
    return step;
}
