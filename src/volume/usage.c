#include "volume/usage.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "tree/usage.h"
#include "volume/backend/image_file.h"
#include "volume/health.h"
#include "volume/operation.h"
#include "volume/space.h"

// The result of a walk is kept the longer, the more it cost.
enum { KEEP_LEAST_MS = 10 * 1000, KEEP_PER_INODE_MS = 50, KEEP_MOST_MS = 15 * 60 * 1000 };
// For filesystems that make inodes as they go, and report none.
enum { BYTES_PER_INODE = 4096 };

struct measuring {
    struct operation operation;
    const char *path;
    bool walk;        // the remembered figures will not do
    bool found;       // `usage` has fresh figures
    enum fault fault; // one of those that only a measurement finds
    struct volume_usage usage;
};

#define report_problem(usage, ...) snprintf((usage)->problem, sizeof(usage)->problem, __VA_ARGS__)

static int not_mounted(const char *path, struct err *err)
{
    return err_set(err, -ENOENT, "it is not mounted at %s", path);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int count_directory(struct measuring *measuring, int data_fd, struct err *err)
{
    struct operation *operation = &measuring->operation;
    struct volume_usage *usage = &measuring->usage;
    if (measuring->walk) {
        struct tree_usage tree;
        int r = tree_measure(data_fd, &operation->cancel, &tree, err);
        if (r < 0)
            return r;
        usage->used_bytes = tree.bytes;
        usage->used_inodes = tree.inodes;
    }
    struct quota_usage quota;
    int r = limit_measure(&operation->pool->limits, data_fd, &operation->record, &quota, err);
    if (r > 0) {
        usage->used_bytes = quota.bytes;
        usage->used_inodes = quota.inodes ? quota.inodes : usage->used_inodes;
        if (quota.limit_bytes == 0) {
            measuring->fault = FAULT_LOST_QUOTA;
            report_problem(usage, "it has lost its quota; a clone of it will have one");
        }
    }
    measuring->found = r > 0 || (r == 0 && measuring->walk);
    return r;
}

static int measure_directory(struct measuring *measuring, int data_fd, const struct statvfs *store,
                             struct err *err)
{
    struct volume_usage *usage = &measuring->usage;
    int r = measuring->path ? mount_shows(measuring->path, data_fd, err) : 1;
    if (r == 0)
        return not_mounted(measuring->path, err);
    if (r > 0)
        r = count_directory(measuring, data_fd, err);
    if (r < 0)
        return r;

    int64_t unused = usage->total_bytes - usage->used_bytes;
    int64_t free_bytes = (int64_t)(store->f_bavail * store->f_frsize);
    usage->available_bytes = unused > 0 ? least(unused, free_bytes) : 0;
    usage->available_inodes =
        store->f_files ? (int64_t)store->f_favail : free_bytes / BYTES_PER_INODE;
    usage->total_inodes = usage->used_inodes + usage->available_inodes;
    if (limit_is_exceeded(usage->used_bytes, usage->total_bytes))
        report_problem(usage, "it holds %s, more than its size of %s; expand the claim",
                       quantity_human(usage->used_bytes).text,
                       quantity_human(usage->total_bytes).text);
    else if (free_bytes == 0)
        report_problem(usage, "the store's filesystem is full");
    return 0;
}

static int measure_filesystem(struct measuring *measuring, const struct mount_entry **mounts,
                              struct err *err)
{
    const struct record *volume = &measuring->operation.record;
    struct volume_usage *usage = &measuring->usage;
    struct statvfs inside;
    if (filesystem_has_stopped((*mounts)->path)) {
        measuring->fault = FAULT_STOPPED;
        report_problem(usage, "its filesystem has stopped after an error; see the kernel's log");
        return 0;
    }
    if (statvfs((*mounts)->path, &inside) < 0)
        return err_sys(err, "look at %s", (*mounts)->path);
    usage->total_bytes = (int64_t)(inside.f_blocks * inside.f_frsize);
    usage->used_bytes = (int64_t)((inside.f_blocks - inside.f_bfree) * inside.f_frsize);
    usage->available_bytes = (int64_t)(inside.f_bavail * inside.f_frsize);
    usage->total_inodes = (int64_t)inside.f_files;
    usage->used_inodes = (int64_t)(inside.f_files - inside.f_ffree);
    usage->available_inodes = (int64_t)inside.f_favail;
    measuring->found = true;

    // The staging mount is always made writable.
    while (*mounts && (*mounts)->read_only)
        mounts++;
    if (!*mounts) {
        measuring->fault = FAULT_READ_ONLY;
        report_problem(usage, "its filesystem has gone read-only; see the kernel's log");
    } else if (volume->filesystem_bytes < volume->bytes) {
        measuring->fault = FAULT_NOT_GROWN;
        report_problem(usage, "its filesystem could not be grown to %s; see Orlop's log",
                       quantity_human(volume->bytes).text);
    }
    return 0;
}

static int measure_image(struct measuring *measuring, int data_fd, struct err *err)
{
    struct operation *operation = &measuring->operation;
    const struct record *volume = &operation->record;
    struct volume_usage *usage = &measuring->usage;
    struct mount_table table = {0};
    const struct mount_entry **mounts;
    int r = image_find_mounts(data_fd, volume->block, &operation->arena, &mounts, err);
    if (r == 0 && measuring->path)
        r = mount_table_read(&operation->arena, &table, err);
    if (r < 0)
        return r;
    if (measuring->path) {
        const struct mount_entry *there = mount_table_at(&table, measuring->path), **own = mounts;
        while (there && *own && (*own)->id != there->id)
            own++;
        if (!there || !*own)
            return not_mounted(measuring->path, err);
    }

    if (!volume->block && *mounts)
        r = measure_filesystem(measuring, mounts, err);
    else if (!volume->block)
        usage->available_bytes = usage->total_bytes - usage->used_bytes;
    struct err damage;
    if (health_require_whole(volume, data_fd, &damage) < 0)
        report_problem(usage, "%.250s", damage.msg);
    return r;
}

bool usage_needs_walk(const struct volumes *volumes, const struct record *volume)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, volume->id);
    return volume->type == VOLUME_DIRECTORY && !limit_counts_all(&item->pool->limits, volume) &&
           clock_steady_ms() >= item->usage_expires_ms;
}

