#include "private_mounts.h"

#include "tree/sorted_walk.h"

// Each step as its path, after > for entering and < for leaving. `meddle` runs after "/a".
static void assert_walk(const char *const *excluded, void (*meddle)(void), const char *expected)
{
    auto_close int fd = open_folder("root");
    auto_sorted_walk struct sorted_walk walk = {fd, excluded};
    auto_buf struct buf steps = {0};
    struct err err;
    int step;
    while ((step = sorted_walk_next(&walk, &err)) > WALK_DONE) {
        buf_printf(&steps, "%s%s ",
                   step == WALK_ENTER   ? ">"
                   : step == WALK_LEAVE ? "<"
                                        : "",
                   buf_text(&walk.path));
        if (meddle && str_eq(buf_text(&walk.path), "/a"))
            meddle();
    }
    buf_add_text(&steps, step < 0 ? err.msg : "done");
    assert_string_equal(steps.data, expected);
}

static void names_come_in_the_order_of_their_bytes_and_links_are_not_followed(void **state)
{
    assert_walk(NULL, NULL, "> < done");
    put_file("root/\xff", "");
    put_file("root/a.b", "");
    put_file("root/a/z", "");
    put_file("root/B", "");
    assert_int_equal(symlink("a", "root/link"), 0);
    assert_walk(NULL, NULL, "> /B >/a /a/z </a /a.b /link /\xff < done");
}

static void a_pattern_matches_a_name_at_any_depth_or_a_whole_path(void **state)
{
    put_file("root/a/cache/x", "");
    put_file("root/a/logs/old", "");
    put_file("root/a/.hidden.tmp", "");
    put_file("root/logs/old", "");
    assert_walk((const char *[]){"cache", "*.tmp", "/*/old", NULL}, NULL,
                "> >/a >/a/logs /a/logs/old </a/logs </a >/logs </logs < done");
}

static void remove_b_and_replace_c(void)
{
    assert_int_equal(system("rm -r root/b root/c && ln -s .. root/c"), 0);
}

static void a_name_that_goes_meanwhile_is_left_out(void **state)
{
    put_file("root/a", "");
    put_file("root/b", "");
    put_file("root/c/x", "");
    assert_walk(NULL, remove_b_and_replace_c, "> /a /c < done");
}

static void a_mount_point_is_refused_unless_it_is_excluded(void **state)
{
    require_private_mounts();
    put_file("root/a/x", "");
    assert_int_equal(mount("none", "root/a", "tmpfs", 0, NULL), 0);
    assert_walk(NULL, NULL, "> ./a: it is a mount point; exclude it");
    assert_walk((const char *[]){"/a", NULL}, NULL, "> < done");
}

// They take three batches, and more than a spool keeps in memory.
static void a_directory_may_have_more_names_than_a_batch(void **state)
{
    enum { NAMES = 4001 };
    auto_close int fd = open_folder("root");
    auto_arena struct arena arena = {0};
    put_file("file", "");
    for (int i = 0; i < NAMES; i++) {
        const char *name = arena_printf(&arena, "%0255d", i * 1237 % NAMES);
        assert_int_equal(i % 500 ? linkat(AT_FDCWD, "file", fd, name, 0) : mkdirat(fd, name, 0700),
                         0);
    }
    auto_sorted_walk struct sorted_walk walk = {fd};
    struct err err;
    int count = 0, step;
    assert_int_equal(sorted_walk_next(&walk, &err), WALK_ENTER);
    while ((step = sorted_walk_next(&walk, &err)) > WALK_DONE)
        if (step != WALK_LEAVE)
            assert_string_equal(walk.name, arena_printf(&arena, "%0255d", count++));
    assert_int_equal(step, WALK_DONE);
    assert_int_equal(count, NAMES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(names_come_in_the_order_of_their_bytes_and_links_are_not_followed),
        IN_WORKING_DIR(a_pattern_matches_a_name_at_any_depth_or_a_whole_path),
        IN_WORKING_DIR(a_name_that_goes_meanwhile_is_left_out),
        WITH_MOUNTS(a_mount_point_is_refused_unless_it_is_excluded),
        IN_WORKING_DIR(a_directory_may_have_more_names_than_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
