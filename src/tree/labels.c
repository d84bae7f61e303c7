#include "tree/labels.h"

#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/walk.h"

static int drop_label(int fd, const char *replacement)
{
    struct fd_path path = fd_path_of(fd);
    if (removexattr(path.text, SELINUX_LABEL) == 0 || errno == ENODATA)
        return 0;
    if (errno != EACCES || !*replacement)
        return -1;
    return setxattr(path.text, SELINUX_LABEL, replacement, strlen(replacement) + 1, 0);
}

int labels_drop(int root_fd, const char *replacement, const struct copy_control *control,
                struct err *err)
{
    auto_walk struct walk walk = walk_start(root_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(control, err) < 0)
            return err_code(err);
        // An immutable file takes no change, from the container runtime either.
        if ((step != WALK_ENTER && step != WALK_FILE) || walk.inode.locked)
            continue;
        auto_close int pin_fd = step == WALK_FILE ? walk_pin(&walk, err) : -1;
        if (step == WALK_FILE && pin_fd < 0)
            return pin_fd;
        if (drop_label(step == WALK_FILE ? pin_fd : walk.dir_fd, replacement) < 0)
            return err_sys(err, "drop the SELinux label of %s", walk_path(&walk).text);
    }
    if (step < 0)
        return step;
    return syncfs(root_fd) < 0 ? err_sys(err, "flush the labels") : 0;
}

void label_copy(int source_fd, int target_fd)
{
    char label[1024];
    ssize_t length = fgetxattr(source_fd, SELINUX_LABEL, label, sizeof label);
    if (length > 0)
        fsetxattr(target_fd, SELINUX_LABEL, label, (size_t)length, 0);
}
