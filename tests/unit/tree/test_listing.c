#include "private_mounts.h"

#include "tree/listing.h"

static void list_a_folder_that_is_removed_meanwhile(const char *type)
{
    mount_new_disk(type, "", "");
    put_file("disk/folder/file", "");
    auto_close int fd = open_folder("disk/folder");
    auto_listing struct listing listing = {0};
    const char *name;
    assert_int_equal(listing_next(&listing, fd, &name), 1);
    assert_int_equal(unlink("disk/folder/file"), 0);
    assert_int_equal(rmdir("disk/folder"), 0);
    assert_int_equal(listing_next(&listing, fd, &name), -ENOENT);
}

static void a_removed_folder_has_gone_on_ext4(void **state)
{
    list_a_folder_that_is_removed_meanwhile("ext4");
}

static void a_removed_folder_has_gone_on_xfs(void **state)
{
    list_a_folder_that_is_removed_meanwhile("xfs");
}

static void a_removed_folder_has_gone_on_btrfs(void **state)
{
    list_a_folder_that_is_removed_meanwhile("btrfs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MOUNTS(a_removed_folder_has_gone_on_ext4),
        WITH_MOUNTS(a_removed_folder_has_gone_on_xfs),
        WITH_MOUNTS(a_removed_folder_has_gone_on_btrfs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
