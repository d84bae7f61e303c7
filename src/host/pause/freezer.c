#include "host/pause/freezer.h"

#include <linux/fs.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"

// A pod may end at any moment, and its cgroup with it.
static bool cgroup_has_gone(void)
{
    return errno == ENOENT || errno == ENODEV;
}

// Sets cgroup.freeze to '0' or '1'. Returns 1 if that changed it, 0 if not, or -1 with errno set.
static int cgroup_set_frozen(int fd, char wanted)
{
    char state;
    if (pread(fd, &state, 1, 0) != 1)
        return -1;
    return state == wanted ? 0 : (int)pwrite(fd, &wanted, 1, 0);
}

static int cgroup_open(const struct freezer *freezer, const char *file, int access)
{
    auto_free char *path = xprintf("%s/%s", freezer->path, file);
    return open(path, access | O_CLOEXEC);
}

int freezer_open(struct freezer *freezer, struct err *err)
{
    // The very file stays open, so that thawing works with no descriptor left.
    if (!freezer->device) {
        freezer->fd = cgroup_open(freezer, "cgroup.freeze", O_RDWR);
        if (freezer->fd >= 0)
            return 0;
        errno = cgroup_has_gone() ? ENOENT : errno;
        return err_sys(err, "open the freezer of %s", freezer->path);
    }
    auto_close int fd = dir_open(AT_FDCWD, freezer->path, err);
    if (fd < 0)
        return fd;
    // Were the volume not mounted there, the freeze would hit the node's own filesystem.
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_dev != freezer->device ||
        major(status.st_dev) != LOOP_MAJOR)
        return err_set(err, -EXDEV, "%s is not a mount of the volume's loop device", freezer->path);
    freezer->fd = fd_take(&fd);
    return 0;
}

int freezer_freeze(const struct freezer *freezer, struct err *err)
{
    if (freezer->device) {
        if (ioctl(freezer->fd, FIFREEZE, 0) == 0)
            return 0;
    } else {
        int changed = cgroup_set_frozen(freezer->fd, '1');
        if (changed > 0 || (changed < 0 && cgroup_has_gone()))
            return 0;
        if (changed == 0)
            errno = EBUSY;
    }
    if (errno == EBUSY)
        return err_set(err, -EBUSY, "another program has frozen %s", freezer->path);
    return err_sys(err, "freeze %s", freezer->path);
}

int freezer_wait(const struct freezer *freezer, int64_t deadline_ms, struct err *err)
{
    enum { LONGEST_POLL_MS = 50 };
    if (freezer->device)
        return 0;
    auto_close int fd = cgroup_open(freezer, "cgroup.events", O_RDONLY);
    for (;;) {
        char events[256] = "";
        if (fd < 0 || pread(fd, events, sizeof events - 1, 0) < 0)
            return cgroup_has_gone() ? 0 : err_sys(err, "watch %s", freezer->path);
        if (strstr(events, "frozen 1"))
            return 0;
        if (clock_steady_ms() >= deadline_ms)
            return err_set(err, -ETIMEDOUT, "a process in %s did not stop in time", freezer->path);
        poll(&(struct pollfd){.fd = fd, .events = POLLPRI}, 1, LONGEST_POLL_MS);
    }
}

enum thaw_result freezer_thaw(const struct freezer *freezer)
{
    if (freezer->device) {
        if (ioctl(freezer->fd, FITHAW, 0) == 0)
            return THAW_DONE;
        return errno == EINVAL ? THAW_NOT_FROZEN : THAW_FAILED;
    }
    int changed = cgroup_set_frozen(freezer->fd, '0');
    if (changed < 0)
        return cgroup_has_gone() ? THAW_GONE : THAW_FAILED;
    return changed ? THAW_DONE : THAW_NOT_FROZEN;
}
