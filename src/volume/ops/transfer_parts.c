#include "volume/ops/transfer_parts.h"

#include "base/file.h"
#include "host/mount/mount.h"
#include "tree/inode.h"
#include "volume/backend/image_file.h"

void transfer_start(struct operation *operation, struct transfer *transfer,
                    struct volume_waiter waiter)
{
    transfer->cancel = &operation->cancel;
    transfer->control.cancel = &operation->cancel;
    transfer->control.budget_bytes = INT64_MAX;
    operation->inputs = arena_printf(&operation->arena, "%p", (void *)operation);
    operation->lane = JOB_TRANSFER;
    operation_start(operation, (struct waiter){.for_record = waiter});
}

size_t volumes_transfer_count(const struct volumes *volumes)
{
    size_t count = 0;
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        count += operation->lane == JOB_TRANSFER;
    return count;
}

void transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes)
{
    transfer->control.done_bytes = 0;
    transfer->total_bytes = total_bytes;
    transfer->phase = phase;
}

int item_data_open(const struct record *record, int data_fd, enum item_data_access access,
                   struct item_data *ret, struct err *err)
{
    if (record->type == VOLUME_DIRECTORY || record->block) {
        ret->fd = fcntl(data_fd, F_DUPFD_CLOEXEC, 0);
        return ret->fd < 0 ? err_sys(err, "open its data") : 0;
    }
    unsigned flags = access == ITEM_DATA_READ_UNTOUCHED ? LOOP_DEVICE_READ_ONLY : 0;
    if (loop_device_attach(data_fd, flags | LOOP_DEVICE_AUTO_DETACH, &ret->device, err) < 0)
        return err_code(err);
    ret->mount_fd =
        mount_detached(ret->device.path, record->fs_type, access != ITEM_DATA_WRITE, err);
    if (ret->mount_fd < 0)
        return ret->mount_fd;
    auto_free char *root = xprintf("%s/.", fd_path_of(ret->mount_fd).text);
    ret->fd = access == ITEM_DATA_WRITE ? image_open_content(root, err)
                                        : dir_open(ret->mount_fd, IMAGE_CONTENT, err);
    return ret->fd >= 0 || (ret->fd == -ENOENT && access != ITEM_DATA_WRITE) ? 0 : ret->fd;
}

void item_data_close(struct item_data *content)
{
    fd_close(&content->fd);
    fd_close(&content->mount_fd);
    loop_device_close(&content->device);
}
