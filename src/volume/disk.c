#include "volume/disk.h"

#include <assert.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "volume/state.h"

int disk_facts_read(int dir_fd, struct disk_facts *ret, struct err *err)
{
    struct stat status;
    *ret = (struct disk_facts){.fd = dir_open(dir_fd, ".", err), .type = filesystem_type(dir_fd)};
    if (ret->fd < 0)
        return ret->fd;
    if (fstat(dir_fd, &status) < 0)
        return err_sys(err, "look at its filesystem");
    ret->device = status.st_dev;
    limits_probe(&ret->limits, dir_fd, ret->type);
    if (!ret->limits.subvolumes)
        return 0;
    auto_arena struct arena arena = {0};
    struct mount_table table;
    if (mount_table_read(&arena, &table, err) < 0)
        return err_code(err);
    const struct mount_entry *mount = mount_table_holding(&table, dir_fd);
    ret->device = mount ? mount->device : ret->device;
    return 0;
}

struct disk *disk_join(struct volumes *volumes, struct disk_facts *facts)
{
    struct disk *disk = NULL;
    // There are as many disks as pools, so one is spare.
    for (struct disk *each = volumes->disks; each < volumes->disks + volumes->pool_count; each++)
        if (each->pool_count ? each->facts.device == facts->device : !disk)
            disk = each;
    assert(disk);
    if (disk->pool_count++ > 0)
        return disk;
    disk->facts = *facts;
    disk->free_space.mkfs_installed = volumes->disks->free_space.mkfs_installed;
    fd_take(&facts->fd);
    return disk;
}

bool disk_is_busy(const struct disk *disk)
{
    return disk->free_space.running || disk->keeper.is_running || disk->keeper.waiters.first ||
           disk->keeper.measurement || disk->audits.queue.first;
}

int disk_leave(struct disk *disk)
{
    if (--disk->pool_count > 0)
        return -1;
    uv_timer_stop(&disk->keeper.timer);
    disk->audits = (struct disk_audits){0};
    return fd_take(&disk->facts.fd);
}

bool disk_shares_blocks(const struct disk *disk)
{
    return str_eq(disk->facts.type, "xfs") || str_eq(disk->facts.type, "btrfs");
}

// btrfs takes a few commits.
int64_t disk_settling_ms(const struct disk *disk)
{
    return str_eq(disk->facts.type, "btrfs") ? 120000 : disk_shares_blocks(disk) ? 10000 : 2000;
}

bool disk_is_sweeping(const struct disk *disk, int64_t *ret_ended_ms)
{
    bool is_sweeping = false;
    *ret_ended_ms = 0;
    POOLS_FOREACH (pool, disk->volumes) {
        if (pool->disk != disk)
            continue;
        is_sweeping |= pool->sweep.running;
        *ret_ended_ms = MAX(*ret_ended_ms, pool->sweep.ended_ms);
    }
    return is_sweeping;
}
