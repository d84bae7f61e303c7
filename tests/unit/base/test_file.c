#include "working_dir.h"

#include <sys/stat.h>

#include "base/str.h"

// wrap: fsync renameat write

// The calls that matter for durability, as letters; the call at `failing_call` fails.
static char calls[64];
static int failing_call = -1;

static bool fails(char letter)
{
    int index = (int)strlen(calls);
    if (index + 1 < (int)sizeof calls)
        calls[index] = letter;
    errno = EIO;
    return index == failing_call;
}

static void fail_call(int index)
{
    memset(calls, 0, sizeof calls);
    failing_call = index;
}

int __real_fsync(int fd);
int __wrap_fsync(int fd)
{
    struct stat status;
    fstat(fd, &status);
    return fails(S_ISDIR(status.st_mode) ? 'D' : 'F') ? -1 : __real_fsync(fd);
}

int __real_renameat(int from_dir, const char *from, int to_dir, const char *to);
int __wrap_renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    return fails('R') ? -1 : __real_renameat(from_dir, from, to_dir, to);
}

// Always short, as a write may be.
ssize_t __real_write(int fd, const void *bytes, size_t size);
ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
    return fails('W') ? -1 : __real_write(fd, bytes, size > 2 ? 2 : size);
}

static void assert_holds(const char *path, const char *text)
{
    struct err err = {0};
    auto_buf struct buf found = {0};
    assert_ok(file_read(AT_FDCWD, path, 100, &found, &err), &err);
    assert_string_equal(buf_text(&found), text);
}

static void a_replaced_file_is_whole_whichever_call_fails(void **state)
{
    static const char order[] = "WWFRD";
    struct err err = {0};
    auto_close int dir = dir_open(AT_FDCWD, ".", &err);
    for (int n = 0; n <= (int)strlen(order); n++) {
        put_file("record", "old");
        fail_call(n);
        int r = file_replace(dir, "record", "new", 3, &err);
        failing_call = -1;
        assert_int_equal(r, order[n] ? -EIO : 0);
        assert_holds("record", n > (int)strcspn(order, "R") ? "new" : "old");
        assert_int_equal(access("record.new", F_OK), -1);
    }
    assert_string_equal(calls, order);
    struct stat status;
    stat("record", &status);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void links_are_not_followed(void **state)
{
    struct err err = {0};
    put_file("folder/other", "untouched");
    assert_int_equal(symlink("folder/other", "file-link") || symlink("folder", "dir-link"), 0);
    assert_int_equal(file_write_flushed(AT_FDCWD, "file-link", "x", 1, &err), -ELOOP);
    assert_int_equal(dir_open(AT_FDCWD, "dir-link", &err), -ENOTDIR);
    assert_holds("folder/other", "untouched");
}

static void reading_stops_at_the_limit(void **state)
{
    struct err err = {0};
    auto_buf struct buf text = {0};
    put_file("five", "12345");
    assert_ok(file_read(AT_FDCWD, "five", 5, &text, &err), &err);
    assert_int_equal(file_read(AT_FDCWD, "five", 4, &text, &err), -EFBIG);
    assert_int_equal(file_read(AT_FDCWD, "/dev/zero", 100000, &text, &err), -EFBIG);
    assert_int_equal(file_read(AT_FDCWD, "none", 5, &text, &err), -ENOENT);
    assert_contains(err.msg, "none");
}

static void a_small_file_takes_little_memory_and_an_empty_one_gives_text(void **state)
{
    struct err err = {0};
    auto_buf struct buf text = {0};
    put_file("empty", "");
    assert_ok(file_read(AT_FDCWD, "empty", 5, &text, &err), &err);
    assert_non_null(text.data);
    assert_string_equal(text.data, "");
    put_file("five", "12345");
    assert_ok(file_read(AT_FDCWD, "five", 5, &text, &err), &err);
    assert_in_range(text.capacity, 6, 256);
}

static void each_new_directory_is_flushed_into_its_parent(void **state)
{
    struct err err = {0};
    fail_call(-1);
    assert_ok(dir_make_all("a/b/c/", 0700, &err), &err);
    assert_ok(dir_make_all("a/b/c", 0700, &err), &err);
    assert_string_equal(calls, "DDD");
    put_file("a/file", "");
    assert_int_equal(dir_make_all("a/file", 0700, &err), -ENOTDIR);
    assert_int_equal(dir_make_all("a/file/below", 0700, &err), -ENOTDIR);
    assert_int_equal(dir_make_all("", 0700, &err), -ENOENT);
}

static void names_are_listed_in_order(void **state)
{
    struct err err = {0};
    auto_arena struct arena arena = {0};
    const char **names;
    assert_ok(dir_list(AT_FDCWD, ".", &arena, &names, &err), &err);
    assert_null(names[0]);
    put_file("b", "");
    put_file("..hidden", "");
    put_file("a\nz", "");
    assert_ok(dir_list(AT_FDCWD, ".", &arena, &names, &err), &err);
    assert_int_equal(strv_length(names), 3);
    assert_string_equal(names[0], "..hidden");
    assert_string_equal(names[1], "a\nz");
    assert_int_equal(dir_list(AT_FDCWD, "none", &arena, &names, &err), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(a_replaced_file_is_whole_whichever_call_fails),
        IN_WORKING_DIR(links_are_not_followed),
        IN_WORKING_DIR(reading_stops_at_the_limit),
        IN_WORKING_DIR(a_small_file_takes_little_memory_and_an_empty_one_gives_text),
        IN_WORKING_DIR(each_new_directory_is_flushed_into_its_parent),
        IN_WORKING_DIR(names_are_listed_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
