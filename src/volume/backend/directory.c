// The back end of directory volumes: a directory in the pool's own filesystem, or a subvolume on
// btrfs, which is bound into pods as it is. A quota limits it where the filesystem has them.
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "codec/quantity.h"
#include "host/mount/mount.h"
#include "host/quota/btrfs.h"
#include "tree/copy/file_copy.h"
#include "tree/listing.h"
#include "tree/usage.h"
#include "volume/backend/backend.h"

static const char *describe(const struct record *record)
{
    (void)record;
    return "a directory";
}

static const struct capture_method *capture_method(int source_fd, int target_fd)
{
    return btrfs_is_subvolume(source_fd) && tree_is_one_mount(source_fd, target_fd)
               ? &capture_subvolume
               : &capture_directory;
}

static int begin_data(const struct new_item *item, struct err *err)
{
    struct limits *limits = &item->booking->pool->disk->facts.limits;
    // The snapshot of a subvolume makes its own directory.
    if (item->method == &capture_subvolume)
        return 0;
    if (limits->subvolumes)
        return btrfs_subvolume_create(item->draft_fd, ITEM_DATA, err);
    if (mkdirat(item->draft_fd, ITEM_DATA, 0700) < 0)
        return err_sys(err, "make its directory");
    // Snapshots share files by hard links, which cannot cross projects.
    if (item->record->kind == ITEM_SNAPSHOT || limits->method != LIMIT_PROJECT)
        return 0;
    auto_close int data_fd = dir_open(item->draft_fd, ITEM_DATA, err);
    return data_fd < 0 ? data_fd : limit_prepare(limits, data_fd, item->record, err);
}

static int grow(struct operation *operation, struct record *volume, int data_fd, struct err *err)
{
    return limit_set(&operation->pool->disk->facts.limits, data_fd, volume, volume->bytes, err);
}

static int finish_data(const struct new_item *item, struct err *err)
{
    if (item->record->kind == ITEM_SNAPSHOT)
        return 0;
    auto_close int data_fd = dir_open(item->draft_fd, ITEM_DATA, err);
    if (data_fd < 0)
        return data_fd;
    // For pods of any user; nobody else gets past the store's own directories.
    if (item->source_fd < 0 && fchmod(data_fd, 0777) < 0)
        return err_sys(err, "open its directory to pods");
    if (item->fill && item->fill(item->operation, item->build, data_fd, err) < 0)
        return err_code(err);
    // The limit comes last, since the copy of a full volume may take a few blocks more than it.
    return limit_set(&item->booking->pool->disk->facts.limits, data_fd, item->record,
                     item->record->bytes, err);
}

static int open_for_pod(int data_fd, const char *staging_path, bool read_only, struct err *err)
{
    (void)staging_path, (void)read_only;
    return dir_open(data_fd, ".", err);
}

static int find_mounts(int data_fd, struct arena *arena, const struct mount_entry ***ret,
                       struct err *err)
{
    struct mount_table table;
    int r = mount_table_read(arena, &table, err);
    return r < 0 ? r : mount_table_binds_of(&table, data_fd, arena, ret, err);
}

static int count_directory(struct measurement *measurement, int data_fd, struct err *err)
{
    struct operation *operation = &measurement->operation;
    struct volume_usage *usage = &measurement->usage;
    if (measurement->walk) {
        struct tree_usage tree;
        int r = tree_measure(data_fd, &operation->cancel, &tree, err);
        if (r < 0)
            return r;
        usage->used_bytes = tree.bytes;
        usage->used_inodes = tree.inodes;
    }
    struct quota_usage quota;
    int r = limit_measure(&operation->pool->disk->facts.limits, data_fd, &operation->record, &quota,
                          err);
    if (r > 0) {
        usage->used_bytes = quota.bytes;
        usage->used_inodes = quota.inodes ? quota.inodes : usage->used_inodes;
        if (quota.limit_bytes == 0) {
            measurement->fault = FAULT_LOST_QUOTA;
            measurement_report(measurement, "it has lost its quota; a clone of it will have one");
        }
    }
    measurement->found = r > 0 || (r == 0 && measurement->walk);
    return r;
}

static int measure(struct measurement *measurement, int data_fd, struct err *err)
{
    struct volume_usage *usage = &measurement->usage;
    int r = measurement->path ? mount_shows(measurement->path, data_fd, err) : 1;
    if (r == 0)
        return measurement_refuse_path(measurement, err);
    if (r > 0)
        r = count_directory(measurement, data_fd, err);
    if (r < 0)
        return r;

    int64_t unused = usage->total_bytes - usage->used_bytes;
    struct space_reading pool = free_space_read(measurement->operation.pool->disk);
    int64_t free_bytes = pool.free_bytes;
    usage->available_bytes = unused <= 0 ? 0 : unused < free_bytes ? unused : free_bytes;
    usage->available_inodes = pool.free_inodes;
    usage->total_inodes = usage->used_inodes + usage->available_inodes;
    if (limit_is_exceeded(usage->used_bytes, usage->total_bytes))
        measurement_report(measurement, "it holds %s, more than its size of %s; expand the claim",
                           quantity_human(usage->used_bytes).text,
                           quantity_human(usage->total_bytes).text);
    else if (free_bytes == 0)
        measurement_report(measurement, "the store's filesystem is full");
    return 0;
}

static bool is_blank(const struct record *volume, int data_fd)
{
    (void)volume;
    auto_listing struct listing listing = {0};
    const char *name;
    return listing_next(&listing, data_fd, &name) == 0;
}

const struct backend directory_backend = {
    .type = {.name = "directory"},
    .links_to_previous = true,
    .describe = describe,
    .size_unit = 1,
    .begin_data = begin_data,
    .capture_method = capture_method,
    .finish_data = finish_data,
    .grow = grow,
    .open_for_pod = open_for_pod,
    .find_mounts = find_mounts,
    .measure = measure,
    .is_blank = is_blank,
};
