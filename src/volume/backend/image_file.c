#include "volume/backend/image_file.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "host/block/allocate.h"

void image_prepare_folder(int item_fd)
{
    // On btrfs, allocated space holds only for a file that is overwritten in place, and a reflink
    // needs both files to agree on that. The other filesystems refuse the flag.
    int flags = 0;
    if (ioctl(item_fd, (int)FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_NOCOW_FL;
        ioctl(item_fd, FS_IOC_SETFLAGS, &flags);
    }
}

int image_allocate(int image_fd, struct record *volume, struct err *err)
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

bool image_shares_blocks(int image_fd)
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

#define ITEM_DATA_DRAFT IMAGE_CONTENT ".new"
#define LOST_AND_FOUND "lost+found"

// A repair may have moved the pods' folder. An empty one in its place would hide that.
static int require_unused(int root_fd, const char *path, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names, **rescued;
    if (dir_list(root_fd, ".", &arena, &names, err) < 0)
        return err_code(err);
    for (; *names; names++) {
        bool unused = str_eq(*names, ITEM_DATA_DRAFT);
        if (str_eq(*names, LOST_AND_FOUND)) {
            if (dir_list(root_fd, *names, &arena, &rescued, err) < 0)
                return err_code(err);
            unused = !*rescued;
        }
        if (!unused)
            return err_set(err, -EUCLEAN,
                           "its filesystem has been used, but the pods' folder is gone; look in "
                           "%s/%s, and move the files back to %s/" IMAGE_CONTENT,
                           path, *names, path);
    }
    return 0;
}

int image_open_content(const char *path, struct err *err)
{
    auto_close int root_fd = dir_open(AT_FDCWD, path, err);
    if (root_fd < 0)
        return root_fd;
    int fd = dir_open(root_fd, IMAGE_CONTENT, err);
    if (fd != -ENOENT)
        return fd;
    if (require_unused(root_fd, path, err) < 0)
        return err_code(err);
    // By a rename, so that a power cut cannot leave it with the wrong mode.
    const char *draft = ITEM_DATA_DRAFT;
    if ((mkdirat(root_fd, draft, 0700) < 0 && errno != EEXIST) ||
        fchmodat(root_fd, draft, 0777, 0) < 0 ||
        renameat(root_fd, draft, root_fd, IMAGE_CONTENT) < 0 || fsync(root_fd) < 0)
        return err_sys(err, "make the pods' folder in %s", path);
    return dir_open(root_fd, IMAGE_CONTENT, err);
}

int image_find_mounts(int image_fd, bool block, struct arena *arena,
                      const struct mount_entry ***ret, struct err *err)
{
    struct mount_table table;
    int r = mount_table_read(arena, &table, err);
    if (r < 0)
        return r;
    const struct mount_entry **all = arena_alloc(arena, (table.count + 1) * sizeof *all);
    *ret = all;
    for (int read_only = 0; read_only <= block; read_only++) {
        auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
        r = loop_device_find(image_fd, read_only, &device, err);
        if (r == 0)
            continue;
        const struct mount_entry **found = NULL;
        if (r > 0 && block)
            r = mount_table_binds_of(&table, device.fd, arena, &found, err);
        else if (r > 0)
            found = mount_table_on_device(&table, device.number, arena);
        if (r < 0)
            return r;
        while (*found)
            *all++ = *found++;
    }
    return 0;
}
