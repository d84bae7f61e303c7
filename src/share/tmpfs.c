#include "share/tmpfs.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "host/mount/mount.h"
#include "share/content.h"
#include "tree/labels.h"

// Pods may not open a tmpfs under its own SELinux type, and the kubelet has no read-only volume
// relabelled. The driver is not told the pod's categories.
#define LABEL_OPTION ",context=" LABEL_FOR_ANY_POD

static int mount_limited(const char *target, const char *source, const char *label_option)
{
    // In each of two versions, a key can take a page for its file's end and one for its link.
    const long inodes = 4 * SHARE_MAX_KEYS + 16;
    const unsigned long flags = MS_NOSUID | MS_NODEV;
    char options[96 + sizeof LABEL_OPTION];
    snprintf(options, sizeof options, "size=%ld,nr_inodes=%ld,mode=0755%s,noswap",
             2L * SHARE_MAX_BYTES + inodes * sysconf(_SC_PAGESIZE), inodes, label_option);
    // noswap needs Linux 6.4 and real root. The kernel logs each refusal, so one is enough.
    static atomic_bool noswap_refused;
    if (!noswap_refused) {
        int r = mount(source, target, "tmpfs", flags, options);
        if (r == 0 || errno != EINVAL)
            return r;
    }
    *strrchr(options, ',') = 0;
    if (mount(source, target, "tmpfs", flags, options) < 0)
        return -1;
    // Only now is it clear that the label was not the cause.
    noswap_refused = true;
    return 0;
}

// A policy may lack the type, or forbid the option. That is not remembered, since container-selinux
// can be installed while the daemon runs.
static int mount_for_pods(const char *target, const char *source)
{
    if (access("/sys/fs/selinux/enforce", F_OK) == 0) {
        int r = mount_limited(target, source, LABEL_OPTION);
        if (r == 0 || (errno != EINVAL && errno != EACCES))
            return r;
    }
    return mount_limited(target, source, "");
}

int tmpfs_mount(const char *target, const char *source, dev_t *ret_device, struct err *err)
{
    struct stat status;
    if (mkdir(target, 0750) < 0 && errno != EEXIST)
        return err_sys(err, "make %s", target);
    if (lstat(target, &status) < 0 || !S_ISDIR(status.st_mode))
        return err_set(err, -ENOTDIR, "%s is not a directory", target);
    if (mount_for_pods(target, source) < 0)
        return err_sys(err, "mount a tmpfs on %s", target);
    if (stat(target, &status) < 0) {
        err_format_errno(err, "inspect %s", target);
        umount2(target, UMOUNT_NOFOLLOW);
        return err_code(err);
    }
    *ret_device = status.st_dev;
    return 0;
}

int tmpfs_open(const char *target, dev_t device, struct err *err)
{
    struct stat status;
    auto_close int fd = dir_open(AT_FDCWD, target, err);
    if (fd < 0 && fd != -ENOENT)
        return fd;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != device)
        return err_set(err, -ESTALE, "%s is no longer mounted", target);
    return fd_take(&fd);
}

int tmpfs_remove(const char *target, struct err *err)
{
    if (mount_undo(target, err) < 0)
        return err_code(err);
    return rmdir(target) < 0 && errno != ENOENT ? err_sys(err, "remove %s", target) : 0;
}
