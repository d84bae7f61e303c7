// A repository in a directory, such as on a USB disk or NFS. Files are written under tmp/, which
// restic ignores, and renamed into place.
#include <libgen.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "restic/target/pace.h"
#include "restic/target/target.h"
#include "tree/listing.h"
#include "tree/page_cache.h"

#define TEMPORARY "tmp"

enum { PIECE_BYTES = 256 * 1024, READ_AHEAD_BYTES = 4 * 1024 * 1024, RANDOM_DIGITS = 16 };

// Takes errno.
static int fail(const struct target *target, const char *verb, const char *path, struct err *err)
{
    int code = errno;
    bool is_full = code == ENOSPC || code == EDQUOT;
    bool refuses = code == EACCES || code == EPERM || code == EROFS;
    return err_set(err,
                   is_full   ? -ENOSPC
                   : refuses ? -EACCES
                             : -code,
                   "%s %.200s/%s: %s; %s", verb, target->address, path, strerror(code),
                   is_full   ? "free a few MiB on that disk, but delete none of the repository's "
                               "files, and run `orlop backup prune`"
                   : refuses ? "make that disk writable for root"
                             : "check that disk");
}

// Opens a directory of the repository, and makes it if it is missing.
static int ensure_directory(int root_fd, const char *path)
{
    int fd = openat(root_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT || str_eq(path, "."))
        return fd;
    auto_free char *copy = xstrdup(path);
    auto_close int parent_fd = ensure_directory(root_fd, dirname(copy));
    if (parent_fd < 0 || (mkdirat(root_fd, path, 0700) < 0 && errno != EEXIST) ||
        fsync(parent_fd) < 0)
        return -1;
    return openat(root_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int directory_create(struct target *target, struct err *err)
{
    for (enum file_type type = FILE_KEY; type <= FILE_PACK; type++) {
        auto_close int fd = ensure_directory(target->directory_fd, target_directory_of(type));
        if (fd < 0)
            return fail(target, "make", target_directory_of(type), err);
    }
    return 0;
}

static int write_file(struct target *target, int fd, struct span bytes, const char *path,
                      struct err *err)
{
    size_t size;
    for (const void *piece; (piece = span_take(&bytes, PIECE_BYTES, &size));) {
        if (pace_count(size, 0, err) < 0)
            return err_code(err);
        if (file_write_all(fd, piece, size) < 0)
            return fail(target, "write", path, err);
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    if (fsync(fd) < 0)
        return fail(target, "write", path, err);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

static int directory_put(struct target *target, const struct file_name *name, struct span bytes,
                         struct err *err)
{
    int root_fd = target->directory_fd;
    const struct file_path path = target_path_of(name, true);
    struct file_path parent = path;
    char temporary[RANDOM_DIGITS + 1];
    random_hex(temporary, RANDOM_DIGITS);
    pace.requests++;
    if (name->type == FILE_CONFIG && faccessat(root_fd, path.text, F_OK, 0) == 0)
        return err_set(err, -EEXIST, "%.300s has a repository already", target->address);
    auto_close int parent_fd = ensure_directory(root_fd, dirname(parent.text));
    auto_close int temporary_fd = parent_fd < 0 ? -1 : ensure_directory(root_fd, TEMPORARY);
    auto_close int fd = temporary_fd < 0 ? -1
                                         : openat(temporary_fd, temporary,
                                                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(target, "create", path.text, err);
    int r = write_file(target, fd, bytes, path.text, err);
    if (r == 0 &&
        (renameat(temporary_fd, temporary, root_fd, path.text) < 0 || fsync(parent_fd) < 0))
        r = fail(target, "write", path.text, err);
    if (r < 0)
        unlinkat(temporary_fd, temporary, 0);
    return r;
}

static int64_t directory_size(struct target *target, const struct file_name *name, struct err *err)
{
    const struct file_path path = target_path_of(name, true);
    struct stat status;
    pace.requests++;
    if (fstatat(target->directory_fd, path.text, &status, 0) < 0)
        return fail(target, "read", path.text, err);
    if (!S_ISREG(status.st_mode))
        return err_set(err, -EBADMSG, "%.300s/%s is no regular file", target->address, path.text);
    return status.st_size;
}

static int directory_get(struct target *target, const struct file_name *name, int64_t offset,
                         int64_t size, struct spool *out, struct err *err)
{
    const struct file_path path = target_path_of(name, true);
    // Looking first keeps a device from being opened.
    int64_t whole = directory_size(target, name, err);
    if (whole < 0)
        return (int)whole;
    if (offset < 0 && whole > size)
        return err_set(err, -EFBIG, "%s is larger than the limit", path.text);
    auto_close int fd = openat(target->directory_fd, path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    // A pack that is read from its start is mostly read to its end, a blob at a time.
    for (int64_t at = 0; fd >= 0 && offset == 0 && at < MIN(whole, READ_AHEAD_BYTES);
         at += PAGE_CACHE_CHUNK)
        page_cache_fetch(fd, at, (size_t)MIN(whole - at, PAGE_CACHE_CHUNK));
    for (int64_t at = MAX(offset, 0), end = offset < 0 ? whole : offset + size; at < end;) {
        size_t wanted = (size_t)MIN(end - at, PIECE_BYTES);
        ssize_t got = fd < 0 ? -1 : pread(fd, spool_reserve(out, wanted), wanted, at);
        if (got < 0) {
            fail(target, "read", path.text, err);
            return err->code == -EIO ? (err->code = -EBADMSG) : err_code(err);
        }
        if (got == 0)
            return err_set(err, -EBADMSG, "%s is cut short", path.text);
        spool_commit(out, (size_t)got);
        at += got;
        if (pace_count(0, (size_t)got, err) < 0)
            return err_code(err);
    }
    return 0;
}

// The order of removals matters after a power cut, so each is flushed.
static int directory_remove(struct target *target, const struct file_name *name, struct err *err)
{
    const struct file_path path = target_path_of(name, true);
    struct file_path parent = path;
    pace.requests++;
    if (unlinkat(target->directory_fd, path.text, 0) < 0)
        return errno == ENOENT ? 0 : fail(target, "delete", path.text, err);
    auto_close int parent_fd = ensure_directory(target->directory_fd, dirname(parent.text));
    return fsync(parent_fd) < 0 ? fail(target, "delete", path.text, err) : 0;
}

// Lists the files `depth` directories below `path`, which start with `prefix`.
static int list_below(struct target *target, const char *path, const char *prefix, int depth,
                      struct spool *out, struct err *err)
{
    auto_close int fd = openat(target->directory_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_listing struct listing listing = {0};
    const char *name;
    int r = fd < 0 ? -errno : 0;
    while (fd >= 0 && (r = listing_next(&listing, fd, &name)) > 0) {
        struct stat status;
        if (strlen(name) != (depth ? 2 : SHA256_HEX_DIGITS) || !str_after(name, prefix))
            continue;
        // A lock may have gone meanwhile. It is still listed, since its successor may not be.
        if (fstatat(fd, name, &status, 0) < 0)
            status = (struct stat){.st_mode = errno == ENOENT ? S_IFREG : 0};
        if (!status.st_mode)
            return fail(target, "list", path, err);
        auto_free char *below = xprintf("%s/%s", path, name);
        if (depth ? S_ISDIR(status.st_mode) && list_below(target, below, name, 0, out, err) < 0
                  : target_add_listed(out, name, status.st_size, err) < 0)
            return err_code(err);
    }
    errno = -r;
    return r < 0 ? fail(target, "list", path, err) : 0;
}

static int directory_list(struct target *target, enum file_type type, struct spool *out,
                          struct err *err)
{
    pace.requests++;
    return list_below(target, target_directory_of(type), "", type == FILE_PACK, out, err);
}

static void directory_sweep(struct target *target)
{
    struct err ignored;
    auto_close int fd = dir_open(target->directory_fd, TEMPORARY, &ignored);
    auto_listing struct listing listing = {0};
    for (const char *name; fd >= 0 && listing_next(&listing, fd, &name) > 0;)
        if (strlen(name) == RANDOM_DIGITS && !name[strspn(name, "0123456789abcdef")])
            unlinkat(fd, name, 0);
}

static void directory_close(struct target *target)
{
    fd_close(&target->directory_fd);
}

int directory_target_open(struct arena *arena, const char *location,
                          const struct target_options *options, struct target **ret,
                          struct err *err)
{
    static const struct target_type type = {directory_create, directory_put,    directory_get,
                                            directory_size,   directory_remove, directory_list,
                                            directory_sweep,  directory_close};
    // Only the last component is made: a missing parent is likely a disk that is not mounted.
    if (options->may_create && mkdir(location, 0700) < 0 && errno != EEXIST && errno != ENOENT)
        return err_sys(err, "make %.300s", location);
    int fd = open(location, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return err_set(err, -ENOMEDIUM, "open %.300s: %s; attach and mount the backup disk%s",
                       location, strerror(errno),
                       options->may_create ? ", or make the directory above it"
                                           : ", or run `orlop backup init` if it is new");
    if (options->may_create) {
        auto_close int parent_fd = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        fsync(parent_fd);
    }
    *ret = ARENA_NEW(arena, struct target);
    **ret = (struct target){.type = &type, .directory_fd = fd};
    return 0;
}
