#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "host/mount/mount_options.h"
#include "host/mount/mount_table.h"
#include "unit.h"

static const char table_text[] =
    "20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
    "21 20 8:2 / /no-such/data\\040disk rw shared:2 master:1 - xfs /dev/sda2 ro,prjquota\n"
    "22 20 7:3 / /no-such/stage rw - ext4 /dev/loop3 rw\n"
    "23 20 7:3 /sub /no-such/pod ro,nosuid - ext4 /dev/loop3 rw\n"
    "25 26 0:40 / /no-such/stack rw - tmpfs  rw\n"
    "26 20 0:41 / /no-such/stack rw - tmpfs tucked rw\n"
    "27 20 0:42 / /no-such/auto rw - autofs systemd-1 rw\n";

static struct mount_table parsed(struct arena *arena)
{
    struct mount_table table;
    struct err err;
    assert_ok(mount_table_parse(arena, table_text, &table, &err), &err);
    return table;
}

static void fields_are_decoded(void **state)
{
    auto_arena struct arena arena = {0};
    struct mount_table table = parsed(&arena);
    assert_int_equal(table.count, 7);
    const struct mount_entry *disk = mount_table_at(&table, "/no-such/data disk");
    assert_non_null(disk);
    assert_int_equal(disk->device, makedev(8, 2));
    assert_string_equal(disk->type, "xfs");
    assert_string_equal(disk->source, "/dev/sda2");
    assert_true(disk->read_only);
    assert_true(mount_table_at(&table, "/no-such/pod")->read_only);
    assert_false(mount_table_at(&table, "/")->read_only);
    assert_int_equal(mount_table_at(&table, "/no-such/stack")->id, 25);
    assert_null(mount_table_at(&table, "/no-such"));

    const struct mount_entry **on_loop = mount_table_on_device(&table, makedev(7, 3), &arena);
    assert_int_equal(on_loop[0]->id, 22);
    assert_string_equal(on_loop[1]->root, "/sub");
    assert_null(on_loop[2]);
}

static void a_cut_line_is_refused(void **state)
{
    const char line[] = "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1";
    for (size_t length = 1; length < sizeof line; length++) {
        auto_arena struct arena arena = {0};
        struct mount_table table;
        struct err err;
        const char *text = arena_strndup(&arena, line, length);
        assert_int_equal(mount_table_parse(&arena, text, &table, &err), -EBADMSG);
    }
}

static void within_goes_by_whole_components(void **state)
{
    assert_true(path_is_within("/a/b", "/a"));
    assert_true(path_is_within("/a", "/a"));
    assert_true(path_is_within("/a", "/"));
    assert_false(path_is_within("/ab", "/a"));
    assert_false(path_is_within("/a", "/a/b"));
}

static void the_mount_above_a_path_is_the_deepest_and_topmost(void **state)
{
    static const struct {
        const char *path;
        int id;
    } rows[] = {
        {"/", 20},
        {"/no-such", 20},
        {"/no-such/data disk", 21},
        {"/no-such/data disk/orlop/pool", 21},
        {"/no-such/stages", 20},
        {"/no-such/auto/orlop", 27},
        {"/no-such/stack/orlop", 25},
    };
    auto_arena struct arena arena = {0};
    struct mount_table table = parsed(&arena);
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_int_equal(mount_table_above(&table, rows[i].path)->id, rows[i].id);

    struct err err;
    assert_ok(mount_table_parse(&arena,
                                "27 20 0:42 / /auto rw - autofs systemd-1 rw\n"
                                "28 27 8:16 / /auto rw - ext4 /dev/sdb rw\n",
                                &table, &err),
              &err);
    assert_string_equal(mount_table_above(&table, "/auto/orlop")->type, "ext4");
    assert_null(mount_table_above(&table, "/elsewhere"));
}

static void fstab_names_the_missing_disk(void **state)
{
    static const struct {
        const char *fstab, *path, *missing;
    } rows[] = {
        {"UUID=1 /no-such/data ext4 nofail 0 2\n", "/no-such/data/orlop", "/no-such/data"},
        {"\xef\xbb\xbf# x /no-such\r\n\r\n  UUID=1\t \t/no-such/data/\r\n", "/no-such/data",
         "/no-such/data"},
        {"UUID=1 /no-such/data ext4\n", "/no-such/database", NULL},
        {"#UUID=1 /no-such/data ext4\n", "/no-such/data", NULL},
        {"UUID=1 /no-such/data\\040disk xfs\n", "/no-such/data disk/orlop", NULL},
        {"UUID=1 /no-such/auto xfs x-systemd.automount", "/no-such/auto/orlop", "/no-such/auto"},
        {"UUID=1 / ext4\n/swapfile none swap\nlonely\n", "/no-such/data", NULL},
    };
    auto_arena struct arena arena = {0};
    struct mount_table table = parsed(&arena);
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        const char *missing = fstab_find_missing(&arena, rows[i].fstab, &table, rows[i].path);
        assert_string_equal(missing ? missing : "none", rows[i].missing ? rows[i].missing : "none");
    }
}

