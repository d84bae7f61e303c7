// Mounts, loop devices, mkfs and limits, against the real kernel.
#include "private_mounts.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "host/block/mkfs.h"
#include "host/mount/filesystem.h"
#include "host/quota/btrfs.h"
#include "host/quota/quota.h"

static struct err err;

static size_t count_binds(int fd)
{
    auto_arena struct arena arena = {0};
    struct mount_table table;
    const struct mount_entry **binds = NULL;
    assert_ok(mount_table_read(&arena, &table, &err), &err);
    assert_ok(mount_table_binds_of(&table, fd, &arena, &binds, &err), &err);
    return strv_length((const char *const *)binds);
}

// How many MiB a new file takes before the filesystem refuses, up to 32.
static int fill(const char *path)
{
    static const char chunk[MIB];
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    int written = 0;
    while (written < 32 && file_write_all(fd, chunk, sizeof chunk) == 0 && fsync(fd) == 0)
        written++;
    return written;
}

static void binds_are_made_found_and_undone(void **state)
{
    require_private_mounts();
    auto_close int data = open_folder("a b/data"), below = open_folder("a b/data/sub");
    auto_close int sibling = open_folder("a b/data2");
    run_shell("mkdir one two three; ln -s one link");
    assert_int_equal(mount_shows("a b/data", data, &err), 0);
    assert_int_equal(mount_bind(data, "link", 0, &err), -ELOOP);

    assert_ok(mount_bind(data, "one", MS_RDONLY | MS_NOATIME, &err), &err);
    assert_ok(mount_bind(below, "two", 0, &err), &err);
    assert_ok(mount_bind(sibling, "three", 0, &err), &err);
    assert_int_equal(mkdir("one/x", 0755) < 0 ? errno : 0, EROFS);
    assert_int_equal(mkdir("two/x", 0755), 0);
    assert_int_equal(mount_shows("one", data, &err), 1);
    assert_int_equal(mount_shows("two", data, &err), 0);
    assert_int_equal(count_binds(data), 2);

    int busy = open("one", O_RDONLY);
    assert_int_equal(mount_undo("one", &err), -EBUSY);
    close(busy);
    assert_ok(mount_bind(data, "one", 0, &err), &err);
    assert_ok(mount_undo("one", &err), &err);
    assert_ok(mount_undo("absent", &err), &err);
    assert_int_equal(count_binds(data), 1);
}

static void loop_devices_follow_their_image(void **state)
{
    require_private_mounts();
    auto_close int image = new_image("image", 4 * MIB);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE, reader = LOOP_DEVICE_NONE;
    assert_int_equal(loop_device_find(image, false, &device, &err), 0);
    assert_ok(loop_device_attach(image, 0, &device, &err), &err);
    dev_t number = device.number;
    loop_device_close(&device);
    assert_int_equal(rename("image", "renamed"), 0);
    assert_int_equal(loop_device_find(image, false, &device, &err), 1);
    assert_int_equal(device.number, number);
    assert_ok(loop_device_attach(image, LOOP_DEVICE_READ_ONLY, &reader, &err), &err);
    assert_int_not_equal(reader.number, number);

    uint64_t size, before, after;
    assert_int_equal(ftruncate(image, 8 * MIB), 0);
    assert_ok(loop_device_refresh(image, &err), &err);
    assert_int_equal(ioctl(reader.fd, BLKGETSIZE64, &size), 0);
    assert_int_equal(size, 8 * MIB);
    loop_device_close(&reader);

    assert_ok(loop_device_write_count(&device, &before, &err), &err);
    int writer = open(device.path, O_WRONLY);
    assert_int_equal(write(writer, "x", 1), 1);
    assert_ok(loop_device_flush(&device, &err), &err);
    assert_ok(loop_device_write_count(&device, &after, &err), &err);
    assert_true(after > before);
    assert_int_equal(ioctl(writer, BLKDISCARD, (uint64_t[]){0, MIB}), -1);
    close(writer);

    // A detach that fails must not take the device from whoever attaches it next.
    assert_int_equal(loop_device_detach(image, &err), -EBUSY);
    assert_ok(loop_device_attach(image, 0, &reader, &err), &err);
    loop_device_close(&device);
    loop_device_close(&reader);
    assert_int_equal(loop_device_find(image, false, &device, &err), 1);
    loop_device_close(&device);
    assert_ok(loop_device_detach(image, &err), &err);
    assert_int_equal(loop_device_find(image, false, &device, &err), 0);
    assert_int_equal(loop_device_find(image, true, &device, &err), 0);
}

