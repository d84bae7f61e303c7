#include "cli/destination.h"

#include <libgen.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "archive/excerpt.h"
#include "archive/tar.h"
#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "tree/remove.h"

// Within the draft, whose own mode has to stay 0700 whatever that of the copy is.
#define COPY "copy"

static int open_without_links(const char *path, struct err *err)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd >= 0 || errno != ELOOP)
        return fd < 0 ? err_sys(err, "open %s", path) : fd;
    auto_free char *real = realpath(path, NULL);
    return err_set(err, -ELOOP,
                   "%s has a symbolic link in it, which a pod may have made; if you mean %s, give "
                   "that as the destination",
                   path, str_or(real, "where it leads"));
}

static int refuse_taken(const struct destination *destination, struct err *err)
{
    return err_set(err, -EEXIST, "%s exists; give another destination%s", destination->path,
                   destination->may_overwrite ? ", since only a file can replace a file"
                                              : ", or pass --overwrite to replace a file");
}

int destination_open(struct destination *destination, const char *path, const char *source_path,
                     bool may_overwrite, struct arena *arena, struct err *err)
{
    struct stat present;
    const char *source_name = basename(arena_strdup(arena, source_path));
    bool has_name = source_name[strspn(source_name, "./")] || strlen(source_name) > strlen("..");
    if (has_name &&
        (str_ends_with(path, "/") || (stat(path, &present) == 0 && S_ISDIR(present.st_mode))))
        path = str_join(arena, path, str_ends_with(path, "/") ? "" : "/", source_name, NULL);
    destination->path = path;
    destination->name = basename(arena_strdup(arena, path));
    destination->may_overwrite = may_overwrite;
    destination->parent_fd = open_without_links(dirname(arena_strdup(arena, path)), err);
    if (destination->parent_fd < 0)
        return err_code(err);
    if (fstatat(destination->parent_fd, destination->name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!may_overwrite || !S_ISREG(present.st_mode)))
        return refuse_taken(destination, err);

    char unique[9];
    random_hex(unique, sizeof unique - 1);
    const char *draft_name = arena_printf(arena, ".orlop-%s.partial", unique);
    if (mkdirat(destination->parent_fd, draft_name, 0700) < 0)
        return err_sys(err, "write %s", path);
    destination->draft_name = draft_name;
    destination->draft_fd = dir_open(destination->parent_fd, draft_name, err);
    return destination->draft_fd < 0 ? err_code(err) : 0;
}

int destination_extract(void *context, struct source *in, struct err *err)
{
    const struct destination *destination = context;
    if (mkdirat(destination->draft_fd, COPY, 0700) < 0)
        return err_sys(err, "write %s", destination->path);
    auto_close int fd = dir_open(destination->draft_fd, COPY, err);
    return fd < 0 || tar_extract_tree(in, fd, INT64_MAX, err) < 0
               ? err_wrap(err, "write %s", destination->path)
               : 0;
}

int destination_commit(const struct destination *destination, const char *type, struct err *err)
{
    bool is_directory = str_eq(type, "directory");
    auto_close int copy_fd = dir_open(destination->draft_fd, COPY, err);
    if (copy_fd < 0)
        return copy_fd;
    if (syncfs(copy_fd) == 0 &&
        syscall(SYS_renameat2, is_directory ? destination->draft_fd : copy_fd,
                is_directory ? COPY : EXCERPT_FILE_NAME, destination->parent_fd, destination->name,
                destination->may_overwrite && str_eq(type, "file") ? 0 : RENAME_NOREPLACE) == 0)
        return dir_flush(destination->parent_fd, err);
    return errno == EEXIST ? refuse_taken(destination, err)
                           : err_sys(err, "write %s", destination->path);
}

void destination_close(struct destination *destination)
{
    struct err ignored;
    if (destination->draft_name)
        tree_remove(destination->parent_fd, destination->draft_name, NULL, &ignored);
    fd_close(&destination->draft_fd);
    fd_close(&destination->parent_fd);
}
