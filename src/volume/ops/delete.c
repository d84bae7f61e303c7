#include "volume/ops/delete.h"

#include "base/file.h"
#include "store/moves.h"
#include "volume/backend/attach.h"
#include "volume/inline_volume.h"

enum scope { ANY_ITEM, ONLY_PROVISIONAL, ONLY_INLINE };

struct deletion {
    struct operation operation;
    enum scope scope;
};

int delete_detach_devices(struct operation *operation, const struct record *volume, struct err *err)
{
    auto_close int data_fd = store_open_data(&operation->pool->store, volume, O_RDONLY, err);
    if (data_fd < 0)
        return data_fd == -EUCLEAN ? 0 : data_fd;
    const struct mount_entry **mounts;
    int r = backend_of(volume)->find_mounts(data_fd, &operation->arena, &mounts, err);
    if (r < 0)
        return r;
    if (*mounts)
        return err_set(err, -EBUSY, "it is mounted at %s; stop the pod that uses it",
                       (*mounts)->path);
    // An export that reads in place still has the loop device open, and detaches it when it ends.
    if (!backend_of(volume)->uses_loop_devices || store_is_pinned(&operation->pool->store, volume))
        return 0;
    return loop_device_detach(data_fd, err);
}

int delete_unless_mounted(struct operation *operation, struct err *err)
{
    const struct record *record = &operation->record;
    bool gone = false;
    int r = 0;
    if (record->ephemeral)
        r = attach_undo_target(inline_staging_path(operation->volumes, record, &operation->arena),
                               err);
    if (r == 0 && record->kind == ITEM_VOLUME)
        r = delete_detach_devices(operation, record, err);
    if (r == 0)
        r = store_remove(&operation->pool->store, record->kind, record->id, &gone, err);
    if (gone)
        operation_report(operation, ITEM_REMOVED, record);
    return r;
}

static int deletion_begin(struct operation *operation, struct err *err)
{
    if (!operation_load(operation, err))
        return err->code == -ENOENT ? 0 : err_code(err);
    enum scope scope = ((struct deletion *)operation)->scope;
    if (scope == ONLY_INLINE && !operation->record.ephemeral)
        return err_set(err, -EBUSY, "volume %s is no inline volume", operation->record.id);
    if (scope == ONLY_PROVISIONAL && !operation->record.provisional)
        return err_set(err, -EBUSY, "volume %s has had a PersistentVolume or a mount",
                       operation->record.id);
    return 0;
}

static int deletion_run(struct operation *operation, struct err *err)
{
    if (operation->record.id)
        return delete_unless_mounted(operation, err);
    // An earlier attempt may have moved it and then failed to flush.
    return store_flush(&operation->pool->store, operation->subject.kind, err);
}

static const struct operation_type deleting = {"delete", sizeof(struct deletion), deletion_begin,
                                               deletion_run, NULL};

static void start(struct volumes *volumes, enum item_kind kind, const char *id, enum scope scope,
                  struct volume_waiter waiter)
{
    struct deletion *deletion =
        operation_new(volumes, &deleting, (struct lock){kind, id, ACCESS_DELETE});
    deletion->scope = scope;
    deletion->operation.inputs = arena_printf(&deletion->operation.arena, "%d", scope);
    operation_start(&deletion->operation, (struct waiter){.for_record = waiter});
}

void volume_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, id, ANY_ITEM, waiter);
}

void volume_delete_provisional(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, id, ONLY_PROVISIONAL, waiter);
}

void delete_inline_volume(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, id, ONLY_INLINE, waiter);
}

void snapshot_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_SNAPSHOT, id, ANY_ITEM, waiter);
}

int moves_make_by_pool(struct pool *const *pools, struct move *moves, size_t count, bool discards,
                       struct err *err)
{
    auto_free struct move *own = xmalloc(count * sizeof *own);
    POOLS_FOREACH (pool, (*pools)->volumes) {
        size_t own_count = 0;
        for (size_t i = 0; i < count; i++)
            if (pools[i] == pool)
                own[own_count++] = moves[i];
        if (own_count == 0)
            continue;
        int r = discards ? store_discard(&pool->store, own, own_count, err)
                         : store_move(&pool->store, own, own_count, err);
        for (size_t i = 0, at = 0; i < count; i++) {
            if (pools[i] != pool)
                continue;
            moves[i] = own[at++];
            moves[i].is_done |= r == 0;
        }
        if (r < 0)
            return r;
    }
    return 0;
}
