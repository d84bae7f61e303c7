#include "base/file.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"

void fd_close(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

int file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int file_write_at(int fd, const void *bytes, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, (const char *)bytes + done, size - done, offset + (off_t)done);
        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *err)
{
    // On the stack, because reserving 4 KiB in `out` would make malloc call mmap and munmap for
    // each small file.
    char chunk[4096];
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return err_sys(err, "open %s", path);
    for (size_t total = 0; total <= limit;) {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return err_sys(err, "read %s", path);
        buf_add(out, chunk, (size_t)got); // so even an empty file leaves text in `out`
        if (got == 0)
            return 0;
        total += (size_t)got;
    }
    return err_set(err, -EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
}

int file_write_flushed(int dir_fd, const char *name, const void *bytes, size_t size,
                       struct err *err)
{
    auto_close int fd =
        openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_sys(err, "create %s", name);
    if (file_write_all(fd, bytes, size) < 0 || fsync(fd) < 0)
        return err_sys(err, "write %s", name);
    return 0;
}

int file_replace(int dir_fd, const char *name, const void *bytes, size_t size, struct err *err)
{
    auto_free char *temporary = xprintf("%s.new", name);
    int r = file_write_flushed(dir_fd, temporary, bytes, size, err);
    if (r == 0 && renameat(dir_fd, temporary, dir_fd, name) < 0)
        r = err_sys(err, "replace %s", name);
    if (r < 0) {
        unlinkat(dir_fd, temporary, 0);
        return r;
    }
    return dir_flush(dir_fd, err);
}

int dir_open(int dir_fd, const char *path, struct err *err)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(err, "open directory %s", path) : fd;
}

int dir_flush(int dir_fd, struct err *err)
{
    return fsync(dir_fd) < 0 ? err_sys(err, "flush directory") : 0;
}

int dir_make_all(const char *path, mode_t mode, struct err *err)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : err_set(err, -ENOTDIR, "%s is not a directory", path);
    if (errno != ENOENT || !*path)
        return err_sys(err, "look at %s", path);

    auto_free char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    int r = dir_make_all(parent, mode, err);
    if (r < 0)
        return r;
    auto_close int parent_fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0 || (mkdir(path, mode) < 0 && errno != EEXIST))
        return err_sys(err, "make directory %s", path);
    return dir_flush(parent_fd, err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int dir_list(int dir_fd, const char *path, struct arena *arena, const char ***ret_names,
             struct err *err)
{
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return err_sys(err, "open directory %s", path);
    fd_take(&fd);

    auto_buf struct buf found = {0};
    for (struct dirent *entry; (errno = 0, entry = readdir(dir));) {
        if (str_eq(entry->d_name, ".") || str_eq(entry->d_name, ".."))
            continue;
        const char *name = arena_strdup(arena, entry->d_name);
        buf_add(&found, &name, sizeof name);
    }
    int r = errno ? err_sys(err, "read directory %s", path) : 0;
    closedir(dir);

    const char **names = arena_alloc(arena, found.length + sizeof *names);
    memcpy(names, buf_text(&found), found.length);
    qsort(names, found.length / sizeof *names, sizeof *names, compare_names);
    *ret_names = names;
    return r;
}

bool file_has_moved(const char *path, const struct stat *earlier)
{
    struct stat now;
    if (stat(path, &now) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return now.st_dev != earlier->st_dev || now.st_ino != earlier->st_ino;
}
