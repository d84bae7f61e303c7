#include "controllers/store_calls.h"

#include "volume/health.h"

static void on_done(void *task, const struct record *record, const struct err *err)
{
    (void)record;
    task_finished(task, err);
}

static void on_checked(void *task)
{
    task_finished(task, NULL);
}

void store_call_start(struct volumes *volumes, const struct store_operation *operation,
                      struct task *task)
{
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
    case AMEND_RECORD:
        item_amend(volumes, &operation->record, operation->amendment, waiter);
        break;
    case EXPAND_VOLUME:
        volume_expand(volumes, operation->id, operation->bytes, waiter);
        break;
    case ERASE_VOLUME:
        volume_delete_undoably(volumes, operation->id, waiter);
        break;
    case ERASE_PROVISIONAL:
        volume_delete_provisional(volumes, operation->id, waiter);
        break;
    case TAKE_SNAPSHOT:
        snapshot_create(volumes, &operation->snapshot, waiter);
        break;
    case CHECK_VOLUMES:
        health_check_volumes(volumes, operation->ids, on_checked, task);
        break;
    case READ_SPACE:
        pool_refresh_space(operation->pool, on_checked, task);
        break;
    case AUDIT_SNAPSHOTS:
        pool_audit(operation->pool, &operation->question, waiter);
        break;
    case ERASE_SNAPSHOTS:
        snapshots_delete_undoably(volumes, operation->ids, waiter);
        break;
    case TAKE_GROUP:
        group_create(volumes, &operation->group, waiter);
        break;
    case NOTE_PRUNED:
        for (const char *const *id = operation->ids; *id; id++)
            snapshot_note_pruned(volumes, *id);
        break;
    case CANCEL_CREATION:
        volumes_cancel(volumes, operation->kind, operation->id);
        break;
    case MEASURE_STALE:
        volumes_measure_stale(volumes);
        break;
    }
}
