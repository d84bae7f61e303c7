#include "host/mount/mount.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount_table.h"
#include "host/proc_fd.h"

// From <linux/mount.h>, which cannot be included beside the C library's <sys/mount.h>.
enum {
    TREE_CLONE = 1,
    MOVE_FROM_FD = 0x04,
    MOVE_TO_FD = 0x40,
    ATTR_READ_ONLY = 0x01,
    ATTR_ATIME_MASK = 0x70,
    NEW_FD_CLOEXEC = 1,
    CONFIGURE_FLAG = 0,
    CONFIGURE_STRING = 1,
    CONFIGURE_CREATE = 6,
    CONFIGURE_AGAIN = 7,
    PICK_FD = 0x08,
};

struct mount_attributes {
    uint64_t set, clear, propagation, user_namespace_fd;
};

static struct mount_attributes attributes_of(unsigned long flags)
{
    static const struct {
        unsigned long flag;
        uint64_t attribute;
    } pairs[] = {{MS_RDONLY, ATTR_READ_ONLY}, {MS_NOSUID, 0x02},         {MS_NODEV, 0x04},
                 {MS_NOEXEC, 0x08},           {MS_NOATIME, 0x10},        {MS_STRICTATIME, 0x20},
                 {MS_NODIRATIME, 0x80},       {MS_NOSYMFOLLOW, 0x200000}};
    // Private, so that what a pod mounts inside its volume does not show up in the store.
    struct mount_attributes attributes = {.propagation = MS_PRIVATE};
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++)
        if (flags & pairs[i].flag)
            attributes.set |= pairs[i].attribute;
    if (flags & (MS_NOATIME | MS_RELATIME | MS_STRICTATIME))
        attributes.clear = ATTR_ATIME_MASK;
    return attributes;
}

