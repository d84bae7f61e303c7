// The back end of raw block volumes: a preallocated file whose loop device is bound into pods.
// Read-only pods get a second loop device, since a read-only bind does not protect a device.
#include <unistd.h>

#include "base/file.h"
#include "volume/backend/image_file.h"
#include "volume/backend/size.h"

static const char *describe(const struct record *record)
{
    (void)record;
    return "a raw block image";
}

static int64_t least_file_bytes(const struct record *record)
{
    // A snapshot that was taken during an expansion has the new size, and may hold the old image.
    int64_t bytes = record->kind == ITEM_SNAPSHOT && record->image_bytes ? 0 : record->bytes;
    return record->image_bytes > bytes ? record->image_bytes : bytes;
}

static const struct capture_method *capture_method(int source_fd, int target_fd)
{
    (void)source_fd, (void)target_fd;
    return &capture_raw_image;
}

static int find_mounts(int image_fd, struct arena *arena, const struct mount_entry ***ret,
                       struct err *err)
{
    struct mount_table table;
    if (mount_table_read(arena, &table, err) < 0)
        return err_code(err);
    const struct mount_entry **all = arena_alloc(arena, (table.count + 1) * sizeof *all);
    *ret = all;
    for (int read_only = 0; read_only <= 1; read_only++) {
        auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
        const struct mount_entry **found;
        int r = loop_device_find(image_fd, read_only, &device, err);
        if (r == 0)
            continue;
        if (r < 0 || mount_table_binds_of(&table, device.fd, arena, &found, err) < 0)
            return err_code(err);
        while (*found)
            *all++ = *found++;
    }
    return 0;
}

static int stage(struct operation *operation, int image_fd, const struct mount_spec *spec,
                 const struct mount_options *options, struct err *err)
{
    (void)operation, (void)spec, (void)options;
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_attach(image_fd, 0, &device, err);
    return r < 0 ? r : 0;
}

static int unstage(struct operation *operation, const char *staging_path, struct err *err)
{
    (void)staging_path;
    auto_close int image_fd =
        store_open_data(&operation->pool->store, &operation->record, O_RDONLY, err);
    if (image_fd < 0)
        return image_fd == -EUCLEAN ? 0 : image_fd;
    const struct mount_entry **mounts;
    if (find_mounts(image_fd, &operation->arena, &mounts, err) < 0)
        return err_code(err);
    // The device node would stay in the pod, and lead to whichever image gets the device next.
    if (*mounts)
        return err_set(err, -EBUSY, "it is still published at %s", (*mounts)->path);
    return loop_device_detach(image_fd, err);
}

static int open_for_pod(int image_fd, const char *staging_path, bool read_only, struct err *err)
{
    (void)staging_path;
    struct loop_device device = LOOP_DEVICE_NONE;
    int r = loop_device_attach(image_fd, read_only ? LOOP_DEVICE_READ_ONLY : 0, &device, err);
    return r < 0 ? r : device.fd;
}

// Only the pod knows how full its disk is.
static int measure(struct measurement *measurement, int image_fd, struct err *err)
{
    const struct mount_entry **mounts;
    return image_file_find_measured(measurement, image_fd, &mounts, err);
}

// Space that is set aside and was never written reads as a hole.
static bool is_blank(const struct record *volume, int image_fd)
{
    (void)volume;
    return lseek(image_fd, 0, SEEK_DATA) < 0 && errno == ENXIO;
}

const struct backend raw_block_backend = {
    .type = {.name = "image", .block = true, .is_file = true},
    .is_preallocated = true,
    .uses_loop_devices = true,
    .describe = describe,
    .size_unit = DISK_BLOCK_BYTES,
    .least_file_bytes = least_file_bytes,
    .begin_data = image_file_begin,
    .capture_method = capture_method,
    .finish_data = image_file_finish,
    .grow = image_file_grow,
    .stage = stage,
    .unstage = unstage,
    .open_for_pod = open_for_pod,
    .find_mounts = find_mounts,
    .measure = measure,
    .is_blank = is_blank,
};
