// A type of volume that the product lacks, written as a real one would be, for test_backends.c. Its
// data is one preallocated file, sized in whole KiB and with a trailer of 8 KiB, which is bound
// into pods as their disk.
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "volume/backend/backend.h"

enum { TRAILER_BYTES = 8192 };

static const char *describe(const struct record *record)
{
    return "a toy";
}

static int64_t allocation_for(const struct record *volume, int64_t bytes)
{
    return bytes + TRAILER_BYTES;
}

static const struct capture_method *capture_method(int source_fd, int target_fd)
{
    return &capture_raw_image;
}

static int grow(struct operation *operation, struct record *volume, int data_fd, struct err *err)
{
    if (fallocate(data_fd, 0, 0, record_stored_bytes(volume)) < 0 || fsync(data_fd) < 0)
        return err_sys(err, "allocate the toy");
    return 0;
}

static int begin_data(const struct new_item *item, struct err *err)
{
    return 0;
}

static int finish_data(const struct new_item *item, struct err *err)
{
    auto_close int fd = openat(item->draft_fd, ITEM_DATA, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? err_sys(err, "open the toy") : grow(item->operation, item->record, fd, err);
}

static int open_for_pod(int data_fd, const char *staging_path, bool read_only, struct err *err)
{
    int fd = fcntl(data_fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? err_sys(err, "open the toy") : fd;
}

static int find_mounts(int data_fd, struct arena *arena, const struct mount_entry ***ret,
                       struct err *err)
{
    struct mount_table table;
    int r = mount_table_read(arena, &table, err);
    return r < 0 ? r : mount_table_binds_of(&table, data_fd, arena, ret, err);
}

static int measure(struct measurement *measurement, int data_fd, struct err *err)
{
    measurement->usage.used_bytes = measurement->usage.total_bytes;
    return 0;
}

const struct backend toy_backend = {
    .type = {.name = "toy", .block = true, .is_file = true},
    .is_preallocated = true,
    .describe = describe,
    .size_unit = 1024,
    .allocation_for = allocation_for,
    .begin_data = begin_data,
    .capture_method = capture_method,
    .finish_data = finish_data,
    .grow = grow,
    .open_for_pod = open_for_pod,
    .find_mounts = find_mounts,
    .measure = measure,
};
