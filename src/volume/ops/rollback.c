// A rollback is a restore whose draft changes places with the volume's directory.
#include "base/str.h"
#include "volume/health.h"
#include "volume/ops/delete.h"
#include "volume/ops/transfer_parts.h"
#include "volume/space.h"
#include "volume/survey.h"

struct rollback {
    struct operation operation;
    const char *snapshot_id;
    struct transfer *transfer;
    struct build build;
};

static int rollback_begin(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    struct volumes *volumes = operation->volumes;
    struct item_plan plan = {.source =
                                 item_require(volumes, ITEM_SNAPSHOT, rollback->snapshot_id, err),
                             .purpose = SPACE_RESCUE};
    if (!plan.source || !operation_load(operation, err))
        return err_code(err);
    const struct record *snapshot = plan.source->record;
    plan.record = operation->record;
    if (!str_eq(snapshot->source_id, plan.record.id) || !backend_is_same(snapshot, &plan.record))
        return err_set(err, -EINVAL,
                       "snapshot %s is not one of volume %s; restore it into a new claim instead",
                       snapshot->id, plan.record.id);
    // The old data keeps its space until the new is in place.
    if (backend_of(&plan.record)->is_preallocated) {
        plan.claimed_bytes = record_stored_bytes(&plan.record);
        if (space_admit(operation->pool, &plan.record, plan.claimed_bytes, SPACE_RESCUE, err) < 0)
            return err_code(err);
    }
    plan.record.filesystem_bytes = snapshot->filesystem_bytes;
    plan.record.shared_bytes = 0;
    plan.record.project_id = 0;
    plan.record.limited = false;
    build_prepare(operation, &plan, &rollback->build);
    return 0;
}

static int rollback_run(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    const struct store *store = &operation->pool->store;
    if (delete_detach_devices(operation, err) < 0)
        return err_code(err);
    transfer_enter_phase(rollback->transfer, "copying", 0);
    struct draft draft;
    bool placed = false;
    int r = draft_begin(store, &draft, err);
    if (r == 0)
        r = build_make_data(operation, &rollback->build, draft.fd, err);
    if (r == 0)
        r = copy_control_check(&rollback->transfer->control, err);
    if (r == 0)
        r = draft_exchange(store, &draft, &operation->record, &placed, err);
    draft_end(store, &draft);
    if (placed)
        operation_report(operation, ITEM_STORED, &operation->record);
    operation->left_trash = true;
    return r;
}

static void rollback_end(struct operation *operation)
{
    const char *id = operation->subject.id;
    if (operation_has_stored(operation))
        health_note_mount(operation->volumes, id, false);
    survey_note_change(operation->volumes, id);
}

static const struct operation_type rolling_back = {"roll back", sizeof(struct rollback),
                                                   rollback_begin, rollback_run, rollback_end};

void volume_roll_back(struct volumes *volumes, const char *id, const char *snapshot_id,
                      struct transfer *transfer, struct volume_waiter waiter)
{
    struct rollback *rollback =
        operation_new(volumes, &rolling_back, (struct lock){ITEM_VOLUME, id, ACCESS_REPLACE});
    struct operation *operation = &rollback->operation;
    rollback->snapshot_id = arena_strdup(&operation->arena, snapshot_id);
    operation_add_lock(operation, (struct lock){ITEM_SNAPSHOT, snapshot_id, ACCESS_COPY});
    rollback->transfer = transfer;
    transfer_start(operation, transfer, waiter);
}