// Opens the mount point. Mounting on the descriptor prevents a race in which the path is replaced
// by a symbolic link after the check.
static int open_target(const char *target, struct err *err)
{
    struct stat status;
    auto_close int fd = open(target, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(err, "open mount point %s", target);
    if (S_ISLNK(status.st_mode))
        return err_set(err, -ELOOP, "mount point %s is a symbolic link", target);
    return fd_take(&fd);
}

static bool whole_filesystem_is_read_only(int fd)
{
    auto_arena struct arena arena = {0};
    struct statvfs status;
    struct mount_table table;
    struct err ignored;
    if (fstatvfs(fd, &status) < 0 || !(status.f_flag & ST_RDONLY) ||
        mount_table_read(&arena, &table, &ignored) < 0)
        return false;
    const struct mount_entry *holder = mount_table_holding(&table, fd);
    return holder && holder->filesystem_read_only;
}

int mount_bind(int source_fd, const char *target, unsigned long flags, struct err *err)
{
    auto_close int target_fd = open_target(target, err);
    if (target_fd < 0)
        return target_fd;
    auto_free char *source = xprintf("/proc/self/fd/%d", source_fd);
    if (filesystem_has_stopped(source))
        return err_set(err, -EIO, "the filesystem has stopped: %s", strerror(EIO));
    struct mount_attributes attributes = attributes_of(flags);
    // A bind mount inherits the source's read-only flag. Clear it, or the bind mount would stay
    // read-only after the filesystem is remounted writable.
    if (!(flags & MS_RDONLY) && whole_filesystem_is_read_only(source_fd))
        attributes.clear |= ATTR_READ_ONLY;
    auto_close int tree =
        (int)syscall(SYS_open_tree, source_fd, "", TREE_CLONE | AT_EMPTY_PATH | O_CLOEXEC);
    if (tree < 0 ||
        syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        syscall(SYS_move_mount, tree, "", target_fd, "", MOVE_FROM_FD | MOVE_TO_FD) < 0)
        return err_sys(err, "bind mount on %s%s", target,
                       errno == ENOSYS ? " (Orlop needs Linux 5.14 or later)" : "");
    return 0;
}

static const char *image_option(const char *type)
{
    return str_eq(type, "xfs") ? "nouuid" : "noinit_itable";
}

int mount_filesystem(const char *device_path, const char *type, const char *target,
                     const struct mount_options *options, struct err *err)
{
    auto_close int target_fd = open_target(target, err);
    if (target_fd < 0)
        return target_fd;
    auto_free char *place = xprintf("/proc/self/fd/%d", target_fd);
    auto_free char *data = xprintf("%s%s%s", image_option(type),
                                   str_empty(options->data) ? "" : ",", str_or(options->data, ""));
    if (mount(device_path, place, type, options->flags | MS_NOSUID | MS_NODEV, data) == 0)
        return 0;
    if (errno == EINVAL)
        return err_set(err, -EINVAL,
                       "mount %s on %s: the kernel refused the options \"%s\" or found no sound %s "
                       "there; dmesg says which",
                       device_path, target, data, type);
    return err_sys(err, "mount %s (%s) on %s", device_path, type, target);
}

int mount_detached(const char *device_path, const char *type, bool read_only, struct err *err)
{
    auto_close int context = (int)syscall(SYS_fsopen, type, NEW_FD_CLOEXEC);
    int fd = -1;
    if (context >= 0 &&
        syscall(SYS_fsconfig, context, CONFIGURE_STRING, "source", device_path, 0) == 0 &&
        syscall(SYS_fsconfig, context, CONFIGURE_FLAG, image_option(type), NULL, 0) == 0 &&
        syscall(SYS_fsconfig, context, CONFIGURE_FLAG, read_only ? "ro" : "rw", NULL, 0) == 0 &&
        syscall(SYS_fsconfig, context, CONFIGURE_CREATE, NULL, NULL, 0) == 0)
        fd = (int)syscall(SYS_fsmount, context, NEW_FD_CLOEXEC,
                          attributes_of(MS_NOSUID | MS_NODEV).set);
    return fd < 0 ? err_sys(err, "mount %s (%s)", device_path, type) : fd;
}

static bool set_own_flag(int fd, bool read_only)
{
    struct mount_attributes attributes = {.set = read_only ? ATTR_READ_ONLY : 0,
                                          .clear = read_only ? 0 : ATTR_READ_ONLY};
    return syscall(SYS_mount_setattr, fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0;
}

// Unlike mount(2) with MS_REMOUNT, this leaves options such as sync as they are.
static bool reconfigure(int fd, const char *option)
{
    auto_close int context = (int)syscall(SYS_fspick, fd, "", PICK_FD | NEW_FD_CLOEXEC);
    return context >= 0 && syscall(SYS_fsconfig, context, CONFIGURE_FLAG, option, NULL, 0) == 0 &&
           syscall(SYS_fsconfig, context, CONFIGURE_AGAIN, NULL, NULL, 0) == 0;
}

// In this order, a read-only filesystem has the flag even if Orlop dies halfway.
int mount_set_read_only(const char *path, bool read_only, struct err *err)
{
    auto_close int fd = open_target(path, err);
    if (fd < 0)
        return fd;
    if (!read_only)
        return reconfigure(fd, "rw") && set_own_flag(fd, false)
                   ? 0
                   : err_sys(err, "make the filesystem at %s writable", path);
    if (set_own_flag(fd, true) && reconfigure(fd, "ro"))
        return 0;
    int r = err_sys(err, "make the filesystem at %s read-only", path);
    set_own_flag(fd, false);
    return r;
}

int mount_check_options(const char *type, const struct mount_options *options, struct err *err)
{
    if (!type || str_empty(options->data))
        return 0;
    auto_arena struct arena arena = {0};
    auto_close int context = (int)syscall(SYS_fsopen, type, NEW_FD_CLOEXEC);
    const char *rest = options->data;
    for (const char *option; context >= 0 && (option = mount_option_next(&arena, &rest));) {
        char *value = arena_strdup(&arena, option);
        const char *key = strsep(&value, "=");
        // Labels are quoted, and an empty value clears a setting; neither can be asked this way.
        if (mount_option_is_label(option) || (value && !*value))
            continue;
        if (syscall(SYS_fsconfig, context, value ? CONFIGURE_STRING : CONFIGURE_FLAG, key, value,
                    0) < 0 &&
            errno == EINVAL)
            return err_set(err, -EINVAL,
                           "this node's kernel refuses the mount option \"%.200s\" for %s; correct "
                           "it, or remove it from mountOptions",
                           option, type);
    }
    return 0;
}

int mount_undo(const char *target, struct err *err)
{
    // A passing stat(), or a child of Orlop's that has yet to close its descriptors, makes a mount
    // busy for a moment.
    enum { BUSY_RETRIES = 10, RETRY_US = 20000 };
    for (int retries = 0;;) {
        if (umount2(target, UMOUNT_NOFOLLOW) == 0)
            continue;
        if (errno == EINVAL || errno == ENOENT || errno == ENOTDIR)
            return 0;
        if (errno != EBUSY || retries++ == BUSY_RETRIES)
            return err_sys(err, "unmount %s", target);
        usleep(RETRY_US);
    }
}

int mount_detach(const char *path, int id, struct err *err)
{
    auto_close int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : err_sys(err, "open mount point %s", path);
    int found = proc_fd_mount_id(fd);
    if (found != id)
        return found < 0 ? err_set(err, found, "look at %s: %s", path, strerror(-found)) : 0;
    auto_free char *place = xprintf("/proc/self/fd/%d", fd);
    return umount2(place, MNT_DETACH) < 0 ? err_sys(err, "unmount %s", path) : 1;
}

int mount_shows(const char *path, int fd, struct err *err)
{
    enum { IS_MOUNT_ROOT = 0x2000 }; // STATX_ATTR_MOUNT_ROOT, which musl lacks
    struct statx shown, wanted;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &wanted) < 0)
        return err_sys(err, "look at the source of %s", path);
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &shown) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : err_sys(err, "look at %s", path);
    if (!(shown.stx_attributes & IS_MOUNT_ROOT))
        return 0;
    if (S_ISBLK(wanted.stx_mode))
        return S_ISBLK(shown.stx_mode) && shown.stx_rdev_major == wanted.stx_rdev_major &&
               shown.stx_rdev_minor == wanted.stx_rdev_minor;
    return shown.stx_dev_major == wanted.stx_dev_major &&
           shown.stx_dev_minor == wanted.stx_dev_minor && shown.stx_ino == wanted.stx_ino;
}

int mount_namespace_is_init(struct err *err)
{
    struct stat own, init;
    if (stat("/proc/self/ns/mnt", &own) < 0 || stat("/proc/1/ns/mnt", &init) < 0)
        return err_sys(err, "compare the mount namespace with PID 1's (needs CAP_SYS_PTRACE)");
    return own.st_dev == init.st_dev && own.st_ino == init.st_ino;
}
