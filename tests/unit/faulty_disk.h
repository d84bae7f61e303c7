// Wrappers around the calls that change the disk. They fail on cue, and keep account of what has
// not been flushed, which is what a power cut may lose. A test that includes this wraps:
//   openat mkdirat renameat unlinkat write fchmod fallocate ftruncate fsync fdatasync syncfs
#pragma once

#include "unit.h"

#include <ftw.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

static struct {
    atomic_int countdown; // the call that takes it to 0 fails; 0 arms nothing
    int code;
    bool fatal; // no call after that one reaches the disk either, as if the process had died
    atomic_bool fired, dead;
    atomic_bool full; // renames and writes find no space until a file is truncated

    pthread_mutex_t lock;
    ino_t unflushed[256];
    size_t unflushed_count;
    char violation[4200]; // the first step taken too early
} disk = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void disk_arm(int countdown, int code, bool fatal)
{
    disk.fired = disk.dead = false;
    disk.code = code;
    disk.fatal = fatal;
    disk.countdown = countdown;
}

static inline bool disk_fails(void)
{
    bool now = disk.countdown > 0 && atomic_fetch_sub(&disk.countdown, 1) == 1;
    if (now) {
        disk.fired = true;
        disk.dead = disk.fatal;
    }
    if (now || disk.dead)
        errno = disk.code;
    return now || disk.dead;
}

static inline bool disk_is_full(void)
{
    if (disk.full)
        errno = ENOSPC;
    return disk.full;
}

// Returns whether it was unflushed before. `change` is 1 to mark it, -1 to clear it, or 0.
static inline bool disk_mark(ino_t inode, int change)
{
    pthread_mutex_lock(&disk.lock);
    size_t i = 0;
    while (i < disk.unflushed_count && disk.unflushed[i] != inode)
        i++;
    bool found = i < disk.unflushed_count;
    if (found && change < 0)
        disk.unflushed[i] = disk.unflushed[--disk.unflushed_count];
    if (!found && change > 0 && i < ARRAY_LEN(disk.unflushed))
        disk.unflushed[disk.unflushed_count++] = inode;
    pthread_mutex_unlock(&disk.lock);
    return found;
}

static inline bool disk_mark_at(int fd, const char *name, int change)
{
    struct stat status;
    int saved_errno = errno;
    bool was = fstatat(fd, name, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0 &&
               disk_mark(status.st_ino, change);
    errno = saved_errno;
    return was;
}

static inline void disk_require_flushed(const char *path)
{
    if (disk_mark_at(AT_FDCWD, path, 0) && !*disk.violation)
        snprintf(disk.violation, sizeof disk.violation, "%s was not flushed", path);
}

static inline int disk_visit(const char *path, const struct stat *status, int type, struct FTW *at)
{
    disk_require_flushed(path);
    return 0;
}

static inline void disk_require_tree_flushed(const char *path)
{
    nftw(path, disk_visit, 16, FTW_PHYS);
}

static inline bool disk_in_trash(int fd)
{
    char path[4096] = "";
    auto_free char *link = xprintf("/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/trash");
}

int __real_openat(int fd, const char *name, int flags, ...);
int __real_mkdirat(int fd, const char *name, mode_t mode);
int __real_renameat(int from_fd, const char *from, int to_fd, const char *to);
int __real_unlinkat(int fd, const char *name, int flags);
ssize_t __real_write(int fd, const void *bytes, size_t size);
int __real_fchmod(int fd, mode_t mode);
int __real_fallocate(int fd, int mode, off_t offset, off_t length);
int __real_ftruncate(int fd, off_t length);

int __wrap_openat(int fd, const char *name, int flags, mode_t mode)
{
    struct stat before;
    if (flags & O_TRUNC && fstatat(fd, name, &before, 0) == 0 && before.st_blocks > 0)
        disk.full = false;
    int opened = disk_fails() ? -1 : __real_openat(fd, name, flags, mode);
    if (opened >= 0 && flags & O_CREAT) {
        disk_mark_at(fd, "", 1);
        disk_mark_at(opened, "", 1);
    }
    return opened;
}

int __wrap_mkdirat(int fd, const char *name, mode_t mode)
{
    if (disk_fails() || __real_mkdirat(fd, name, mode) < 0)
        return -1;
    disk_mark_at(fd, "", 1);
    disk_mark_at(fd, name, 1);
    return 0;
}

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    if (disk_fails() || disk_is_full())
        return -1;
    auto_free char *source = xprintf("/proc/self/fd/%d/%s", from_fd, from);
    if (!disk_in_trash(to_fd))
        disk_require_tree_flushed(source);
    disk_mark_at(from_fd, "", 1);
    disk_mark_at(to_fd, "", 1);
    return __real_renameat(from_fd, from, to_fd, to);
}

int __wrap_unlinkat(int fd, const char *name, int flags)
{
    if (disk_fails())
        return -1;
    if (disk_in_trash(fd)) {
        disk_require_flushed("state/volumes");
        disk_require_flushed("state/snapshots");
    }
    return __real_unlinkat(fd, name, flags);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
    struct stat status;
    if (fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        if (disk_fails() || disk_is_full())
            return -1;
        disk_mark(status.st_ino, 1);
    }
    return __real_write(fd, bytes, size);
}

int __wrap_fchmod(int fd, mode_t mode)
{
    disk_mark_at(fd, "", 1);
    return disk_fails() ? -1 : __real_fchmod(fd, mode);
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t length)
{
    disk_mark_at(fd, "", 1);
    return disk_fails() ? -1 : __real_fallocate(fd, mode, offset, length);
}

int __wrap_ftruncate(int fd, off_t length)
{
    disk_mark_at(fd, "", 1);
    return disk_fails() ? -1 : __real_ftruncate(fd, length);
}

// Flushes go no further than the account, which keeps thousands of them quick.
int __wrap_fsync(int fd)
{
    if (disk_fails())
        return -1;
    disk_mark_at(fd, "", -1);
    return 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

int __wrap_syncfs(int fd)
{
    if (disk_fails())
        return -1;
    pthread_mutex_lock(&disk.lock);
    disk.unflushed_count = 0;
    pthread_mutex_unlock(&disk.lock);
    return 0;
}