static int begin_without_walk(struct operation *operation, struct err *err)
{
    struct measuring *measuring = (struct measuring *)operation;
    const struct record *volume = &operation->record;
    const struct item *item = operation_load(operation, err);
    if (!item)
        return err_code(err);
    if (measuring->path && measuring->path[0] != '/')
        return not_mounted(measuring->path, err);
    measuring->usage = (struct volume_usage){.total_bytes = volume->bytes,
                                             .used_bytes = item->used_bytes,
                                             .used_inodes = item->used_inodes};
    return 0;
}

static int measuring_begin(struct operation *operation, struct err *err)
{
    struct measuring *measuring = (struct measuring *)operation;
    if (begin_without_walk(operation, err) < 0)
        return err_code(err);
    measuring->walk = usage_needs_walk(operation->volumes, &operation->record);
    if (measuring->walk)
        operation->lane = JOB_BACKGROUND;
    return 0;
}

static int measuring_run(struct operation *operation, struct err *err)
{
    struct measuring *measuring = (struct measuring *)operation;
    const struct store *store = &operation->pool->store;
    struct statvfs space;
    auto_close int data_fd = store_open_data(store, &operation->record, O_RDONLY, err);
    if (data_fd == -EUCLEAN || data_fd == -EIO) {
        report_problem(&measuring->usage, "its data is missing or unreadable: %.200s", err->msg);
        return 0;
    }
    if (data_fd < 0)
        return data_fd;
    if (fstatvfs(store->root_fd, &space) < 0)
        return err_sys(err, "look at the store's filesystem");
    int r = operation->record.type == VOLUME_IMAGE
                ? measure_image(measuring, data_fd, err)
                : measure_directory(measuring, data_fd, &space, err);
    if (space.f_flag & ST_RDONLY)
        report_problem(&measuring->usage, "the store's filesystem is read-only");
    return r;
}

static void measuring_end(struct operation *operation)
{
    const struct measuring *measuring = (struct measuring *)operation;
    struct item *item = item_find(operation->volumes, ITEM_VOLUME, operation->record.id);
    if (!item || item->record->created_ns != operation->record.created_ns)
        return;
    if (operation->err.code == 0 && (measuring->fault || item->health))
        health_of(item)->measured_fault = measuring->fault;
    if (!measuring->found)
        return;
    space_count(item, -1);
    item->used_bytes = measuring->usage.used_bytes;
    space_count(item, 1);
    item->used_inodes = measuring->usage.used_inodes;
    item->usable_bytes = measuring->usage.total_bytes;
    if (item->record->type == VOLUME_IMAGE) {
        // As df has it: a filesystem keeps some free blocks that no pod can have.
        item->usable_bytes = item->used_bytes + measuring->usage.available_bytes;
        health_of(item)->size_bytes = operation->record.bytes;
        item->health->available_inodes = measuring->usage.available_inodes;
    }
    if (measuring->walk && !item->wants_survey)
        item->usage_expires_ms =
            clock_steady_ms() +
            least(KEEP_LEAST_MS + item->used_inodes * KEEP_PER_INODE_MS, KEEP_MOST_MS);
}

