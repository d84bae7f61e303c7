#include "tree/inode.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

// The kernel's STATX_ATTR_*, which musl lacks.
enum { ATTRIBUTE_IMMUTABLE = 0x10, ATTRIBUTE_APPEND = 0x20, ATTRIBUTE_MOUNT_ROOT = 0x2000 };
enum { BTRFS_SUBVOLUME_INODE = 256 };

static struct timespec timespec_of(struct statx_timestamp time)
{
    return (struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

int inode_stat(int dir_fd, const char *name, struct inode *ret)
{
    struct statx s;
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    if (statx(dir_fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, &s) < 0) {
        *ret = (struct inode){0};
        return -errno;
    }
    *ret = (struct inode){
        .device = makedev(s.stx_dev_major, s.stx_dev_minor),
        .special_device = makedev(s.stx_rdev_major, s.stx_rdev_minor),
        .number = s.stx_ino,
        .mode = s.stx_mode,
        .uid = s.stx_uid,
        .gid = s.stx_gid,
        .links = s.stx_nlink,
        .size = (int64_t)s.stx_size,
        .allocated_bytes = (int64_t)s.stx_blocks * 512,
        .accessed = timespec_of(s.stx_atime),
        .modified = timespec_of(s.stx_mtime),
        .changed_ns = clock_ns_of(timespec_of(s.stx_ctime)),
        .born_ns = s.stx_mask & STATX_BTIME ? clock_ns_of(timespec_of(s.stx_btime)) : 0,
        .locked = s.stx_attributes & (ATTRIBUTE_IMMUTABLE | ATTRIBUTE_APPEND),
        .mounted = s.stx_attributes & ATTRIBUTE_MOUNT_ROOT,
    };
    return 0;
}

static int open_confined(int dir_fd, const char *name, unsigned flags)
{
    struct open_how how = {.flags = flags | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    int fd = (int)syscall(SYS_openat2, dir_fd, name, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int inode_open_dir(int dir_fd, const char *name)
{
    return open_confined(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOATIME);
}

int inode_pin(int dir_fd, const char *name, struct inode *ret)
{
    auto_close int fd = open_confined(dir_fd, name, O_PATH);
    if (fd < 0)
        return fd;
    int r = inode_stat(fd, "", ret);
    return r < 0 ? r : fd_take(&fd);
}

int inode_open_pinned(int pin_fd)
{
    int fd = open(fd_path_of(pin_fd).text, O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

bool inode_is_subvolume(int dir_fd, const struct inode *dir)
{
    struct statfs filesystem;
    return dir->number == BTRFS_SUBVOLUME_INODE && fstatfs(dir_fd, &filesystem) == 0 &&
           (uint32_t)filesystem.f_type == BTRFS_SUPER_MAGIC;
}

struct fd_path fd_path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int64_t inode_mount_id(int fd)
{
    // STATX_MNT_ID and the place of stx_mnt_id, which musl lacks.
    enum { WANT_MOUNT_ID = 0x1000, MOUNT_ID_OFFSET = 0x90 };
    struct statx status;
    int64_t id;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, WANT_MOUNT_ID, &status) < 0)
        return -errno;
    memcpy(&id, (char *)&status + MOUNT_ID_OFFSET, sizeof id);
    return id;
}
