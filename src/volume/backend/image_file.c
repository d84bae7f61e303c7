#include "volume/backend/image_file.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "codec/quantity.h"
#include "host/block/allocate.h"
#include "host/block/mkfs.h"
#include "tree/copy/file_copy.h"

// Makes the image as large as its record says, with every block allocated, and flushes it. If it is
// larger already, corrects the record. After -ENOSPC its size is as before.
static int allocate(int image_fd, struct record *volume, struct err *err)
{
    struct stat status;
    if (fstat(image_fd, &status) < 0)
        return err_sys(err, "look at the image");
    // An older release's copy of an image does not say how large it is.
    if (status.st_size > record_stored_bytes(volume))
        volume->image_bytes = status.st_size;
    int64_t bytes = record_stored_bytes(volume);
    if (allocate_holes(image_fd, bytes) < 0) {
        if (errno == EOPNOTSUPP)
            return err_set(err, -EINVAL,
                           "the store's filesystem cannot set space aside for an image; use a "
                           "directory volume, or keep the store on ext4, XFS or btrfs");
        int r = err_sys(err, "allocate %s", quantity_human(bytes).text);
        // Gives back what was allocated past the end.
        return ftruncate(image_fd, status.st_size) < 0 ? err_sys(err, "%s; trim it", err->msg) : r;
    }
    if ((status.st_size < bytes && ftruncate(image_fd, bytes) < 0) || fsync(image_fd) < 0)
        return err_sys(err, "extend the image");
    return 0;
}

// Whether it was copied by reflink.
static bool shares_blocks(int image_fd)
{
    auto_free struct fiemap *map = xzalloc(sizeof *map + sizeof map->fm_extents[0]);
    map->fm_length = FIEMAP_MAX_OFFSET;
    map->fm_extent_count = 1;
    // A live source may have rewritten some blocks already, so the first extent is not enough.
    while (ioctl(image_fd, (int)FS_IOC_FIEMAP, map) == 0 && map->fm_mapped_extents > 0) {
        const struct fiemap_extent *extent = &map->fm_extents[0];
        if (extent->fe_flags & (FIEMAP_EXTENT_SHARED | FIEMAP_EXTENT_LAST))
            return extent->fe_flags & FIEMAP_EXTENT_SHARED;
        map->fm_start = extent->fe_logical + extent->fe_length;
    }
    return false;
}

static int refuse_reflink(const struct booking *booking, int64_t bytes, struct err *err)
{
    return err_set(err, -ENOSPC,
                   "not enough space: the copy of an image counts at its full %s, and %s is "
                   "available; delete volumes or snapshots, or configure overcommit",
                   quantity_human(bytes).text, quantity_human(booking->budget.bytes).text);
}

// Spares the source's pods a pause for a snapshot that count_shared_blocks would refuse.
static int check_reflink_fits(const struct new_item *item, struct err *err)
{
    const struct booking *booking = item->booking;
    if (item->record->kind != ITEM_SNAPSHOT || booking->pool->overcommit ||
        record_stored_bytes(item->record) <= booking->budget.bytes ||
        !tree_can_reflink_from(item->source_fd, item->draft_fd))
        return 0;
    int64_t bytes =
        capture_measure(item->method, item->source_fd, -1, 0, true, &item->operation->cancel, err);
    if (bytes > booking->budget.bytes)
        return refuse_reflink(booking, bytes, err);
    return bytes < 0 ? (int)bytes : 0;
}

int image_file_begin(const struct new_item *item, struct err *err)
{
    if (item->booking->pool->disk->facts.limits.subvolumes)
        allocate_in_place(item->draft_fd);
    return item->source_fd >= 0 ? check_reflink_fits(item, err) : 0;
}

// A reflink is free today, but rewriting the original takes the whole size again. A volume has the
// rest of its image allocated, and so is owed only the blocks that it shares.
static int count_shared_blocks(const struct new_item *item, int image_fd, struct err *err)
{
    struct booking *booking = item->booking;
    struct record *record = item->record;
    if (!shares_blocks(image_fd))
        return 0;
    struct stat image;
    if (fstat(image_fd, &image) < 0)
        return err_sys(err, "look at the new image");
    record->shared_bytes = image.st_size;
    if (record->kind == ITEM_VOLUME && image.st_blocks * 512 < image.st_size)
        record->shared_bytes = image.st_blocks * 512;
    if (booking->pool->overcommit || space_book_more(booking, record->shared_bytes))
        return 0;
    return refuse_reflink(booking, record->shared_bytes, err);
}

int image_file_finish(const struct new_item *item, struct err *err)
{
    struct record *record = item->record;
    bool copied = item->source_fd >= 0;
    auto_close int image_fd = openat(item->draft_fd, ITEM_DATA,
                                     O_RDWR | O_CLOEXEC | (copied ? 0 : O_CREAT | O_EXCL), 0600);
    if (image_fd < 0)
        return err_sys(err, "open the new image");
    int r = copied ? count_shared_blocks(item, image_fd, err) : 0;
    if (r == 0 && record->kind == ITEM_VOLUME)
        r = allocate(image_fd, record, err);
    // The only place that formats: a file made a moment ago, which no pod can have seen.
    if (r == 0 && !copied && record->fs_type)
        r = mkfs_format(image_fd, record->fs_type, err);
    return r == 0 && item->fill ? item->fill(item->operation, item->build, image_fd, err) : r;
}

int image_file_grow(struct operation *operation, struct record *volume, int image_fd,
                    struct err *err)
{
    (void)operation;
    int r = allocate(image_fd, volume, err);
    return r < 0 ? r : loop_device_refresh(image_fd, err);
}

int image_file_find_measured(struct measurement *measurement, int image_fd,
                             const struct mount_entry ***ret, struct err *err)
{
    struct operation *operation = &measurement->operation;
    int r = backend_of(&operation->record)->find_mounts(image_fd, &operation->arena, ret, err);
    if (r < 0 || !measurement->path)
        return r;
    struct mount_table table;
    const struct mount_entry *there;
    if (mount_table_read(&operation->arena, &table, err) < 0 ||
        mount_table_visible_at(&table, measurement->path, &there, err) < 0)
        return err_code(err);
    for (const struct mount_entry **own = *ret; there && *own; own++)
        if ((*own)->id == there->id)
            return 0;
    return measurement_refuse_path(measurement, err);
}
