// What a real filesystem cannot be made to do on cue: a swap after each look that the walk takes,
// a write error, and a clock that is years behind.
// wrap: statx sync_file_range clock_gettime
#include "unit.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/copy/copy.h"
#include "tree/copy/file_copy.h"
#include "tree/remove.h"

// The trees lie some levels down, so that even a broken walk stays inside the scratch folder.
#define WORK "1/2/3/4"
// More folders than the walk keeps open.
#define DEEP "/d/d/d/d/d/d/d/d/d/d"

// In memory, since the trees are made some hundred times.
static char scratch[] = "/dev/shm/orlop-tree-XXXXXX";
static int scratch_fd;
static _Thread_local int looks_until_swap; // 0: never
static const char *const *swapped;
static bool writes_fail;
static time_t clock_behind;

int __real_statx(int dir_fd, const char *name, int flags, unsigned mask, struct statx *ret);
int __real_sync_file_range(int fd, off_t offset, off_t length, unsigned flags);
int __real_clock_gettime(clockid_t clock, struct timespec *ret);

int __wrap_statx(int dir_fd, const char *name, int flags, unsigned mask, struct statx *ret)
{
    int r = __real_statx(dir_fd, name, flags, mask, ret), saved = errno;
    // A plain rename stands in where the walk has removed one of the two already.
    if (looks_until_swap && --looks_until_swap == 0 &&
        renameat2(AT_FDCWD, swapped[0], AT_FDCWD, swapped[1], RENAME_EXCHANGE) < 0)
        rename(swapped[0], swapped[1]);
    errno = saved;
    return r;
}

int __wrap_sync_file_range(int fd, off_t offset, off_t length, unsigned flags)
{
    if (!writes_fail || !(flags & SYNC_FILE_RANGE_WAIT_BEFORE))
        return __real_sync_file_range(fd, offset, length, flags);
    errno = EIO;
    return -1;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
    int r = __real_clock_gettime(clock, ret);
    if (clock == CLOCK_REALTIME)
        ret->tv_sec -= clock_behind;
    return r;
}

static void make_dir(const char *path)
{
    char partial[256];
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof partial, "%.*s", (int)(end - path), path);
        assert_true(mkdir(partial, 0700) == 0 || errno == EEXIST);
    }
}

static void make_file(const char *path)
{
    auto_close int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, "data", 4), 4);
}

// Leaves the working directory beside the source, the target and what lies outside them.
static void plant(void)
{
    struct err err;
    looks_until_swap = 0;
    assert_int_equal(fchdir(scratch_fd), 0);
    assert_ok(tree_remove(scratch_fd, "1", NULL, &err), &err);
    make_dir(WORK "/target");
    assert_int_equal(chdir(WORK), 0);
    make_dir("spare");
    make_dir("outside");
    make_file("outside/file");
    make_dir("source/folder");
    make_dir("source/top");
    make_dir("source/a/b/c" DEEP);
    make_file("source/folder/file");
    make_file("source/file");
    assert_int_equal(symlink("../outside", "spare/to-folder"), 0);
    assert_int_equal(symlink("../outside/file", "spare/to-file"), 0);
    assert_int_equal(mkfifo("spare/fifo", 0600), 0);
}

static int copy_source(struct err *err)
{
    auto_close int source = open("source", O_RDONLY), target = open("target", O_RDONLY);
    struct copy_control control = {.budget_bytes = INT64_MAX, .hurry = !writes_fail};
    auto_tree_copy struct tree_copy *copy =
        tree_copy_new(&(struct tree_copy_options){source, target, -1, target, .control = &control});
    return tree_copy_pass(copy, NULL, NULL, err);
}

static int remove_source(struct err *err)
{
    int r = tree_remove(AT_FDCWD, "source", NULL, err);
    assert_true(r < 0 || access("source", F_OK) < 0);
    return r;
}

static void watch(int events, const char *path, uint32_t mask)
{
    assert_true(inotify_add_watch(events, path, mask) > 0);
}

static void assert_no_event_but_the_sources_own(int events)
{
    char bytes[4096] __attribute__((aligned(8)));
    for (ssize_t length; (length = read(events, bytes, sizeof bytes)) > 0;)
        for (char *next = bytes; next < bytes + length;) {
            const struct inotify_event *event = (void *)next;
            const char *name = event->len ? event->name : "";
            next += sizeof *event + event->len;
            if (!(event->mask & IN_IGNORED) && strcmp(name, "source") != 0 &&
                strcmp(name, "target") != 0)
                fail_msg("event %#x on \"%s\" after swapping %s", event->mask, name, swapped[0]);
        }
}

static void swap_at_every_look(int (*operation)(struct err *err))
{
    static const char *const pairs[][2] = {
        {"spare/to-folder", "source/folder"}, {"spare/to-file", "source/file"},
        {"spare/fifo", "source/file"},        {"source/folder", "source/file"},
        {"source/a/b/c", "source/top"},
    };
    auto_close int events = inotify_init1(IN_NONBLOCK);
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        int looks = 0;
        do {
            plant();
            char stale[4096];
            while (read(events, stale, sizeof stale) > 0)
                continue;
            watch(events, ".", IN_ALL_EVENTS);
            watch(events, "outside", IN_ALL_EVENTS);
            swapped = pairs[i];
            looks_until_swap = ++looks;
            struct err err;
            assert_ok(operation(&err), &err);
            assert_no_event_but_the_sources_own(events);
        } while (looks_until_swap == 0);
        assert_true(looks > 20);
    }
}

static void a_copy_stays_inside_whenever_names_are_swapped(void **state)
{
    swap_at_every_look(copy_source);
}

static void a_removal_stays_inside_whenever_names_are_swapped(void **state)
{
    swap_at_every_look(remove_source);
}

static void a_write_error_fails_the_copy(void **state)
{
    plant();
    auto_close int source = open("source/file", O_RDONLY);
    auto_close int target = open("image", O_WRONLY | O_CREAT, 0600);
    struct copy_control control = {.budget_bytes = INT64_MAX};
    struct err err;
    writes_fail = true;
    assert_int_equal(tree_copy_file(source, target, &control, &err), -EIO);
    assert_int_equal(copy_source(&err), -EIO);
    writes_fail = false;
}

static void files_from_the_future_can_prove_quiet(void **state)
{
    plant();
    auto_close int source = open("source", O_RDONLY), target = open("target", O_RDONLY);
    struct copy_control control = {.budget_bytes = INT64_MAX};
    auto_tree_copy struct tree_copy *copy =
        tree_copy_new(&(struct tree_copy_options){source, target, -1, target, .control = &control});
    struct tree_changes survey;
    struct err err;
    clock_behind = 1000000000;
    assert_ok(tree_copy_pass(copy, NULL, NULL, &err), &err);
    assert_ok(tree_copy_find_changes(copy, NULL, &survey, &err), &err);
    clock_behind = 0;
    assert_true(survey.quiet);
}

static int make_scratch(void **state)
{
    scratch_fd = mkdtemp(scratch) ? open(scratch, O_RDONLY) : -1;
    return scratch_fd < 0;
}

static int remove_scratch(void **state)
{
    struct err err;
    looks_until_swap = 0;
    return tree_remove(scratch_fd, "1", NULL, &err) < 0 || rmdir(scratch) < 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_stays_inside_whenever_names_are_swapped),
        cmocka_unit_test(a_removal_stays_inside_whenever_names_are_swapped),
        cmocka_unit_test(files_from_the_future_can_prove_quiet),
        cmocka_unit_test(a_write_error_fails_the_copy),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
