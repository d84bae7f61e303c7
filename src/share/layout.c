#include "share/layout.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/str.h"

#define DATA_LINK "..data"
#define NEW_DATA_LINK "..data_tmp"

// The name of a version's directory, which ends in "-" and the content's origin. Empty for none.
struct version {
    char name[64];
};

static struct version current_version(int dir_fd)
{
    struct version version = {0};
    if (readlinkat(dir_fd, DATA_LINK, version.name, sizeof version.name - 1) < 0 ||
        strchr(version.name, '/'))
        version.name[0] = 0;
    return version;
}

static struct version new_version(uint32_t origin)
{
    struct timespec now;
    struct tm fields;
    struct version version;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(version.name, sizeof version.name, "..%Y_%m_%d_%H_%M_%S",
                             gmtime_r(&now.tv_sec, &fields));
    snprintf(version.name + length, sizeof version.name - length, ".%09ld-%08x", now.tv_nsec,
             origin);
    return version;
}

uint32_t layout_origin(int dir_fd)
{
    struct version version = current_version(dir_fd);
    const char *dash = strrchr(version.name, '-');
    return dash ? strtoul(dash + 1, NULL, 16) : 0;
}

static bool holds_exactly(int dir_fd, const char *directory, const struct share_content *content)
{
    auto_arena struct arena arena = {0};
    struct err ignored = {0};
    const char **names;
    auto_close int fd = dir_open(dir_fd, directory, &ignored);
    if (fd < 0 || dir_list(fd, ".", &arena, &names, &ignored) < 0 ||
        strv_length(names) != content->count)
        return false;
    for (size_t i = 0; i < content->count; i++) {
        const struct share_file *file = &content->files[i];
        auto_buf struct buf found = {0};
        if (file_read(fd, file->name, file->size, &found, &ignored) < 0 ||
            found.length != file->size || memcmp(buf_text(&found), file->bytes, file->size) != 0)
            return false;
    }
    return true;
}

// Modes are set by a call of their own, because open(2) and mkdir(2) would apply the daemon's
// umask.
static int write_version(int dir_fd, const char *directory, const struct share_content *content,
                         struct err *err)
{
    if (mkdirat(dir_fd, directory, 0700) < 0)
        return err_sys(err, "make %s", directory);
    auto_close int directory_fd = dir_open(dir_fd, directory, err);
    if (directory_fd < 0)
        return directory_fd;
    for (size_t i = 0; i < content->count; i++) {
        const struct share_file *file = &content->files[i];
        auto_close int fd =
            openat(directory_fd, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 || fchmod(fd, 0644) < 0)
            return err_sys(err, "create %s", file->name);
        int r = file_write_all(fd, file->bytes, file->size);
        if (r < 0)
            return err_set(err, r, "write %s: %s", file->name, strerror(-r));
    }
    return fchmod(directory_fd, 0755) < 0 ? err_sys(err, "open up %s", directory) : 0;
}

// A link, a file, or a directory of those: the layout has nothing deeper.
static int remove_entry(int dir_fd, const char *name, struct err *err)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return err_sys(err, "remove %s", name);
    auto_arena struct arena arena = {0};
    const char **files;
    auto_close int fd = dir_open(dir_fd, name, err);
    if (fd < 0 || dir_list(fd, ".", &arena, &files, err) < 0)
        return err_code(err);
    for (; *files; files++)
        unlinkat(fd, *files, 0);
    return unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 ? err_sys(err, "remove %s", name) : 0;
}

// Goes on after an entry that cannot be removed, so that a revocation removes all that it can.
static int remove_all_but(int dir_fd, const struct map *kept, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names;
    int r = dir_list(dir_fd, ".", &arena, &names, err);
    if (r < 0)
        return r;
    for (; *names; names++)
        if (!map_get(kept, *names) && remove_entry(dir_fd, *names, err) < 0)
            r = err_code(err);
    return r;
}

static int link_keys(int dir_fd, const char *directory, const struct share_content *content,
                     struct err *err)
{
    __attribute__((cleanup(map_free))) struct map kept = {0};
    map_put(&kept, DATA_LINK, &kept);
    map_put(&kept, directory, &kept);
    for (size_t i = 0; i < content->count; i++) {
        const char *name = content->files[i].name;
        char target[NAME_MAX + sizeof DATA_LINK "/"];
        snprintf(target, sizeof target, DATA_LINK "/%s", name);
        if (symlinkat(target, dir_fd, name) < 0 && errno != EEXIST)
            return err_sys(err, "link %s", name);
        map_put(&kept, name, &kept);
    }
    return remove_all_but(dir_fd, &kept, err);
}

// A crash may have left half a version behind, and the tmpfs has room for only two.
static int remove_other_versions(int dir_fd, const char *directory, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **names;
    if (dir_list(dir_fd, ".", &arena, &names, err) < 0)
        return err_code(err);
    for (; *names; names++)
        if (str_after(*names, "..") && !str_eq(*names, DATA_LINK) && !str_eq(*names, directory) &&
            remove_entry(dir_fd, *names, err) < 0)
            return err_code(err);
    return 0;
}

static int switch_to(int dir_fd, const char *directory, struct err *err)
{
    if (symlinkat(directory, dir_fd, NEW_DATA_LINK) < 0 ||
        renameat(dir_fd, NEW_DATA_LINK, dir_fd, DATA_LINK) < 0)
        return err_sys(err, "switch " DATA_LINK);
    return 0;
}

int layout_write(int dir_fd, const struct share_content *content, struct err *err)
{
    struct version version = current_version(dir_fd);
    if (layout_origin(dir_fd) != content->origin || !holds_exactly(dir_fd, version.name, content)) {
        if (remove_other_versions(dir_fd, version.name, err) < 0)
            return err_code(err);
        version = new_version(content->origin);
        if (write_version(dir_fd, version.name, content, err) < 0 ||
            switch_to(dir_fd, version.name, err) < 0) {
            remove_entry(dir_fd, version.name, &(struct err){0});
            return err_code(err);
        }
    }
    return link_keys(dir_fd, version.name, content, err);
}

int layout_clear(int dir_fd, struct err *err)
{
    // Every key is a link through ..data, so unlinking that first hides them all at the same
    // instant.
    unlinkat(dir_fd, DATA_LINK, 0);
    return remove_all_but(dir_fd, &(struct map){0}, err);
}
