#include "volume/delete.h"

#include "base/file.h"
#include "volume/attach.h"
#include "volume/image.h"

struct deletion {
    struct operation operation;
    bool only_provisional;
};

int delete_let_go(struct operation *operation, struct err *err)
{
    const struct record *volume = &operation->record;
    auto_close int data_fd = store_open_data(&operation->volumes->store, volume, O_RDONLY, err);
    if (data_fd < 0)
        return data_fd == -EUCLEAN ? 0 : data_fd;
    const struct mount_entry **mounts;
    int r = attach_find_mounts(volume, data_fd, &operation->arena, &mounts, err);
    if (r < 0)
        return r;
    if (*mounts)
        return err_set(err, -EBUSY, "it is mounted at %s; stop the pod that uses it",
                       (*mounts)->path);
    return volume->type == VOLUME_IMAGE ? loop_device_detach(data_fd, err) : 0;
}

int delete_unless_mounted(struct operation *operation, struct err *err)
{
    const struct record *record = &operation->record;
    bool gone = false;
    int r = record->kind == ITEM_VOLUME ? delete_let_go(operation, err) : 0;
    if (r == 0)
        r = store_remove(&operation->volumes->store, record->kind, record->id, &gone, err);
    if (gone)
        operation->outcome = OUTCOME_REMOVED;
    return r;
}

static int deletion_begin(struct operation *operation, struct err *err)
{
    if (!operation_load(operation, err))
        return err->code == -ENOENT ? 0 : err_code(err);
    if (((struct deletion *)operation)->only_provisional && !operation->record.provisional)
        return err_set(err, -EBUSY, "volume %s has had a PersistentVolume or a mount",
                       operation->record.id);
    return 0;
}

static int deletion_run(struct operation *operation, struct err *err)
{
    if (operation->record.id)
        return delete_unless_mounted(operation, err);
    // An earlier attempt may have moved it and then failed to flush.
    return store_flush(&operation->volumes->store, operation->locks[LOCK_SUBJECT].kind, err);
}

static const struct operation_type deleting = {"delete", sizeof(struct deletion), deletion_begin,
                                               deletion_run, NULL};

static void start(struct volumes *volumes, enum item_kind kind, const char *id,
                  bool only_provisional, struct volume_waiter waiter)
{
    struct deletion *deletion =
        operation_new(volumes, &deleting, (struct lock){kind, id, ACCESS_DELETE});
    deletion->only_provisional = only_provisional;
    deletion->operation.inputs = only_provisional ? "provisional" : NULL;
    operation_start(&deletion->operation, (struct waiter){.for_record = waiter});
}

void volume_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, id, false, waiter);
}

void volume_delete_provisional(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, id, true, waiter);
}

void snapshot_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_SNAPSHOT, id, false, waiter);
}
