#include "controllers/store_steps.h"

#include "codec/quantity.h"
#include "volume/health.h"

enum store_operation_type {
    CREATE_VOLUME,
    BIND_VOLUME,
    RELEASE_VOLUME,
    AMEND,
    EXPAND_VOLUME,
    ERASE_VOLUME,
    ERASE_PROVISIONAL,
    TAKE_SNAPSHOT,
    ERASE_SNAPSHOT,
    AUDIT,
    CHECK_VOLUME,
};

static const char *const verbs[] = {
    [CREATE_VOLUME] = "create volume",
    [BIND_VOLUME] = "note the claim of volume",
    [EXPAND_VOLUME] = "expand volume",
    [ERASE_VOLUME] = "erase volume",
    [TAKE_SNAPSHOT] = "take snapshot",
    [ERASE_PROVISIONAL] = "erase unused volume",
    [ERASE_SNAPSHOT] = "erase snapshot",
    [RELEASE_VOLUME] = "release volume",
    [CHECK_VOLUME] = "check the data of volume",
    [AUDIT] = "measure the snapshots of volume",
    [AMEND] = "update the record of",
};

// Borrows from the caches, which cannot change before the runner has started it.
struct store_operation {
    enum store_operation_type type;
    struct volumes *volumes;
    const char *id, *pv_uid;
    int64_t bytes;
    enum amendment amendment;
    union {
        struct volume_spec volume;
        struct snapshot_spec snapshot;
        struct record_owner owner;
        struct record record;
        struct pruning_question question;
    };
};

static void on_done(void *task, const struct record *record, const struct err *err)
{
    (void)record;
    task_finished(task, err);
}

static void on_checked(void *task)
{
    task_finished(task, NULL);
}

static void start(const void *argument, struct task *task)
{
    const struct store_operation *operation = argument;
    struct volumes *volumes = operation->volumes;
    struct volume_waiter waiter = {on_done, task};
    switch (operation->type) {
    case CREATE_VOLUME:
        volume_create(volumes, &operation->volume, waiter);
        break;
    case BIND_VOLUME:
        volume_bind(volumes, operation->id, &operation->owner, operation->pv_uid, waiter);
        break;
    case RELEASE_VOLUME:
        volume_release(volumes, operation->id, waiter);
        break;
    case AMEND:
        item_amend(volumes, &operation->record, operation->amendment, waiter);
        break;
    case EXPAND_VOLUME:
        volume_expand(volumes, operation->id, operation->bytes, waiter);
        break;
    case ERASE_VOLUME:
        volume_delete(volumes, operation->id, waiter);
        break;
    case ERASE_PROVISIONAL:
        volume_delete_provisional(volumes, operation->id, waiter);
        break;
    case TAKE_SNAPSHOT:
        snapshot_create(volumes, &operation->snapshot, waiter);
        break;
    case CHECK_VOLUME:
        health_check_volume(volumes, operation->id, on_checked, task);
        break;
    case AUDIT:
        volumes_audit(volumes, &operation->question, waiter);
        break;
    case ERASE_SNAPSHOT:
        snapshot_delete(volumes, operation->id, waiter);
        break;
    }
}

static struct step step_of(const struct view *view, const struct reconcile_context *ctx,
                           struct store_operation operation)
{
    struct store_operation *kept = ARENA_NEW(ctx->arena, struct store_operation);
    *kept = operation;
    kept->volumes = view->volumes;
    return (struct step){.kind = STEP_OPERATION,
                         .name =
                             arena_printf(ctx->arena, "%s %s", verbs[operation.type], operation.id),
                         .start = start,
                         .argument = kept};
}

struct step step_create_volume(const struct view *view, const struct reconcile_context *ctx,
                               const struct volume_spec *spec)
{
    return step_of(view, ctx,
                   (struct store_operation){CREATE_VOLUME, .id = spec->name, .volume = *spec});
}

struct step step_bind_volume(const struct view *view, const struct reconcile_context *ctx,
                             const char *id, const struct record_owner *owner, const char *pv_uid)
{
    return step_of(
        view, ctx,
        (struct store_operation){BIND_VOLUME, .id = id, .owner = *owner, .pv_uid = pv_uid});
}

struct step step_release_volume(const struct view *view, const struct reconcile_context *ctx,
                                const char *id)
{
    return step_of(view, ctx, (struct store_operation){RELEASE_VOLUME, .id = id});
}

struct step step_amend(const struct view *view, const struct reconcile_context *ctx,
                       const struct record *wanted, enum amendment what)
{
    return step_of(
        view, ctx,
        (struct store_operation){AMEND, .id = wanted->id, .amendment = what, .record = *wanted});
}

struct step step_expand_volume(const struct view *view, const struct reconcile_context *ctx,
                               const char *id, int64_t bytes)
{
    struct step step =
        step_of(view, ctx, (struct store_operation){EXPAND_VOLUME, .id = id, .bytes = bytes});
    // A corrected request is another step, and does not wait out the backoff of the last.
    step.name = arena_printf(ctx->arena, "%s to %s", step.name, quantity_format(bytes).text);
    return step;
}

struct step step_erase_volume(const struct view *view, const struct reconcile_context *ctx,
                              const char *id)
{
    return step_of(view, ctx, (struct store_operation){ERASE_VOLUME, .id = id});
}

struct step step_erase_provisional(const struct view *view, const struct reconcile_context *ctx,
                                   const char *id)
{
    return step_of(view, ctx, (struct store_operation){ERASE_PROVISIONAL, .id = id});
}

struct step step_take_snapshot(const struct view *view, const struct reconcile_context *ctx,
                               const struct snapshot_spec *spec)
{
    return step_of(view, ctx,
                   (struct store_operation){TAKE_SNAPSHOT, .id = spec->name, .snapshot = *spec});
}

struct step step_check_volume(const struct view *view, const struct reconcile_context *ctx,
                              const char *id)
{
    return step_of(view, ctx, (struct store_operation){CHECK_VOLUME, .id = id});
}

struct step step_audit(const struct view *view, const struct reconcile_context *ctx,
                       const struct pruning_question *question)
{
    return step_of(
        view, ctx,
        (struct store_operation){AUDIT, .id = question->volume_id, .question = *question});
}

struct step step_erase_snapshot(const struct view *view, const struct reconcile_context *ctx,
                                const char *id)
{
    return step_of(view, ctx, (struct store_operation){ERASE_SNAPSHOT, .id = id});
}
