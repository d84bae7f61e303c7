#include "host/mount/filesystem.h"

#include <linux/btrfs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

const char *filesystem_type(int fd)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } types[] = {
        {EXT4_SUPER_MAGIC, "ext4"}, {XFS_SUPER_MAGIC, "xfs"}, {BTRFS_SUPER_MAGIC, "btrfs"},
        {F2FS_SUPER_MAGIC, "f2fs"}, {TMPFS_MAGIC, "tmpfs"},   {OVERLAYFS_SUPER_MAGIC, "overlay"},
        {RAMFS_MAGIC, "ramfs"},     {NFS_SUPER_MAGIC, "nfs"}, {MSDOS_SUPER_MAGIC, "vfat"},
        {0x65735546, "fuse"},       {0x24051905, "ubifs"},    {0x2fc12fc1, "zfs"},
        {0xca451a4e, "bcachefs"}};
    struct statfs status;
    if (fstatfs(fd, &status) == 0)
        for (size_t i = 0; i < ARRAY_LEN(types); i++)
            if ((uint32_t)status.f_type == types[i].magic)
                return types[i].name;
    return "unknown";
}

// Uses getxattr, because an ext4 that has shut down still answers stat from its cache.
bool filesystem_has_stopped(const char *path)
{
    return getxattr(path, "user.orlop", NULL, 0) < 0 && errno == EIO;
}

bool filesystem_has_errors(const char *device_path)
{
    auto_free char *path =
        xprintf("/sys/fs/ext4/%s/errors_count", str_or(str_after(device_path, "/dev/"), "-"));
    auto_buf struct buf count = {0};
    struct err ignored;
    return file_read(AT_FDCWD, path, 64, &count, &ignored) >= 0 && !str_eq(buf_text(&count), "0\n");
}

// Opens a file for writing, because a filesystem that has shut down may still show as writable in
// statvfs and the mount table.
int filesystem_check_writable(const char *file)
{
    auto_close int fd = open(file, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 && (errno == EROFS || errno == EIO) ? -errno : 0;
}

unsigned filesystem_faults(const char *directory, const char *file_name)
{
    // A volume takes three inodes, and a change to a record one more. XFS and btrfs refuse writes
    // before their last block is taken.
    enum { LEAST_FREE_INODES = 4, LEAST_FREE_BYTES = 256 * 1024 };
    auto_free char *file = xprintf("%s/%s", directory, file_name);
    int r = filesystem_check_writable(file);
    unsigned faults = r == 0 ? 0 : r == -EROFS ? FILESYSTEM_READ_ONLY : FILESYSTEM_STOPPED;
    struct statvfs space;
    if (statvfs(directory, &space) < 0)
        return faults;
    if (space.f_blocks && space.f_bavail * space.f_frsize < LEAST_FREE_BYTES)
        faults |= FILESYSTEM_FULL;
    if (space.f_files && space.f_favail < LEAST_FREE_INODES)
        faults |= FILESYSTEM_OUT_OF_INODES;
    return faults;
}

static bool has_several_disks(const struct mount_entry *btrfs)
{
    struct btrfs_ioctl_fs_info_args info = {0};
    auto_close int fd = open(btrfs->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return ioctl(fd, BTRFS_IOC_FS_INFO, &info) == 0 && info.num_devices > 1;
}

// The device number of btrfs is none of its disk's, and a mirror works on without one disk.
bool filesystem_has_lost_disk(const struct mount_entry *mount)
{
    auto_free char *path =
        major(mount->device)
            ? xprintf("/sys/dev/block/%u:%u", major(mount->device), minor(mount->device))
            : xstrdup(str_eq(mount->type, "btrfs") ? mount->source : "/");
    return access(path, F_OK) < 0 && errno == ENOENT && access("/sys/dev/block", F_OK) == 0 &&
           (major(mount->device) || !has_several_disks(mount));
}

const char *path_resolve_existing(struct arena *arena, const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    path = arena_strndup(arena, path, length);
    for (const char *end = path + length; end && end > path; end = memrchr(path, '/', end - path)) {
        auto_free char *real = realpath(arena_strndup(arena, path, end - path), NULL);
        if (real)
            return arena_printf(arena, "%s%s", *end && str_eq(real, "/") ? "" : real, end);
    }
    return path;
}

static const char *next_word(char **line)
{
    const char *word = "";
    while (word && !*word)
        word = mount_field_next(line, " \t\r");
    return word;
}

static bool is_mounted(const struct mount_table *table, const char *point)
{
    const struct mount_entry *entry = mount_table_at(table, point);
    return entry && !str_eq(entry->type, "autofs");
}

const char *fstab_find_missing(struct arena *arena, const char *fstab,
                               const struct mount_table *table, const char *path)
{
    const char *resolved = path_resolve_existing(arena, path);
    char *rest = arena_strdup(arena, str_or(str_after(fstab, "\xef\xbb\xbf"), fstab));
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *source = next_word(&line), *point = next_word(&line);
        if (!source || !point || *source == '#' || *point != '/')
            continue;
        const char *real_point = path_resolve_existing(arena, point);
        bool above = path_is_within(resolved, real_point) || path_is_within(path, point);
        if (above && !str_eq(real_point, "/") && !is_mounted(table, real_point))
            return real_point;
    }
    return NULL;
}

const char *fstab_missing_mount(struct arena *arena, const char *path)
{
    auto_buf struct buf fstab = {0};
    struct mount_table table;
    struct err ignored;
    // Opening the path first sets off an automount, if there is one on the way.
    auto_close int trigger = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file_read(AT_FDCWD, "/etc/fstab", 1 << 20, &fstab, &ignored) < 0 ||
        mount_table_read(arena, &table, &ignored) < 0)
        return NULL;
    return fstab_find_missing(arena, buf_text(&fstab), &table, path);
}

// The node that a line of /etc/fstab names.
static const char *device_path_of(struct arena *arena, const char *source)
{
    static const char *const tags[][2] = {
        {"UUID=", "uuid"}, {"LABEL=", "label"}, {"PARTUUID=", "partuuid"}};
    for (size_t i = 0; i < ARRAY_LEN(tags); i++) {
        const char *value = str_after(source, tags[i][0]);
        // udev spells other characters in a way of its own.
        if (value && !strpbrk(value, "\"' /"))
            return str_join(arena, "/dev/disk/by-", tags[i][1], "/", value, NULL);
    }
    return str_after(source, "/dev/") ? source : NULL;
}

const char *fstab_missing_device(struct arena *arena, const char *mount_point)
{
    auto_buf struct buf fstab = {0};
    struct err ignored;
    file_read(AT_FDCWD, "/etc/fstab", 1 << 20, &fstab, &ignored);
    for (char *rest = fstab.data, *line; (line = strsep(&rest, "\n"));) {
        const char *source = next_word(&line), *point = next_word(&line);
        const char *device = str_eq(point, mount_point) ? device_path_of(arena, source) : NULL;
        if (device && access(device, F_OK) < 0 && errno == ENOENT)
            return arena_strdup(arena, source);
    }
    return NULL;
}
