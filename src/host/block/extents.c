#include "host/block/extents.h"

#include <endian.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { EXTENTS_A_CALL = 128, SEARCH_BYTES = 64 * 1024 };

int extents_of_file(int fd, extent_visitor *visit, void *context, struct err *err)
{
    auto_free struct fiemap *map = xzalloc(sizeof *map + EXTENTS_A_CALL * sizeof *map->fm_extents);
    map->fm_length = FIEMAP_MAX_OFFSET;
    map->fm_extent_count = EXTENTS_A_CALL;
    do {
        if (ioctl(fd, (int)FS_IOC_FIEMAP, map) < 0)
            return err_sys(err, "list a file's extents");
        for (uint32_t i = 0; i < map->fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &map->fm_extents[i];
            map->fm_start = extent->fe_logical + extent->fe_length;
            if (!(extent->fe_flags & (FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_NOT_ALIGNED)) &&
                !visit(context, extent->fe_physical, extent->fe_length))
                return err_set(err, -ECANCELED, "cancelled");
        }
    } while (map->fm_mapped_extents == EXTENTS_A_CALL);
    return 0;
}

static bool visit_btrfs_item(const struct btrfs_ioctl_search_header *header, const char *body,
                             extent_visitor *visit, void *context)
{
    struct btrfs_file_extent_item item;
    if (header->type != BTRFS_EXTENT_DATA_KEY || header->len < sizeof item)
        return true;
    memcpy(&item, body, sizeof item);
    // A hole has no address.
    return item.type == BTRFS_FILE_EXTENT_INLINE || item.disk_bytenr == 0 ||
           visit(context, le64toh(item.disk_bytenr), le64toh(item.disk_num_bytes));
}

int extents_on_btrfs(int fd, extent_visitor *visit, void *context, struct err *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return err_sys(err, "look at a file");
    auto_free struct btrfs_ioctl_search_args_v2 *search = xzalloc(sizeof *search + SEARCH_BYTES);
    // Tree 0 is that of the descriptor's subvolume.
    search->key = (struct btrfs_ioctl_search_key){
        .min_objectid = status.st_ino,
        .max_objectid = S_ISDIR(status.st_mode) ? BTRFS_LAST_FREE_OBJECTID : status.st_ino,
        .min_type = BTRFS_EXTENT_DATA_KEY,
        .max_type = BTRFS_EXTENT_DATA_KEY,
        .max_offset = UINT64_MAX,
        .max_transid = UINT64_MAX};
    do {
        search->key.nr_items = UINT32_MAX;
        search->buf_size = SEARCH_BYTES;
        if (ioctl(fd, BTRFS_IOC_TREE_SEARCH_V2, search) < 0)
            return err_sys(err, "list the extents of a subvolume");
        const char *next = (const char *)search->buf;
        for (uint32_t i = 0; i < search->key.nr_items; i++) {
            struct btrfs_ioctl_search_header header;
            memcpy(&header, next, sizeof header);
            if (!visit_btrfs_item(&header, next + sizeof header, visit, context))
                return err_set(err, -ECANCELED, "cancelled");
            next += sizeof header + header.len;
            search->key.min_objectid = header.objectid;
            search->key.min_type = header.type + (header.offset == UINT64_MAX);
            search->key.min_offset = header.offset + 1;
        }
    } while (search->key.nr_items > 0);
    return 0;
}
