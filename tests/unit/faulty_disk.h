// Wrappers around the calls that change the disk. While `disk.watched`, they run one at a time,
// fail on cue, and keep disk_model.h up to date. A test that includes this wraps them all.
#pragma once

#include "disk_model.h"
#include "flush_site.h"
#include "unit.h"

#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

static struct {
    atomic_bool watched;
    void (*on_change)(void); // also after a flush
    // Returns false to have it do nothing.
    bool (*on_flush)(const char *site);

    int countdown; // the call that takes it to 0 fails; 0 arms nothing
    int code;
    bool fatal; // no call after that one reaches the disk either, until `dead` is cleared
    bool fired, dead, flush_failed;
    bool next_flush_fails; // as a second fault
    bool full;     // renames and writes find no space, until a file is truncated and flushed
    ino_t emptied; // that file
} disk;

static pthread_mutex_t disk_lock = PTHREAD_MUTEX_INITIALIZER;
// The thread holds the lock, and its calls go straight through.
static _Thread_local bool disk_is_held;

static inline void disk_hold(void)
{
    pthread_mutex_lock(&disk_lock);
    disk_is_held = true;
}

static inline void disk_release(void)
{
    disk_is_held = false;
    pthread_mutex_unlock(&disk_lock);
}

static inline bool disk_fails(bool needs_space)
{
    bool now = disk.countdown > 0 && --disk.countdown == 0;
    disk.fired |= now;
    disk.dead |= now && disk.fatal;
    errno = now || disk.dead ? disk.code : ENOSPC;
    return now || disk.dead || (needs_space && disk.full);
}

static inline long disk_end_call(long result, bool changes)
{
    int saved_errno = errno;
    if (result >= 0 && changes && disk_model_look())
        disk.on_change();
    disk_release();
    errno = saved_errno;
    return result;
}

#define DISK_CALL(call, changes, needs_space)                                                      \
    (!disk.watched || disk_is_held                                                                 \
         ? (call)                                                                                  \
         : (disk_hold(), disk_end_call(disk_fails(needs_space) ? -1 : (call), changes)))

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP_CHANGE(type, name, parameters, arguments, needs_space)                                \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return DISK_CALL(__real_##name arguments, true, needs_space);                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
WRAP_CHANGE(int, mkdir, (const char *path, mode_t mode), (path, mode), false)
WRAP_CHANGE(int, mkdirat, (int fd, const char *name, mode_t mode), (fd, name, mode), false)
WRAP_CHANGE(int, mknodat, (int fd, const char *name, mode_t mode, dev_t device),
            (fd, name, mode, device), false)
WRAP_CHANGE(int, linkat, (int from_fd, const char *from, int to_fd, const char *to, int flags),
            (from_fd, from, to_fd, to, flags), false)
WRAP_CHANGE(int, renameat, (int from_fd, const char *from, int to_fd, const char *to),
            (from_fd, from, to_fd, to), true)
WRAP_CHANGE(int, unlinkat, (int fd, const char *name, int flags), (fd, name, flags), false)
WRAP_CHANGE(int, chmod, (const char *path, mode_t mode), (path, mode), false)
WRAP_CHANGE(int, fchmod, (int fd, mode_t mode), (fd, mode), false)
WRAP_CHANGE(int, ftruncate, (int fd, off_t length), (fd, length), false)
WRAP_CHANGE(int, fallocate, (int fd, int mode, off_t offset, off_t length),
            (fd, mode, offset, length), false)
WRAP_CHANGE(ssize_t, sendfile, (int to, int from, off_t *offset, size_t size),
            (to, from, offset, size), true)
WRAP_CHANGE(ssize_t, copy_file_range,
            (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags),
            (from, from_at, to, to_at, size, flags), true)
WRAP_CHANGE(ssize_t, pwrite, (int fd, const void *bytes, size_t size, off_t offset),
            (fd, bytes, size, offset), true)
// clang-format on

int __real_openat(int fd, const char *name, int flags, ...);
ssize_t __real_write(int fd, const void *bytes, size_t size);
long __real_syscall(long number, ...);
int __real_fsync(int fd);
int __real_syncfs(int fd);

static inline int disk_open(int fd, const char *name, int flags, mode_t mode)
{
    struct stat before;
    if (flags & O_TRUNC && fstatat(fd, name, &before, 0) == 0 && before.st_size > 0)
        disk.emptied = before.st_ino;
    return __real_openat(fd, name, flags, mode);
}

int __wrap_openat(int fd, const char *name, int flags, mode_t mode)
{
    return DISK_CALL(disk_open(fd, name, flags, mode), flags & (O_CREAT | O_TRUNC), false);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
    struct stat status;
    if (fd <= STDERR_FILENO || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return __real_write(fd, bytes, size);
    return DISK_CALL(__real_write(fd, bytes, size), true, true);
}

__attribute__((no_sanitize_address)) long __wrap_syscall(long number, long a, long b, long c,
                                                         long d, long e, long f)
{
    if (number != SYS_renameat2)
        return __real_syscall(number, a, b, c, d, e, f);
    return DISK_CALL(__real_syscall(number, a, b, c, d, e), true, true);
}

// A flush of the filesystem inside an image is real: it is what brings the data into the image.
static inline int disk_flush(int fd, bool everything)
{
    struct stat status;
    struct statfs filesystem;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC)
        return everything ? __real_syncfs(fd) : __real_fsync(fd);
    if (!disk.watched || disk_is_held)
        return 0;
    disk_hold();
    bool fails = disk_fails(false) || disk.next_flush_fails;
    int code = disk.next_flush_fails ? EIO : errno;
    disk.next_flush_fails = false;
    disk.flush_failed |= fails;
    if (!fails && disk.on_flush(flush_site_of_caller())) {
        if (disk_model_look())
            disk.on_change();
        if (everything)
            disk_model_flush_filesystem(&status);
        else
            disk_model_flush(&status);
        disk.full &= status.st_ino != disk.emptied;
        disk.on_change();
    }
    disk_release();
    errno = code;
    return fails ? -1 : 0;
}

int __wrap_fsync(int fd)
{
    return disk_flush(fd, false);
}

int __wrap_fdatasync(int fd)
{
    return disk_flush(fd, false);
}

int __wrap_syncfs(int fd)
{
    return disk_flush(fd, true);
}
