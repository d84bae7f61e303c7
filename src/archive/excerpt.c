#include "archive/excerpt.h"

#include <limits.h>
#include <unistd.h>

#include "archive/tar_format.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/times.h"
#include "tree/listing.h"

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode)    ? "file"
           : S_ISDIR(mode)  ? "directory"
           : S_ISLNK(mode)  ? "link"
           : S_ISFIFO(mode) ? "fifo"
           : S_ISSOCK(mode) ? "socket"
                            : "device";
}

// NULL unless the pinned file is a symbolic link.
static const char *link_target(struct arena *arena, int pin_fd)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(pin_fd, "", target, sizeof target);
    return length < 0 ? NULL : arena_strndup(arena, target, (size_t)length);
}

static struct json *describe(struct arena *arena, const char *name, const struct inode *inode,
                             int pin_fd)
{
    // A pod can set a time that 64 bits of nanoseconds do not hold.
    int64_t modified_ns;
    bool has_time = !__builtin_mul_overflow(inode->modified.tv_sec, NS_PER_SECOND, &modified_ns);
    return json_build(
        arena,
        "{name: %s, type: %s, mode: %s, uid: %ld, gid: %ld, bytes: %ld, modifiedAt: %s, "
        "target: %s}",
        name, type_name(inode->mode), arena_printf(arena, "%04o", inode->mode & 07777),
        (int64_t)inode->uid, (int64_t)inode->gid, inode->size,
        has_time ? time_format(modified_ns).text : NULL, link_target(arena, pin_fd));
}

static int write_line(struct sink *out, const struct json *entry, struct err *err)
{
    auto_buf struct buf line = {0};
    json_write(&line, entry);
    buf_add_char(&line, '\n');
    return sink_write(out, line.data, line.length, err);
}

static int write_listing(struct sink *out, int dir_fd, struct err *err)
{
    auto_listing struct listing listing = {0};
    const char *name;
    int r;
    while ((r = listing_next(&listing, dir_fd, &name)) > 0) {
        auto_arena struct arena arena = {0};
        struct inode inode;
        auto_close int pin_fd = inode_pin(dir_fd, name, &inode);
        if (pin_fd < 0)
            return err_set(err, pin_fd, "look at %s: %s", name, strerror(-pin_fd));
        if (copy_control_check(out->control, err) < 0 ||
            write_line(out, describe(&arena, name, &inode, pin_fd), err) < 0)
            return err_code(err);
    }
    return r < 0 ? err_set(err, r, "read the directory: %s", strerror(-r)) : 0;
}

static int write_content(struct sink *out, int pin_fd, struct err *err)
{
    auto_close int fd = inode_open_pinned(pin_fd);
    if (fd < 0)
        return err_set(err, fd, "open: %s", strerror(-fd));
    auto_free char *chunk = xmalloc(TAR_CHUNK);
    ssize_t got;
    while ((got = read(fd, chunk, TAR_CHUNK)) > 0) {
        if (copy_control_check(out->control, err) < 0 ||
            sink_write(out, chunk, (size_t)got, err) < 0)
            return err_code(err);
        out->control->done_bytes += got;
    }
    return got < 0 ? err_sys(err, "read") : 0;
}

// Returns a descriptor that pins what the path names.
static int pin_path(int root_fd, const char *path, struct arena *arena, const char **ret_name,
                    struct inode *ret, struct err *err)
{
    auto_close int fd = inode_pin(root_fd, ".", ret);
    char *rest = arena_strdup(arena, path);
    *ret_name = ".";
    for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        if (!*name || str_eq(name, "."))
            continue;
        if (str_eq(name, ".."))
            return err_set(err, -EINVAL, "write the path from the volume's top, without \"..\"");
        if (S_ISLNK(ret->mode))
            return err_set(err, -EINVAL, "%s is a symbolic link to %s; write the path without it",
                           *ret_name, str_or(link_target(arena, fd), ""));
        auto_close int parent_fd = fd;
        fd = inode_pin(parent_fd, name, ret);
        *ret_name = name;
    }
    if (fd == -ENOENT || fd == -ENOTDIR)
        return err_set(err, -ENOENT,
                       "it has no %s there; paths start at the volume's top, and not at the pod's",
                       *ret_name);
    return fd < 0 ? err_set(err, fd, "look at %s: %s", *ret_name, strerror(-fd)) : fd_take(&fd);
}

int excerpt_write(struct sink *out, enum excerpt_form form, int root_fd, const char *path,
                  struct arena *arena, struct json **ret, struct err *err)
{
    *ret = json_build(arena, "{name: %s, type: directory}", ".");
    if (root_fd < 0)
        return form == EXCERPT_LISTING && !path[strspn(path, "./")]
                   ? 0
                   : err_set(err, -ENOENT, "it is empty, as no pod had used its volume");
    struct inode inode;
    const char *name;
    auto_close int pin_fd = pin_path(root_fd, path, arena, &name, &inode, err);
    if (pin_fd < 0)
        return pin_fd;
    *ret = describe(arena, name, &inode, pin_fd);
    if (form == EXCERPT_CONTENT)
        return S_ISREG(inode.mode)
                   ? write_content(out, pin_fd, err)
                   : err_set(err, -EINVAL, "a %s has no content to print; give a destination",
                             type_name(inode.mode));
    if (!S_ISDIR(inode.mode))
        return form == EXCERPT_LISTING
                   ? write_line(out, *ret, err)
                   : tar_write_file(out, EXCERPT_FILE_NAME, pin_fd, &inode, err);
    auto_close int dir_fd = inode_open_dir(pin_fd, ".");
    if (dir_fd < 0)
        return err_set(err, dir_fd, "open %s: %s", name, strerror(-dir_fd));
    return form == EXCERPT_LISTING ? write_listing(out, dir_fd, err)
                                   : tar_write_tree(out, "", dir_fd, err);
}
