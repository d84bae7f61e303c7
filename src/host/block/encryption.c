#include "host/block/encryption.h"

#include <libgen.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/mount_table.h"

// cryptsetup also makes devices that only verify, such as CRYPT-VERITY and CRYPT-INTEGRITY.
static bool is_dm_crypt(struct arena *arena, const char *device)
{
    auto_buf struct buf uuid = {0};
    file_read(AT_FDCWD, str_join(arena, device, "/dm/uuid", NULL), 4096, &uuid, &(struct err){0});
    return str_after(buf_text(&uuid), "CRYPT-LUKS") || str_after(buf_text(&uuid), "CRYPT-PLAIN");
}

// `directory` is one in sysfs with a link to each of some block devices.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel has stacked the devices
static bool are_all_encrypted(struct arena *arena, const char *directory)
{
    const char **names;
    if (dir_list(AT_FDCWD, directory, arena, &names, &(struct err){0}) < 0 || !*names)
        return false;
    for (; *names; names++) {
        const char *device = str_join(arena, directory, "/", *names, NULL);
        if (!is_dm_crypt(arena, device) &&
            !are_all_encrypted(arena, str_join(arena, device, "/slaves", NULL)))
            return false;
    }
    return true;
}

static const char *sysfs_path(struct arena *arena, dev_t device)
{
    return arena_printf(arena, "/sys/dev/block/%u:%u", major(device), minor(device));
}

// A btrfs may span several devices, and the mount table names only one.
static bool btrfs_is_encrypted(struct arena *arena, const char *source)
{
    struct stat status;
    auto_free char *node =
        stat(source, &status) < 0 ? NULL : realpath(sysfs_path(arena, status.st_rdev), NULL);
    const char **names;
    if (!node || dir_list(AT_FDCWD, "/sys/fs/btrfs", arena, &names, &(struct err){0}) < 0)
        return false;
    for (; *names; names++) {
        const char *devices = str_join(arena, "/sys/fs/btrfs/", *names, "/devices", NULL);
        if (access(str_join(arena, devices, "/", basename(node), NULL), F_OK) == 0)
            return are_all_encrypted(arena, devices);
    }
    return false;
}

bool directory_is_encrypted(int dir_fd)
{
    auto_arena struct arena arena = {0};
    struct mount_table table;
    const struct mount_entry *mount = mount_table_read(&arena, &table, &(struct err){0}) < 0
                                          ? NULL
                                          : mount_table_holding(&table, dir_fd);
    if (!mount)
        return false;
    if (str_eq(mount->type, "btrfs"))
        return btrfs_is_encrypted(&arena, mount->source);
    const char *device = sysfs_path(&arena, mount->device);
    return is_dm_crypt(&arena, device) ||
           are_all_encrypted(&arena, str_join(&arena, device, "/slaves", NULL));
}