static void mount_image(int image, const char *type, const char *target)
{
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    assert_int_equal(mkdir(target, 0755), 0);
    const struct mount_options wrong = {0, "nonsense"}, none = {0, ""};
    assert_int_equal(mount_filesystem(device.path, type, target, &wrong, &err), -EINVAL);
    assert_ok(mount_filesystem(device.path, type, target, &none, &err), &err);
    auto_close int root = open_folder(target);
    assert_string_equal(filesystem_type(root), type);
}

static int format_image(const char *type)
{
    require_private_mounts();
    if (mkfs_check_installed(type, &err) < 0)
        skip();
    int image = new_image("image", mkfs_minimum_bytes(type));
    assert_ok(mkfs_format(image, type, &err), &err);
    assert_int_equal(mkfs_format(image, type, &err), -EEXIST);
    struct stat status;
    assert_int_equal(fstat(image, &status), 0);
    assert_true(status.st_blocks * 512 >= status.st_size);
    return image;
}

static void the_smallest_ext4_image_mounts(void **state)
{
    assert_int_equal(mkfs_check_installed("vfat", &err), -EINVAL);
    auto_close int image = format_image("ext4");
    mount_image(image, "ext4", "mounted");
    assert_in_range(fill("mounted/file"), 7, 15);
}

static void xfs_mounts_beside_its_copy_and_grows(void **state)
{
    auto_close int image = format_image("xfs");
    run_shell("cp --sparse=always image twin");
    auto_close int twin = open("twin", O_RDONLY);
    mount_image(image, "xfs", "first");
    mount_image(twin, "xfs", "second");

    assert_int_equal(ftruncate(image, 600 * MIB), 0);
    assert_ok(loop_device_refresh(image, &err), &err);
    auto_free char *path = realpath("first", NULL);
    assert_ok(mkfs_grow("xfs", "", path, &err), &err);
    assert_ok(mkfs_grow("xfs", "", path, &err), &err);
    struct statvfs space;
    assert_int_equal(statvfs("first", &space), 0);
    assert_true(space.f_blocks * space.f_frsize > 500 * MIB);
    assert_int_equal(mkfs_grow("xfs", "", "/no-such-place", &err), -EIO);
    assert_contains(err.msg, "/no-such-place");
}

