#include "store/kept_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "store/item_directory.h"
#include "store/record_file.h"
#include "store/trash.h"

#define RUNNING_TIME_FILE "running-time"

// Far from an overflow, whatever a hand has written.
#define LARGEST_NUMBER (INT64_C(1) << 50)

static const char *const kind_names[] = {
    [KEPT_VOLUME] = "volume_", [KEPT_SNAPSHOT] = "snapshot_", [KEPT_REPLACED_DATA] = "replaced_"};

// The padding makes a sorted listing the order of deletion.
const char *kept_path(struct arena *arena, const struct deletion_stamp *stamp, enum kept_kind kind,
                      const char *id)
{
    return arena_printf(arena, KEPT_DIRECTORY "/%015" PRId64 "_%" PRId64 "_%" PRId64 "_%s%s",
                        stamp->running_ms, stamp->wall_seconds, stamp->item_count, kind_names[kind],
                        id);
}

const char *kept_name_parse(const char *name, struct deletion_stamp *ret_stamp,
                            enum kept_kind *ret_kind)
{
    int64_t *numbers[] = {&ret_stamp->running_ms, &ret_stamp->wall_seconds, &ret_stamp->item_count};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        char *end;
        *numbers[i] = strtoll(name, &end, 10);
        if (end == name || *end != '_' || *numbers[i] < 0 || *numbers[i] > LARGEST_NUMBER)
            return NULL;
        name = end + 1;
    }
    // It is shown in nanoseconds.
    ret_stamp->wall_seconds = MIN(ret_stamp->wall_seconds, INT64_MAX / NS_PER_SECOND);
    for (*ret_kind = 0; *ret_kind < ARRAY_LEN(kind_names); ++*ret_kind)
        if (str_after(name, kind_names[*ret_kind]))
            return str_or(str_after(name, kind_names[*ret_kind]), NULL);
    return NULL;
}

int kept_directory_make(const struct store *store, struct err *err)
{
    if (faccessat(store->root_fd, KEPT_DIRECTORY, F_OK, 0) < 0) {
        item_directory_begin_change(store->root_directory);
        int r = mkdirat(store->root_fd, KEPT_DIRECTORY, 0700);
        item_directory_end_change(store->root_directory);
        if (r < 0 && errno != EEXIST)
            return err_sys(err, "make directory " KEPT_DIRECTORY);
    }
    return item_directory_flush(store->root_directory, err);
}

int kept_read(const struct store *store, const char *path, struct arena *arena, struct record *ret,
              struct err *err)
{
    auto_close int item_fd = dir_open(store->root_fd, path, err);
    return item_fd < 0 ? item_fd : record_read(item_fd, store->find_type, arena, ret, err);
}

int kept_update(const struct store *store, const char *path, const struct record *record,
                struct err *err)
{
    auto_close int item_fd = dir_open(store->root_fd, path, err);
    int r = item_fd < 0 ? item_fd : record_replace(item_fd, record, err);
    if (item_fd >= 0 && reserve_file_give_up(store, r))
        r = record_replace(item_fd, record, err);
    return r;
}

int kept_open_data(const struct store *store, const char *path, int access, struct err *err)
{
    auto_free char *data = xprintf("%s/" ITEM_DATA, path);
    int fd = openat(store->root_fd, data, access | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(err, "open %s", data) : fd;
}

int64_t running_time_read(const struct store *store)
{
    auto_buf struct buf text = {0};
    struct err ignored;
    file_read(store->root_fd, RUNNING_TIME_FILE, 64, &text, &ignored);
    int64_t running_ms = strtoll(buf_text(&text), NULL, 10);
    return running_ms > 0 && running_ms <= LARGEST_NUMBER ? running_ms : 0;
}

void running_time_save(const struct store *store, int64_t running_ms)
{
    auto_free char *text = xprintf("%" PRId64 "\n", running_ms);
    struct err err;
    if (file_replace(store->root_fd, RUNNING_TIME_FILE, text, strlen(text), &err) < 0)
        log_debug("cannot save the running time: %s", err.msg);
}
