#include "tree/remove.h"

#include <linux/btrfs.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/copy_control.h"
#include "tree/walk.h"

// One walk empties a tree that nobody changes. Further walks catch files that were added or moved
// meanwhile.
enum { MOST_WALKS = 16 };

// Clears the immutable and append-only flags. Errors here and in make_dir_writable are ignored: the
// unlinkat that follows then fails, with a better message.
static void unlock(int fd)
{
    int flags;
    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0) {
        flags &= ~(FS_IMMUTABLE_FL | FS_APPEND_FL);
        ioctl(fd, FS_IOC_SETFLAGS, &flags);
    }
}

static void make_dir_writable(int fd, const struct inode *dir)
{
    if (inode_is_subvolume(fd, dir))
        ioctl(fd, BTRFS_IOC_SUBVOL_SETFLAGS, &(uint64_t){0});
    if (dir->locked)
        unlock(fd);
}

static void unlock_file(int parent_fd, const char *name)
{
    struct inode file;
    auto_close int pin = inode_pin(parent_fd, name, &file);
    auto_close int fd = pin >= 0 && S_ISREG(file.mode) ? inode_open_pinned(pin) : -1;
    if (fd >= 0)
        unlock(fd);
}

// A name that has gone or changed its type is left to the next walk.
static int remove_name(int parent_fd, const char *name, int flags)
{
    if (unlinkat(parent_fd, name, flags) == 0)
        return 0;
    return errno == ENOENT || errno == EISDIR || errno == ENOTDIR || errno == ENOTEMPTY ? 0
                                                                                        : -errno;
}

static int remove_file(int parent_fd, const char *name, const struct inode *file,
                       int64_t *freed_bytes)
{
    if (file->locked)
        unlock_file(parent_fd, name);
    int r = remove_name(parent_fd, name, 0);
    if (r == 0 && file->links == 1)
        *freed_bytes += file->allocated_bytes;
    return r;
}

static int empty_dir(int dir_fd, const struct copy_control *control, int64_t *freed_bytes,
                     struct err *err)
{
    auto_walk struct walk walk = walk_start(dir_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        int r = copy_control_check(control, err);
        if (r < 0)
            return r;
        if (step == WALK_MOUNT)
            return err_set(err, -EBUSY, "something is mounted on %s; unmount it",
                           walk_path(&walk).text);
        if (step == WALK_ENTER)
            make_dir_writable(walk.dir_fd, &walk.inode);
        else if (step == WALK_FILE)
            r = remove_file(walk.parent_fd, walk.name, &walk.inode, freed_bytes);
        else if (walk.parent_fd >= 0)
            r = remove_name(walk.parent_fd, walk.name, AT_REMOVEDIR);
        if (r < 0)
            return err_set(err, r, "%s: %s", walk_path(&walk).text, strerror(-r));
    }
    return step;
}

// Returns 1 if there is nothing to remove.
static int remove_once(int parent_fd, const char *name, const struct copy_control *control,
                       int64_t *freed_bytes, struct err *err)
{
    struct inode top;
    int r = inode_stat(parent_fd, name, &top);
    if (r == -ENOENT)
        return 1;
    if (r == 0 && top.mounted)
        return err_set(err, -EBUSY, "something is mounted there; unmount it");
    if (r == 0 && S_ISDIR(top.mode)) {
        auto_close int fd = inode_open_dir(parent_fd, name);
        if (fd >= 0 && empty_dir(fd, control, freed_bytes, err) < 0)
            return err_code(err);
        r = fd >= 0 || trail_name_changed(fd) ? remove_name(parent_fd, name, AT_REMOVEDIR) : fd;
    } else if (r == 0) {
        r = remove_file(parent_fd, name, &top, freed_bytes);
    }
    return r < 0 ? err_set(err, r, "%s", strerror(-r)) : 0;
}

int tree_remove_counting(int parent_fd, const char *name, const struct copy_control *control,
                         int64_t *freed_bytes, struct err *err)
{
    if (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return err_set(err, -EINVAL, "not the name of one entry in a directory");
    for (int walks = 0; walks < MOST_WALKS; walks++) {
        int r = remove_once(parent_fd, name, control, freed_bytes, err);
        if (r != 0)
            return r < 0 ? r : 0;
    }
    return err_set(err, -ENOTEMPTY, "something keeps adding files; stop it");
}

int tree_remove(int parent_fd, const char *name, const atomic_bool *cancel, struct err *err)
{
    const struct copy_control control = {.cancel = cancel};
    int64_t freed_bytes = 0;
    if (tree_remove_counting(parent_fd, name, &control, &freed_bytes, err) < 0)
        return err_wrap(err, "remove %s", name);
    return 0;
}