static void options_that_can_never_mount_are_known_beforehand(void **state)
{
    require_private_mounts();
    static const char *const rows[][3] = {
        {"xfs", "logbufs=8,sync,context=\"a,b\",lazytime", NULL},
        {"xfs", "logbufs=8,commit=30", "\"commit=30\" for xfs"},
        {"xfs", "logbufs=many", "\"logbufs=many\""},
        {"ext4", "commit=30,data=ordered,nodelalloc,usrjquota=,errors=remount-ro", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        int r = mount_check_options(rows[i][0], &(struct mount_options){0, rows[i][1]}, &err);
        assert_int_equal(r, rows[i][2] ? -EINVAL : 0);
        if (rows[i][2])
            assert_contains(err.msg, rows[i][2]);
    }
}

static void project_quotas_limit_a_folder(void **state)
{
    mount_new_disk("xfs", "", "prjquota");
    auto_close int folder = open_folder("disk/data");
    uint32_t id = 0, found = 0;
    struct quota_usage usage;
    assert_true(quota_enforced(folder));
    assert_ok(quota_find_unused(folder, 1000, &id, &err), &err);
    assert_ok(quota_assign(folder, id, &err), &err);
    assert_ok(quota_limit(folder, id, 4 * MIB, &err), &err);
    assert_ok(quota_project_of(folder, &found, &err), &err);
    assert_int_equal(found, 1000);
    assert_ok(quota_find_unused(folder, 1000, &found, &err), &err);
    assert_int_equal(found, 1001);

    assert_in_range(fill("disk/data/file"), 3, 4);
    assert_ok(quota_measure(folder, id, &usage, &err), &err);
    assert_in_range(usage.bytes, 3 * MIB, 4 * MIB);
    assert_int_equal(usage.inodes, 2);
    assert_int_equal(usage.limit_bytes, 4 * MIB);
    assert_ok(quota_release(folder, id, &err), &err);
    assert_int_equal(fill("disk/data/file"), 32);
}

static void a_plain_mount_enforces_nothing(void **state)
{
    mount_new_disk("xfs", "", "");
    auto_close int folder = open_folder("disk");
    assert_false(quota_enforced(folder));
    assert_false(btrfs_quota_enforced(folder));
    assert_false(btrfs_is_subvolume(folder));
}

static void subvolumes_are_limited_and_deleted_whole(void **state)
{
    mount_new_disk("btrfs", "", "");
    auto_close int parent = open_folder("disk/item");
    assert_false(btrfs_quota_enforced(parent));
    run_shell("btrfs quota enable disk && btrfs quota rescan -w disk >/dev/null");
    assert_true(btrfs_quota_enforced(parent));
    assert_ok(btrfs_subvolume_create(parent, "data", &err), &err);
    auto_close int data = open_folder("disk/item/data");
    assert_true(btrfs_is_subvolume(data));
    assert_ok(btrfs_quota_limit(data, 8 * MIB, &err), &err);
    assert_in_range(fill("disk/item/data/file"), 4, 8);

    assert_ok(btrfs_snapshot(data, parent, "copy", &err), &err);
    auto_close int copy = open_folder("disk/item/copy");
    struct quota_usage usage;
    assert_ok(btrfs_quota_measure(copy, &usage, &err), &err);
    assert_int_equal(usage.limit_bytes, 8 * MIB);
    assert_in_range(usage.bytes, 4 * MIB, 8 * MIB);
    assert_ok(btrfs_quota_limit(data, 0, &err), &err);
    assert_int_equal(fill("disk/item/data/more"), 32);

    assert_int_equal(btrfs_has_nested(data, &err), 0);
    run_shell("cd disk/item/data; mkdir plain; for path in plain/a plain/a/b c; do "
              "btrfs -q subvolume create $path || exit; done");
    assert_int_equal(btrfs_has_nested(data, &err), 1);
    assert_int_equal(btrfs_subvolume_delete(data, "plain", &err), -EINVAL);
    assert_ok(btrfs_subvolume_delete(parent, "data", &err), &err);
    assert_ok(btrfs_subvolume_delete(parent, "data", &err), &err);
    assert_int_equal(access("disk/item/data", F_OK), -1);
    assert_int_equal(access("disk/item/copy/file", F_OK), 0);
}

// No line counts unless its disk is certain to be missing.
static void fstab_names_the_disk_that_is_not_plugged_in(void **state)
{
    static const char *const rows[][2] = {
        {"UUID=no-such /data ext4 nofail,x-systemd.automount 0 2\n", "UUID=no-such"},
        {"\n# disks\nlonely\n/dev/null / ext4\n\tLABEL=no-such \t/data\r\n", "LABEL=no-such"},
        {"PARTUUID=no-such /data", "PARTUUID=no-such"},
        {"/dev/no-such /data xfs\n", "/dev/no-such"},
        {"/dev/null /data xfs\n", NULL},
        {"/dev/no-such /database xfs\n/dev/no-such /data/below xfs\n", NULL},
        {"#UUID=no-such /data ext4\n", NULL},
        {"LABEL=no\\040such /data ext4\n", NULL},
        {"UUID=\"no-such\" /data ext4\n", NULL},
        {"server:/export /data nfs\n", NULL},
        {"", NULL},
        {NULL, NULL},
    };
    require_private_mounts();
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (rows[i][0])
            put_file("etc/fstab", rows[i][0]);
        else
            assert_int_equal(unlink("etc/fstab"), 0);
        assert_int_equal(mount("etc", "/etc", NULL, MS_BIND, NULL), 0);
        const char *missing = fstab_missing_device(&arena, "/data");
        assert_int_equal(umount2("/etc", MNT_DETACH), 0);
        assert_string_equal(str_or(missing, "none"), str_or(rows[i][1], "none"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MOUNTS(binds_are_made_found_and_undone),
        WITH_MOUNTS(loop_devices_follow_their_image),
        WITH_MOUNTS(the_smallest_ext4_image_mounts),
        WITH_MOUNTS(xfs_mounts_beside_its_copy_and_grows),
        WITH_MOUNTS(options_that_can_never_mount_are_known_beforehand),
        WITH_MOUNTS(project_quotas_limit_a_folder),
        WITH_MOUNTS(a_plain_mount_enforces_nothing),
        WITH_MOUNTS(subvolumes_are_limited_and_deleted_whole),
        WITH_MOUNTS(fstab_names_the_disk_that_is_not_plugged_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
