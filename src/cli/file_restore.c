#include "cli/file_restore.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "backup/contents.h"
#include "base/file.h"
#include "base/random.h"
#include "base/scratch.h"
#include "base/str.h"
#include "restic/extract.h"
#include "restic/lock.h"
#include "restic/target/pace.h"
#include "tree/remove.h"

enum { RANDOM_DIGITS = 16 };

static struct {
    struct repository *repository;
    int dir_fd;
    char name[sizeof ".orlop-" + RANDOM_DIGITS];
} draft = {.name = ".orlop-"};

// Also for a failure of a scratch file, which ends the process: the draft may have filled its disk.
static void discard_draft(const struct err *why)
{
    (void)why;
    tree_remove(draft.dir_fd, draft.name, NULL, &(struct err){0});
    lock_release(draft.repository);
}

// A tenant's devices and set-id programs must be out of other users' reach.
static int open_destination(const char *directory, struct err *err)
{
    struct stat status;
    if (mkdir(directory, 0700) < 0 && errno != EEXIST)
        return err_sys(err, "make %.300s", directory);
    auto_close int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(err, "open %.300s", directory);
    if (status.st_uid != geteuid() || (status.st_mode & 077))
        return err_set(
            err, -EACCES,
            "others can reach %.300s, and a volume may hold devices and set-id programs; name a "
            "new directory, or one with mode 0700",
            directory);
    return fd_take(&fd);
}

int file_restore(struct session *session, const struct backup *backup, const char *path,
                 const char *directory, const char **ret_path, struct err *err)
{
    auto_tree_reader struct tree_reader reader = {.repository = &session->repository};
    if (contents_find_root(&reader, backup, err) < 0)
        return err_code(err);
    int r = contents_find_path(&reader, str_or(path, ""), err);
    if (r < 0)
        return r == -ENOENT
                   ? err_set(err, r, "%.300s; --path starts at the volume's root", err->msg)
                   : r;
    const char *name = str_or(reader.node.name, "data");
    *ret_path = str_join(&session->arena, directory, "/", name, NULL);
    auto_close int fd = open_destination(directory, err);
    struct statvfs disk;
    if (fd < 0)
        return fd;
    if (inode_stat(fd, name, &(struct inode){0}) == 0)
        return err_set(err, -EEXIST,
                       "%.300s exists already; move it away, or name another directory", *ret_path);
    if (fstatvfs(fd, &disk) < 0)
        return err_sys(err, "look at %.300s", directory);

    draft.repository = &session->repository;
    draft.dir_fd = fd;
    random_hex(draft.name + strlen(".orlop-"), RANDOM_DIGITS);
    scratch_setup(str_or(json_get_string(session->plan, "stateDir"), "/var/tmp"), discard_draft);
    struct extraction extraction = {&session->repository,
                                    .most_bytes = (int64_t)(disk.f_bavail * disk.f_frsize)};
    pace_begin_phase("restoring", path ? reader.node.inode.size : backup->used_bytes);
    r = extract_entry(&extraction, &reader.node, fd, draft.name, err);
    if (r == -ERANGE)
        err_format(err, r, "%.200s in %.200s; free some space, or restore a part with --path",
                   err->msg, directory);
    if (r == 0 && (syncfs(fd) < 0 || renameat(fd, draft.name, fd, name) < 0 || fsync(fd) < 0))
        r = err_sys(err, "write %.300s", *ret_path);
    if (r < 0)
        discard_draft(err);
    return r;
}
