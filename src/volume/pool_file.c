#include "volume/pool_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "host/block/allocate.h"
#include "host/block/loop_device.h"
#include "host/block/loop_discard.h"
#include "host/block/mkfs.h"
#include "host/block/superblock.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "store/roster_files.h"
#include "tree/labels.h"
#include "volume/disk.h"

#define UNFINISHED_FILE POOL_FILE ".new"

enum {
    MIB = 1 << 20,
    // XFS leaves a last allocation group out if that would be smaller than 16 MiB.
    UNUSED_TAIL_BYTES = 17 * MIB,
};

static int64_t wanted_bytes(const struct config_pool *pool)
{
    return pool->file_bytes / MIB * MIB;
}

static int check_room(int dir_fd, const struct file_host *host, int64_t bytes, struct err *err)
{
    struct disk_facts disk;
    struct statvfs space;
    int r = disk_facts_read(dir_fd, &disk, err);
    fd_close(&disk.fd);
    if (r < 0 || fstatvfs(dir_fd, &space) < 0)
        return r < 0 ? r : err_sys(err, "read the free space");
    int64_t free_bytes = (int64_t)(space.f_bavail * space.f_frsize);
    int64_t needed = config_share_bytes(&host->reserve, (int64_t)(space.f_blocks * space.f_frsize));
    for (size_t i = 0; i < host->disk_count; i++)
        if (host->disks[i].device == disk.device)
            needed = host->disks[i].bytes;
    if (bytes <= free_bytes - needed)
        return 0;
    return err_set(err, -ENOSPC,
                   "its file needs %s, and %s is available (%s is free, and %s of that is reserved "
                   "for the host or owed to volumes); lower its `size`, or free some space",
                   quantity_human(bytes).text, quantity_human(MAX(free_bytes - needed, 0)).text,
                   quantity_human(free_bytes).text, quantity_human(needed).text);
}

// After a failure the file has its old size.
static int extend(int dir_fd, int fd, int64_t old_bytes, int64_t bytes,
                  const struct file_host *host, struct err *err)
{
    // Two files must not count on the same free space.
    static pthread_mutex_t allocating = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&allocating);
    int r = check_room(dir_fd, host, bytes - old_bytes, err);
    if (r == 0 && (allocate_holes(fd, bytes) < 0 || ftruncate(fd, bytes) < 0)) {
        r = err_sys(err, "allocate %s for its file", quantity_human(bytes).text);
        if (ftruncate(fd, old_bytes) < 0)
            r = err_sys(err, "%s; trim it", err->msg);
    }
    pthread_mutex_unlock(&allocating);
    return r == 0 && fsync(fd) < 0 ? err_sys(err, "flush its file") : r;
}

