// Growing a volume: note the intent, grow the data, note the new size.
#include <sys/stat.h>

#include "base/file.h"
#include "host/block/mkfs.h"
#include "volume/backend/image_file.h"
#include "volume/backend/size.h"
#include "volume/health.h"
#include "volume/operation.h"
#include "volume/space.h"

struct expansion {
    struct operation operation;
    int64_t bytes;
};

static int expansion_begin(struct operation *operation, struct err *err)
{
    struct expansion *expansion = (struct expansion *)operation;
    const struct record *volume = &operation->record;
    if (!operation_load(operation, err))
        return err_code(err);
    int64_t granted = record_most_bytes(volume);
    expansion->bytes = size_rounded(volume, expansion->bytes);
    if (expansion->bytes <= granted) {
        expansion->bytes = granted;
        return 0;
    }
    struct record grown = *volume;
    size_set(&grown, expansion->bytes);
    int64_t more = record_stored_bytes(&grown) - record_stored_bytes(volume);
    int r = space_admit(operation->pool, volume->type, more, SPACE_ORDINARY, err);
    if (r == 0 && (volume->type == VOLUME_IMAGE || !operation->pool->overcommit))
        space_book(operation, more, SPACE_ORDINARY);
    return r;
}

static int grow_mounted_filesystem(struct record *volume, int image_fd, struct arena *arena,
                                   struct err *err)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    const struct mount_entry **mounts;
    int r = loop_device_find(image_fd, false, &device, err);
    if (r <= 0)
        return r;
    r = image_find_mounts(image_fd, false, arena, &mounts, err);
    if (r < 0)
        return r;
    while (*mounts && (*mounts)->read_only)
        mounts++;
    if (!*mounts)
        return 0;
    r = mkfs_grow(volume->fs_type, device.path, (*mounts)->path, err);
    if (r == 0)
        volume->filesystem_bytes = volume->bytes;
    return r;
}

// Brings the data to the size in `volume`, a record that is not stored yet.
static int grow_data(struct operation *operation, struct record *volume, int data_fd,
                     struct err *err)
{
    if (volume->type == VOLUME_DIRECTORY)
        return limit_set(&operation->pool->limits, data_fd, volume, volume->bytes, err);
    int r = image_allocate(data_fd, volume, err);
    if (r == 0)
        r = loop_device_refresh(data_fd, err);
    if (r == 0 && !volume->block)
        r = grow_mounted_filesystem(volume, data_fd, &operation->arena, err);
    return r;
}

// An image that found no room has not changed, and a smaller request may follow.
static void withdraw_intent(struct operation *operation, const struct record *before, int data_fd)
{
    struct stat status;
    struct err ignored;
    if (before->type == VOLUME_IMAGE && fstat(data_fd, &status) == 0 &&
        status.st_size <= record_stored_bytes(before))
        operation_update(operation, before, &ignored);
}

static int expansion_run(struct operation *operation, struct err *err)
{
    int64_t bytes = ((struct expansion *)operation)->bytes;
    struct record before = operation->record, intent = before, grown = before;
    if (before.bytes >= bytes)
        return store_flush_record(&operation->pool->store, &before, err);
    auto_close int data_fd = store_open_data(&operation->pool->store, &before,
                                             before.type == VOLUME_IMAGE ? O_RDWR : O_RDONLY, err);
    if (data_fd < 0 || health_require_whole(&before, data_fd, err) < 0)
        return err_code(err);
    intent.expanding_to_bytes = bytes;
    int r = operation_update(operation, &intent, err);
    if (r < 0)
        return r;

    size_set(&grown, bytes);
    grown.expanding_to_bytes = 0;
    r = grow_data(operation, &grown, data_fd, err);
    if (r == 0)
        return operation_update(operation, &grown, err);
    withdraw_intent(operation, &before, data_fd);
    return r;
}

static const struct operation_type expanding = {"expand", sizeof(struct expansion), expansion_begin,
                                                expansion_run, NULL};

void volume_expand(struct volumes *volumes, const char *id, int64_t bytes,
                   struct volume_waiter waiter)
{
    struct expansion *expansion =
        operation_new(volumes, &expanding, (struct lock){ITEM_VOLUME, id, ACCESS_RESIZE});
    expansion->bytes = bytes;
    expansion->operation.inputs =
        arena_printf(&expansion->operation.arena, "%lld", (long long)bytes);
    operation_start(&expansion->operation, (struct waiter){.for_record = waiter});
}