static void options_split_into_flags_and_data(void **state)
{
    static const struct {
        const char *options[4];
        unsigned long flags;
        const char *data;
    } rows[] = {
        {{NULL}, 0, ""},
        {{"ro, noexec ", "", "defaults"}, MS_RDONLY | MS_NOEXEC, ""},
        {{"ro", "noatime", "rw,strictatime"}, MS_STRICTATIME, ""},
        {{"_netdev,nofail", "x-systemd.automount,comment=a,noauto", "commit=30"}, 0, "commit=30"},
        {{"user,relatime", "norelatime,nosymfollow,symfollow"}, MS_NOEXEC, ""},
        {{"commit=30,,nodiscard", "barrier=1"}, 0, "commit=30,nodiscard,barrier=1"},
        {{"context=\"u:r:t:s0:c1,c2\",nodev"}, MS_NODEV, "context=\"u:r:t:s0:c1,c2\""},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        auto_arena struct arena arena = {0};
        struct mount_options options;
        struct err err;
        assert_ok(mount_options_parse(&arena, rows[i].options, &options, &err), &err);
        assert_int_equal(options.flags, rows[i].flags);
        assert_string_equal(options.data, rows[i].data);
    }
}

static void harmful_options_are_refused(void **state)
{
    char endless[5000] = "";
    memset(endless, 'x', sizeof endless - 1);
    const char *const rows[][2] = {
        {"noatime,suid", "\"suid\""},        {"discard=async", "space"},
        {"X-mount.subdir=a", "up to Orlop"}, {"offset=512", "up to Orlop"},
        {"barrier=0", "power cut"},          {"rbind", "up to Orlop"},
        {"logdev=/dev/sda", "outside"},      {"context=\"a,b", "closing quote"},
        {"x=\",discard,\"", "comma"},        {endless, "limit of 4000"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        auto_arena struct arena arena = {0};
        struct mount_options options;
        struct err err;
        const char *const given[] = {rows[i][0], NULL};
        assert_int_equal(mount_options_parse(&arena, given, &options, &err), -EINVAL);
        assert_contains(err.msg, rows[i][1]);
    }
}

// Taking it for absent would mount a volume twice, or call it unmounted before a reset.
static void a_mount_that_cannot_be_looked_at_is_an_error(void **state)
{
    (void)state;
    auto_arena struct arena arena = {0};
    struct mount_table table;
    const struct mount_entry *proc, *found;
    struct err err;
    assert_int_equal(mount_table_read(&arena, &table, &err), 0);
    assert_int_equal(mount_table_visible_at(&table, "/proc", &proc, &err), 0);
    assert_non_null(proc);

    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    int lowest_free = open("/", O_PATH | O_CLOEXEC);
    close(lowest_free);
    for (int left = 0; left <= 1; left++) {
        const struct mount_entry *vector[] = {proc, NULL}, **mounts = vector;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + left, usual.rlim_max});
        int at_path = mount_table_visible_at(&table, "/proc", &found, &err);
        int in_vector = mounts_skip_covered(&mounts, false, &err);
        // No mount has this id, so nothing can be detached.
        int detached = mount_detach("/proc", INT32_MAX, &err);
        setrlimit(RLIMIT_NOFILE, &usual);
        assert_int_equal(at_path, -EMFILE);
        assert_int_equal(in_vector, -EMFILE);
        assert_int_equal(detached, -EMFILE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_decoded),
        cmocka_unit_test(a_cut_line_is_refused),
        cmocka_unit_test(within_goes_by_whole_components),
        cmocka_unit_test(the_mount_above_a_path_is_the_deepest_and_topmost),
        cmocka_unit_test(fstab_names_the_missing_disk),
        cmocka_unit_test(options_split_into_flags_and_data),
        cmocka_unit_test(harmful_options_are_refused),
        cmocka_unit_test(a_mount_that_cannot_be_looked_at_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