// The only place that formats a pool: a file that was made a moment ago, under another name.
static int make_file(const struct config_pool *pool, const struct file_host *host, int label_fd,
                     struct err *err)
{
    if (mkfs_check_installed("xfs", err) < 0 || dir_make_all(pool->path, 0755, err) < 0)
        return err_code(err);
    auto_close int dir_fd = open(pool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return err_sys(err, "open it");
    // An attempt that cannot succeed is repeated often, and so must write nothing.
    unlinkat(dir_fd, UNFINISHED_FILE, 0);
    if (check_room(dir_fd, host, wanted_bytes(pool), err) < 0)
        return err_code(err);
    auto_close int fd =
        openat(dir_fd, UNFINISHED_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_sys(err, "make " UNFINISHED_FILE);
    allocate_in_place(fd);
    label_copy(label_fd, fd);
    int r = extend(dir_fd, fd, 0, wanted_bytes(pool), host, err);
    if (r == 0)
        r = mkfs_format_pool(fd, err);
    if (r == 0 && renameat(dir_fd, UNFINISHED_FILE, dir_fd, POOL_FILE) < 0)
        r = err_sys(err, "make " POOL_FILE);
    if (r < 0)
        unlinkat(dir_fd, UNFINISHED_FILE, 0);
    else
        log_info("made a file of %s for pool %s", quantity_human(wanted_bytes(pool)).text,
                 pool->name);
    return r;
}

static int open_file(const struct config_pool *pool, struct arena *arena, struct err *err)
{
    int fd =
        open(str_join(arena, pool->path, "/" POOL_FILE, NULL), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(err, "open " POOL_FILE) : fd;
}

// Also allocates the holes that a copy of the file may have.
static int make_ready(const struct config_pool *pool, int fd, struct err *err)
{
    struct superblock superblock;
    struct stat file;
    if (fstat(fd, &file) < 0 || superblock_read(fd, "xfs", &superblock) < 0)
        return err_set(err, -EIO, POOL_FILE " cannot be read; look for disk errors in `dmesg`");
    if (superblock.filesystem_bytes == 0 || superblock.filesystem_bytes > file.st_size)
        return err_set(err, -EUCLEAN,
                       POOL_FILE " holds no whole XFS, and is left as it is; try `xfs_repair -f` "
                                 "on a copy of it");
    if (file.st_blocks * 512 < file.st_size && allocate_holes(fd, file.st_size) < 0)
        return err_sys(err, "allocate the holes of " POOL_FILE);
    // An Orlop that was killed may not have flushed the file's name.
    auto_close int dir_fd = open(pool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir_fd < 0 ? err_sys(err, "open it") : dir_flush(dir_fd, err);
}

static int mount_device(const struct loop_device *device, const char *point, struct err *err)
{
    if (dir_make_all(point, 0700, err) < 0)
        return err_code(err);
    int r =
        mount_filesystem(device->path, "xfs", point, &(struct mount_options){0, "prjquota"}, err);
    // A kernel that was built without quotas still has reflinks. `status` says what is missing.
    if (r < 0 && access("/proc/fs/xfs/xqm", F_OK) < 0)
        r = mount_filesystem(device->path, "xfs", point, &(struct mount_options){0, ""}, err);
    return r;
}

static int mount_file(const struct config_pool *pool, int fd, struct arena *arena, struct err *err)
{
    const char *point = pool_store_path(arena, pool->path, true);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    struct mount_table table;
    if (loop_device_attach(fd, LOOP_DEVICE_AUTO_DETACH | LOOP_DEVICE_DIRECT, &device, err) < 0 ||
        mount_table_read(arena, &table, err) < 0)
        return err_code(err);
    const struct mount_entry *there = mount_table_at(&table, point);
    if (there && filesystem_has_stopped(point) && mount_detach(there->path, there->id, err) > 0)
        there = NULL;
    if (there && there->device != device.number)
        return err_set(err, -EEXIST, "something else is mounted at %s; unmount it", point);
    if (!there && mount_device(&device, point, err) < 0)
        return err_code(err);
    if (!filesystem_has_stopped(point))
        return 0;
    // As long as a pod holds the filesystem that has stopped, a new mount gets the same one.
    return err_set(err, -ENOMEDIUM,
                   "the filesystem in its file has stopped after an error; see `dmesg`, and stop "
                   "all the pool's pods");
}

// NULL unless a loop device is mounted on the pool's mount point.
static const struct mount_entry *find_mount(const struct config_pool *pool,
                                            struct mount_table *table, struct arena *arena)
{
    const struct mount_entry *mount =
        mount_table_read(arena, table, &(struct err){0}) == 0
            ? mount_table_at(table, pool_store_path(arena, pool->path, true))
            : NULL;
    return mount && str_after(mount->source, "/dev/loop") ? mount : NULL;
}

// The kernel shows the file's present name, with " (deleted)" if it has none.
bool pool_file_is_gone(const struct config_pool *pool)
{
    auto_arena struct arena arena = {0};
    const struct mount_entry *mount = find_mount(pool, &(struct mount_table){0}, &arena);
    const char *file = mount ? loop_device_file(&arena, mount->source + strlen("/dev/")) : NULL;
    const char *name = file ? strrchr(file, '/') : NULL;
    return name && !str_eq(name, "/" POOL_FILE);
}

int pool_file_mount(const struct config_pool *pool, const struct file_host *host,
                    const struct pool_identity *identity, struct err *err)
{
    auto_arena struct arena arena = {0};
    if (identity->must_exist && pool_file_is_gone(pool) &&
        !filesystem_has_stopped(pool_store_path(&arena, pool->path, true)))
        return 0;
    auto_close int fd = open_file(pool, &arena, err);
    if (fd == -ENOENT && identity->must_exist)
        return err_set(err, -ENOMEDIUM, POOL_FILE " is not there; mount its disk, or put it back");
    if (fd == -ENOENT)
        fd = make_file(pool, host, identity->label_fd, err) < 0 ? err_code(err)
                                                                : open_file(pool, &arena, err);
    return fd < 0 || make_ready(pool, fd, err) < 0 ? err_code(err)
                                                   : mount_file(pool, fd, &arena, err);
}

int pool_file_grow(const struct config_pool *pool, const struct file_host *host,
                   struct pool_file_facts *ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    auto_close int dir_fd = open(pool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int fd = open_file(pool, &arena, err);
    struct superblock superblock;
    struct stat file;
    if (fd < 0 || loop_device_find(fd, false, &device, err) < 0)
        return err_code(err);
    if (device.fd < 0 || fstat(fd, &file) < 0 || superblock_read(fd, "xfs", &superblock) < 0)
        return err_set(err, -EIO, POOL_FILE " is not the file that is mounted; put that one back");
    *ret = (struct pool_file_facts){file.st_size, device.is_direct};
    if (file.st_size < wanted_bytes(pool)) {
        if (extend(dir_fd, fd, file.st_size, wanted_bytes(pool), host, err) < 0)
            return err_code(err);
        ret->bytes = wanted_bytes(pool);
    } else if (superblock.filesystem_bytes >= file.st_size - UNUSED_TAIL_BYTES) {
        return 0;
    }
    log_info("growing pool %s to %s", pool->name, quantity_human(ret->bytes).text);
    return loop_device_refresh(fd, err) < 0
               ? err_code(err)
               : mkfs_grow("xfs", device.path, pool_store_path(&arena, pool->path, true), err);
}

void pool_file_unmount(const struct config_pool *pool)
{
    auto_arena struct arena arena = {0};
    const char *point = pool_store_path(&arena, pool->path, true);
    struct mount_table table;
    struct err ignored;
    const struct mount_entry *mount = find_mount(pool, &table, &arena);
    if (!mount || pool_file_is_gone(pool))
        return;
    // `orlop volume unmount` finds a pod's directory through this mount.
    for (const struct mount_entry **each = mount_table_on_device(&table, mount->device, &arena);
         *each; each++)
        if (!str_eq((*each)->root, "/"))
            return;
    mount_undo(point, &ignored);
    loop_discard_restore();
}
