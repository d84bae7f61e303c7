// A btrfs subvolume: the filesystem takes the snapshot at one instant, so nothing is paused.
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "host/quota/btrfs.h"
#include "tree/walk.h"
#include "volume/capture/capture_method.h"

#define SELINUX_LABEL "security.selinux"

int capture_refuse_nested(int source_fd, struct err *err)
{
    int r = btrfs_has_nested(source_fd, err);
    if (r > 0)
        return err_set(err, -EXDEV,
                       "the volume holds a nested btrfs subvolume, which a snapshot would leave "
                       "empty; replace it with a plain folder");
    return r;
}

// While SELinux runs no file may be without a label, so it gets the one that a new file would.
static int drop_label(int fd, const char *default_label, ssize_t default_length)
{
    struct fd_path path = fd_path_of(fd);
    if (removexattr(path.text, SELINUX_LABEL) == 0 || errno == ENODATA)
        return 0;
    if (errno != EACCES || default_length <= 0)
        return -1;
    return setxattr(path.text, SELINUX_LABEL, default_label, (size_t)default_length, 0);
}

static int drop_labels(struct capturing *job, struct err *err)
{
    const struct capture *request = job->request;
    auto_close int root_fd = dir_open(request->target_parent_fd, request->target_name, err);
    if (root_fd < 0)
        return root_fd;
    // A pod's label is always on the volume's root too, so other nodes are spared the walk.
    if (fgetxattr(root_fd, SELINUX_LABEL, NULL, 0) < 0)
        return 0;
    char label[1024];
    ssize_t length = fgetxattr(request->target_parent_fd, SELINUX_LABEL, label, sizeof label);

    auto_walk struct walk walk = walk_start(root_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(&job->control, err) < 0)
            return err_code(err);
        // An immutable file takes no change, from the container runtime either.
        if ((step != WALK_ENTER && step != WALK_FILE) || walk.inode.locked)
            continue;
        auto_close int pin_fd = step == WALK_FILE ? walk_pin(&walk, err) : -1;
        if (step == WALK_FILE && pin_fd < 0)
            return pin_fd;
        if (drop_label(step == WALK_FILE ? pin_fd : walk.dir_fd, label, length) < 0)
            return err_sys(err, "drop the SELinux label of %s", walk_path(&walk).text);
    }
    if (step < 0)
        return step;
    return syncfs(root_fd) < 0 ? err_sys(err, "flush the copy") : 0;
}

int capture_subvolume(struct capturing *job, struct err *err)
{
    const struct capture *request = job->request;
    // Asked twice, since a pod may make or remove one at any moment.
    if (capture_refuse_nested(request->source_fd, err) < 0 ||
        btrfs_snapshot(request->source_fd, request->target_parent_fd, request->target_name, err) <
            0)
        return err_code(err);
    capture_note_instant(job);
    if (capture_refuse_nested(request->source_fd, err) < 0)
        return err_code(err);
    return request->drop_selinux_labels ? drop_labels(job, err) : 0;
}
