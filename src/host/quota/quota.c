#include "host/quota/quota.h"

#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// musl names this call only from 1.2.6 on. Its number is the same on every architecture.
#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443
#endif

enum { QUOTA_BLOCK = 512, MOST_IDS_TRIED = 1 << 20 };

// The kernel serves XFS's commands for ext4 too.
static int project_command(int fd, unsigned command, uint32_t id, void *argument)
{
    return (int)syscall(SYS_quotactl_fd, fd, QCMD(command, PRJQUOTA), id, argument);
}

bool quota_enforced(int fd)
{
    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};
    return project_command(fd, Q_XGETQSTATV, 0, &state) == 0 && state.qs_flags & FS_QUOTA_PDQ_ENFD;
}

int quota_measure(int fd, uint32_t id, struct quota_usage *ret, struct err *err)
{
    struct fs_disk_quota quota = {0};
    // XFS has no entry for a project with neither usage nor a limit.
    if (project_command(fd, Q_XGETQUOTA, id, &quota) < 0 && errno != ENOENT)
        return err_sys(err, "read the quota of project %u", id);
    *ret = (struct quota_usage){.bytes = (int64_t)quota.d_bcount * QUOTA_BLOCK,
                                .inodes = (int64_t)quota.d_icount,
                                .limit_bytes = (int64_t)quota.d_blk_hardlimit * QUOTA_BLOCK};
    return 0;
}

int quota_find_unused(int fd, uint32_t first, uint32_t *ret_id, struct err *err)
{
    for (uint32_t id = first; id - first < MOST_IDS_TRIED && id != UINT32_MAX; id++) {
        struct quota_usage usage;
        int r = quota_measure(fd, id, &usage, err);
        if (r < 0)
            return r;
        if (id && !usage.bytes && !usage.inodes && !usage.limit_bytes) {
            *ret_id = id;
            return 0;
        }
    }
    return err_set(err, -ENOSPC, "no project id from %u on is free", first);
}

int quota_assign(int dir_fd, uint32_t id, struct err *err)
{
    struct fsxattr attributes;
    if (ioctl(dir_fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return err_sys(err, "read the directory's project");
    attributes.fsx_projid = id;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    if (ioctl(dir_fd, FS_IOC_FSSETXATTR, &attributes) < 0)
        return err_sys(err, "put the directory into project %u", id);
    return 0;
}

int quota_project_of(int dir_fd, uint32_t *ret_id, struct err *err)
{
    struct fsxattr attributes;
    if (ioctl(dir_fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return err_sys(err, "read the directory's project");
    *ret_id = attributes.fsx_projid;
    return 0;
}

static int set_limit(int fd, uint32_t id, int64_t bytes, struct err *err)
{
    // Project 0's limit is the default for every other.
    if (id == 0)
        return err_set(err, -EINVAL, "project 0 cannot be limited");
    struct fs_disk_quota quota = {
        .d_version = FS_DQUOT_VERSION,
        .d_flags = FS_PROJ_QUOTA,
        .d_fieldmask = FS_DQ_BHARD | FS_DQ_BSOFT,
        .d_id = id,
        .d_blk_hardlimit = ((uint64_t)bytes + QUOTA_BLOCK - 1) / QUOTA_BLOCK,
    };
    if (project_command(fd, Q_XSETQLIM, id, &quota) < 0)
        return err_sys(err, "set the limit of project %u", id);
    return 0;
}

int quota_limit(int fd, uint32_t id, int64_t bytes, struct err *err)
{
    int r = set_limit(fd, id, bytes, err);
    if (r < 0)
        return r;
    // Make the limit durable by touching the directory and calling fsync on it. The journal commits
    // in order, so that commits the limit too. syncfs would also wait for all other programs' data.
    const struct timespec access_time_only[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    if (futimens(fd, access_time_only) < 0 || fsync(fd) < 0)
        return err_sys(err, "flush the limit of project %u", id);
    return 0;
}

int quota_release(int fd, uint32_t id, struct err *err)
{
    return set_limit(fd, id, 0, err);
}
