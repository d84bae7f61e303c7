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

static int mount_limited(const char *target, const char *source)
{
    // In each of two versions, a key can take a page for its file's end and one for its link.
    const long inodes = 4 * SHARE_MAX_KEYS + 16;
    const unsigned long flags = MS_NOSUID | MS_NODEV;
    char options[96];
    snprintf(options, sizeof options, "size=%ld,nr_inodes=%ld,mode=0755,noswap",
             2L * SHARE_MAX_BYTES + inodes * sysconf(_SC_PAGESIZE), inodes);
    // noswap needs Linux 6.4 and real root. The kernel logs each refusal, so one is enough.
    static atomic_bool noswap_refused;
    if (!noswap_refused) {
        int r = mount(source, target, "tmpfs", flags, options);
        if (r == 0 || errno != EINVAL)
            return r;
        noswap_refused = true;
    }
    *strrchr(options, ',') = 0;
    return mount(source, target, "tmpfs", flags, options);
}

int tmpfs_mount(const char *target, const char *source, dev_t *ret_device, struct err *err)
{
    struct stat status;
    if (mkdir(target, 0750) < 0 && errno != EEXIST)
        return err_sys(err, "make %s", target);
    if (lstat(target, &status) < 0 || !S_ISDIR(status.st_mode))
        return err_set(err, -ENOTDIR, "%s is not a directory", target);
    if (mount_limited(target, source) < 0)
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