static const struct operation_type measuring_type = {"measure", sizeof(struct measuring),
                                                     measuring_begin, measuring_run, measuring_end};

// A type of its own, so that it never joins a walk.
static const struct operation_type quick_type = {"measure", sizeof(struct measuring),
                                                 begin_without_walk, measuring_run, measuring_end};

static void start_measuring(struct volumes *volumes, const struct operation_type *type,
                            const char *id, const char *path, usage_done_fn *done, void *context)
{
    // A look at an image would keep it from being unmounted. A walk must hold up nothing.
    const struct record *volume = volumes_find(volumes, ITEM_VOLUME, id);
    enum access access = volume && volume->type == VOLUME_IMAGE ? ACCESS_MOUNT : ACCESS_NONE;
    struct measuring *measuring =
        operation_new(volumes, type, (struct lock){ITEM_VOLUME, id, access});
    struct operation *operation = &measuring->operation;
    operation->inputs = measuring->path = arena_strdup(&operation->arena, path);
    operation->usage = &measuring->usage;
    operation_start(operation, (struct waiter){.for_usage = done, .for_record.context = context});
}

void volume_measure(struct volumes *volumes, const char *id, const char *path, usage_done_fn *done,
                    void *context)
{
    start_measuring(volumes, &measuring_type, id, path, done, context);
}

// Copies go on beside a measurement, and another measurement is soon over.
static bool is_held(const struct volumes *volumes, const char *id)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->locks[LOCK_SUBJECT];
        if (!operation->usage && subject->access >= ACCESS_MOUNT &&
            (operation->running || subject->access == ACCESS_MOUNT) &&
            subject->kind == ITEM_VOLUME && str_eq(subject->id, id))
            return true;
    }
    return false;
}

bool usage_measure_quickly(struct volumes *volumes, const struct record *volume,
                           usage_done_fn *done, void *context)
{
    bool possible = volume->type == VOLUME_IMAGE ? !volume->block && !is_held(volumes, volume->id)
                                                 : volume->limited || volume->project_id;
    if (possible)
        start_measuring(volumes, &quick_type, volume->id, NULL, done, context);
    return possible;
}

bool volume_last_fill(const struct volumes *volumes, const char *id, struct volume_fill *ret)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, id);
    if (!item || item->usable_bytes == 0)
        return false;
    bool is_image = item->record->type == VOLUME_IMAGE;
    *ret =
        (struct volume_fill){item->used_bytes, is_image ? item->usable_bytes : item->record->bytes};
    return !is_image || (item->health && item->health->size_bytes == item->record->bytes);
}

static void survey_next(struct volumes *volumes);

static void surveyed(void *context, const struct volume_usage *usage, const struct err *err)
{
    struct volumes *volumes = context;
    (void)usage;
    (void)err;
    volumes->surveying = false;
    survey_next(volumes);
}

static void survey_next(struct volumes *volumes)
{
    struct item *item = LIST_FIRST(&volumes->to_survey, struct item);
    if (!item || volumes->surveying || volumes->stopping)
        return;
    list_remove(&volumes->to_survey, &item->link);
    item->wants_survey = false;
    volumes->surveying = true;
    volume_measure(volumes, item->record->id, NULL, surveyed, volumes);
}

static void want_survey(struct volumes *volumes, struct item *item)
{
    if (!item->wants_survey)
        list_append(&volumes->to_survey, &item->link);
    item->wants_survey = true;
}

void usage_survey(struct volumes *volumes, const char *id)
{
    struct item *item = item_find(volumes, ITEM_VOLUME, id);
    if (!item)
        return;
    if (item->record->type == VOLUME_IMAGE) {
        // After its last pod it is still staged, which is the last chance to see how full it is.
        item->usable_bytes = 0;
        if (!item->record->block)
            volume_measure(volumes, id, NULL, NULL, NULL);
        return;
    }
    item->usage_expires_ms = 0;
    want_survey(volumes, item);
    survey_next(volumes);
}

void volumes_measure_stale(struct volumes *volumes)
{
    int64_t now_ms = clock_steady_ms();
    MAP_FOREACH (struct item, item, &volumes->items[ITEM_VOLUME])
        if (item->record->type == VOLUME_DIRECTORY && now_ms >= item->usage_expires_ms)
            want_survey(volumes, item);
    survey_next(volumes);
}
