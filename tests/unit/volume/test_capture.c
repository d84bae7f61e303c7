// Captures that need no pause, and those that are refused. A real pause acts on the whole machine,
// so here any attempt at one fails the test; tests/soak has them in a guest.
// wrap: pause_pods pause_filesystem writers_scan fsync syncfs
// wrap: pod_cgroup_find pod_cgroups_hold sendfile
#include "private_mounts.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "host/pause/writers.h"
#include "host/quota/btrfs.h"
#include "seeded.h"
#include "volume/capture/capture.h"
#include "volume/capture/capture_catch_up.h"
#include "volume/capture/capture_measure.h"

static struct err err;
static int holds;
static pid_t child;

int __wrap_pause_pods(void)
{
    fail_msg("tried to pause pods");
    return -EPERM;
}

int __wrap_pause_filesystem(void)
{
    fail_msg("tried to freeze a filesystem");
    return -EPERM;
}

static struct calls {
    int scans, fsyncs, syncfses;
    _Atomic int64_t copied_bytes, first_copy_ns, last_copy_ns;
    int64_t instant_ns;
} calls;
static bool scans_fail, users_are_pods;
static useconds_t disk_delay_us; // for each piece of data that is copied

int __real_writers_scan(struct writers *writers, int fd, struct err *err);
int __real_fsync(int fd);
int __real_syncfs(int fd);

int __wrap_writers_scan(struct writers *writers, int fd, struct err *err)
{
    calls.scans++;
    return scans_fail ? err_set(err, -EIO, "no scan") : __real_writers_scan(writers, fd, err);
}

int __wrap_fsync(int fd)
{
    calls.fsyncs++;
    return __real_fsync(fd);
}

int __wrap_syncfs(int fd)
{
    calls.syncfses++;
    return __real_syncfs(fd);
}

ssize_t __real_sendfile(int target_fd, int source_fd, off_t *offset, size_t length);

ssize_t __wrap_sendfile(int target_fd, int source_fd, off_t *offset, size_t length)
{
    usleep(disk_delay_us);
    calls.last_copy_ns = clock_wall_ns();
    if (atomic_fetch_add(&calls.copied_bytes, (int64_t)length) == 0)
        calls.first_copy_ns = calls.last_copy_ns;
    return __real_sendfile(target_fd, source_fd, offset, length);
}

// Only the guest has pods, so these two stand in for their cgroups.
int __wrap_pod_cgroup_find(struct arena *arena, const char *root, const char *uid,
                           const char **ret_path, struct err *error)
{
    *ret_path = "/no-such-cgroup";
    return users_are_pods;
}

bool __wrap_pod_cgroups_hold(const char *const *cgroups, pid_t pid)
{
    return *cgroups && pid == child;
}

static void note_instant(void *context)
{
    calls.instant_ns = clock_wall_ns();
}

static void hold(void *context)
{
    assert_int_equal(holds++, 0);
}

static void release(void *context)
{
    assert_int_equal(holds--, 1);
}

// Captures `source` as "copy" in the folder `parent`.
static int capture(const char *source, const char *parent, struct capture request)
{
    auto_close int source_fd = open(source, O_RDONLY), parent_fd = open_folder(parent);
    if (request.type == VOLUME_DIRECTORY && !btrfs_is_subvolume(source_fd))
        assert_int_equal(mkdirat(parent_fd, "copy", 0700), 0);
    request.source_fd = source_fd;
    request.source_is_live = true;
    request.target_parent_fd = parent_fd;
    request.target_name = "copy";
    request.previous_fd = request.previous_fd ? request.previous_fd : -1;
    request.max_pause_ms = request.max_pause_ms ? request.max_pause_ms : 10000;
    request.note_instant = note_instant;
    request.budget_bytes = request.budget_bytes ? request.budget_bytes : INT64_MAX;
    request.hold_mounts = hold;
    request.release_mounts = release;
    struct capture_result result;
    calls = (struct calls){0};
    int r = capture_data(&request, &result, &err);
    assert_int_equal(holds, 0);
    assert_int_equal(result.paused_ms, 0);
    return r;
}

enum use { READS, HOLDS_OPEN, HOLDS_MAPPED, KEEPS_WRITING, KEEPS_CHANGING };

static void start_user(const char *path, enum use use)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        int fd = open(path, use == READS ? O_RDONLY : O_RDWR | O_DSYNC);
        if ((use == READS || use == HOLDS_MAPPED) &&
            mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED)
            _exit(1);
        if (use == HOLDS_MAPPED)
            close(fd);
        close(ready[1]);
        while (use == KEEPS_WRITING && pwrite(fd, "text", 4, 0) == 4)
            usleep(2000);
        for (uint64_t count = 0; use == KEEPS_CHANGING && pwrite(fd, &count, sizeof count, 0) > 0;
             count++)
            usleep(2000);
        for (;;)
            pause();
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 0);
    close(ready[0]);
}

static void stop_user(void)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void a_folder_that_was_just_written_needs_no_pause(void **state)
{
    put_file("data/sub/file", "fresh");
    put_file("elsewhere", "not the volume's");
    start_user("elsewhere", HOLDS_OPEN);
    assert_ok(capture("data", "first", (struct capture){0}), &err);
    stop_user();
    start_user("data/sub/file", READS);
    assert_ok(capture("data", "second", (struct capture){0}), &err);
    stop_user();
    run_shell("diff -r data first/copy && diff -r data second/copy");
}

static void only_files_call_for_a_scan(void **state)
{
    run_shell("mkdir -p data/sub && ln -s sub data/link");
    assert_ok(capture("data", "first", (struct capture){0}), &err);
    assert_int_equal(calls.scans, 0);

    put_file("data/sub/file", "text");
    scans_fail = true;
    int r = capture("data", "second", (struct capture){0});
    scans_fail = false;
    assert_int_equal(r, -EIO);
    assert_contains(err.msg, "no scan");
}

static void a_small_copy_flushes_only_itself(void **state)
{
    const struct capture one_pass = {.consistency = CONSISTENCY_BEST_EFFORT};
    put_file("data/sub/file", "text");
    assert_ok(capture("data", "small", one_pass), &err);
    assert_int_equal(calls.fsyncs, 3);
    assert_int_equal(calls.syncfses, 0);

    run_shell("ln -s sub data/link");
    assert_ok(capture("data", "linked", one_pass), &err);
    assert_int_equal(calls.syncfses, 1);

    run_shell("rm data/link && cd data && touch $(seq 20)");
    assert_ok(capture("data", "many", one_pass), &err);
    assert_int_equal(calls.fsyncs, 0);
    assert_int_equal(calls.syncfses, 1);
}

static void refuse_a_writer_outside_any_pod(enum use use)
{
    put_file("data/file", "text");
    start_user("data/file", use);
    int strict = capture("data", "strict", (struct capture){0});
    auto_free char *culprit = xprintf("process %d ", child);
    assert_int_equal(strict, -EAGAIN);
    assert_contains(err.msg, culprit);
    assert_int_equal(calls.copied_bytes, 0);
    assert_contains(err.msg, "best-effort");
    assert_ok(capture("data", "lax", (struct capture){.consistency = CONSISTENCY_BEST_EFFORT}),
              &err);
    stop_user();
    run_shell("diff -r data lax/copy");
}

static void an_open_file_is_refused(void **state)
{
    refuse_a_writer_outside_any_pod(HOLDS_OPEN);
}

static void a_busy_writer_is_refused(void **state)
{
    refuse_a_writer_outside_any_pod(KEEPS_WRITING);
}

static void a_mapping_is_refused(void **state)
{
    require_private_mounts(); // only root may look into mappings
    refuse_a_writer_outside_any_pod(HOLDS_MAPPED);
}

static void budget_and_cancel_stop_a_copy(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("head -c 1M /dev/urandom >disk/image");
    struct capture tight = {.type = VOLUME_IMAGE, .budget_bytes = 8192};
    assert_int_equal(capture("disk/image", "disk/a", tight), -ENOSPC);
    assert_contains(err.msg, "needs 1.0 MiB");
    assert_int_equal(calls.copied_bytes, 0);
    atomic_bool cancel = true;
    struct capture cancelled = {.type = VOLUME_IMAGE, .cancel = &cancel};
    assert_int_equal(capture("disk/image", "disk/b", cancelled), -ECANCELED);
}

static void a_folder_that_cannot_be_copied_costs_no_write(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir -p disk/data/a/b && cd disk/data && for name in 1 2 3 a/4; do "
              "head -c 1M /dev/urandom >$name; done");
    for (int lax = 0; lax <= 1; lax++) {
        struct capture request = {.consistency = lax ? CONSISTENCY_BEST_EFFORT : CONSISTENCY_CRASH,
                                  .budget_bytes = 4 * MIB};
        assert_int_equal(capture("disk/data", "disk/a", request), -ENOSPC);
        run_shell("rmdir disk/a/copy && mount -t tmpfs none disk/data/a/b");
        request.budget_bytes = 0;
        assert_int_equal(capture("disk/data", "disk/a", request), -EAGAIN);
        assert_contains(err.msg, "something is mounted");
        run_shell("rmdir disk/a/copy && umount disk/data/a/b");
    }
}

static void a_pause_that_cannot_fit_is_found_out_once(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir -p disk/data pods/1/volumes && mount --bind disk/data pods/1/volumes && "
              "head -c 16M /dev/urandom >disk/data/file");
    users_are_pods = true;
    disk_delay_us = 40 * 1000;
    start_user("disk/data/file", KEEPS_CHANGING);
    // No disk copies that much in a millisecond.
    assert_int_equal(capture("disk/data", "disk/a", (struct capture){.max_pause_ms = 1}), -EAGAIN);
    assert_int_equal(calls.copied_bytes, 0);

    const struct capture hasty = {.max_pause_ms = 50};
    assert_int_equal(capture("disk/data", "disk/b", hasty), -EAGAIN);
    assert_in_range(calls.copied_bytes, 16 * MIB, 32 * MIB);
    assert_int_equal(capture("disk/data", "disk/c", hasty), -EAGAIN);
    assert_contains(err.msg, "were not paused");
    assert_int_equal(calls.copied_bytes, 0);

    stop_user();
    disk_delay_us = 0;
    usleep(100 * 1000); // until the last change is older than a timestamp is blurred
    assert_ok(capture("disk/data", "disk/d", hasty), &err);
    users_are_pods = false;
    run_shell("umount pods/1/volumes && diff -r disk/data disk/d/copy");
}

static void an_image_whose_writer_cannot_be_paused_costs_no_write(void **state)
{
    const struct capture raw = {.type = VOLUME_IMAGE, .block = true};
    mount_new_disk("ext4", "", "");
    run_shell("head -c 16M /dev/urandom >disk/image");
    auto_close int image = open("disk/image", O_RDONLY);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    start_user(device.path, KEEPS_CHANGING);
    // On a loaded machine the writer may stall for long enough that one attempt is made.
    int attempts = 0;
    do {
        int r = capture("disk/image", "disk/a", raw);
        run_shell("rm disk/a/copy");
        if (r == -EAGAIN && calls.copied_bytes == 0)
            break;
    } while (++attempts < 5);
    assert_in_range(attempts, 0, 4);
    assert_contains(err.msg, "something keeps writing");
    stop_user();
    assert_ok(capture("disk/image", "disk/b", raw), &err);
    run_shell("cmp disk/image disk/b/copy");
}

static void the_instant_is_that_of_the_last_pass(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir disk/data && head -c 4M /dev/urandom >disk/data/image");
    assert_ok(capture("disk/data", "disk/a", (struct capture){0}), &err);
    assert_true(calls.instant_ns >= calls.last_copy_ns);
    // This copy has all that was there as it began, and of later writes only some.
    assert_ok(
        capture("disk/data", "disk/b", (struct capture){.consistency = CONSISTENCY_BEST_EFFORT}),
        &err);
    assert_in_range(calls.instant_ns, 1, calls.first_copy_ns);

    const struct capture raw = {.type = VOLUME_IMAGE, .block = true};
    assert_ok(capture("disk/data/image", "disk/c", raw), &err);
    assert_in_range(calls.instant_ns, 1, calls.first_copy_ns);
    auto_close int image = open("disk/data/image", O_RDONLY);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    assert_ok(capture("disk/data/image", "disk/d", raw), &err);
    assert_true(calls.instant_ns >= calls.last_copy_ns);
}

static void copy_a_raw_image(void)
{
    const struct capture raw = {.type = VOLUME_IMAGE, .block = true};
    run_shell("head -c 16M /dev/urandom >disk/image; truncate -s 32M disk/image");
    assert_ok(capture("disk/image", "disk/detached", raw), &err);
    run_shell("cmp disk/image disk/detached/copy");

    // What is only in the device's cache belongs to the copy too.
    auto_close int image = open("disk/image", O_RDONLY);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    auto_close int writer = open(device.path, O_WRONLY);
    assert_int_equal(pwrite(writer, "cached", 6, 20 * MIB), 6);
    assert_ok(capture("disk/image", "disk/attached", raw), &err);
    run_shell("cmp disk/image disk/attached/copy && grep -q cached disk/attached/copy");
}

static void a_quiet_raw_image_is_copied(void **state)
{
    mount_new_disk("ext4", "", "");
    copy_a_raw_image();
}

static void a_quiet_raw_image_is_reflinked(void **state)
{
    mount_new_disk("xfs", "", "");
    copy_a_raw_image();
}

static void a_subvolume_is_snapshotted_without_its_labels(void **state)
{
    mount_new_disk("btrfs", "", "");
    run_shell("btrfs -q subvolume create disk/data && echo text >disk/data/file && "
              "ln -s file disk/data/link");
    const char *const names[] = {"disk/data", "disk/data/file", "disk/data/link"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (lsetxattr(names[i], "security.selinux", "pod", 4, 0) < 0)
            skip(); // SELinux is running, and knows no such label
    start_user("disk/data/file", HOLDS_OPEN);
    assert_ok(capture("disk/data", "disk/a", (struct capture){.drop_selinux_labels = true}), &err);
    stop_user();
    assert_true(calls.instant_ns > 0);
    run_shell("diff -r disk/data disk/a/copy");
    const char *const copies[] = {"disk/a/copy", "disk/a/copy/file", "disk/a/copy/link"};
    for (size_t i = 0; i < ARRAY_LEN(copies); i++) {
        assert_int_equal(lgetxattr(copies[i], "security.selinux", NULL, 0), -1);
        assert_int_equal(lgetxattr(names[i], "security.selinux", NULL, 0), 4);
    }

    run_shell("btrfs -q subvolume create disk/data/nested");
    assert_int_equal(capture("disk/data", "disk/b", (struct capture){0}), -EAGAIN);
    assert_contains(err.msg, "nested");
}

// Also checks that the figure is what a capture into `parent` then books.
static int64_t measure(enum volume_type type, const char *source, const char *previous,
                       bool reflinks, const char *parent)
{
    auto_close int source_fd = open(source, O_RDONLY);
    auto_close int previous_fd = previous ? open(previous, O_RDONLY) : -1;
    int64_t bytes = capture_measure(type, source_fd, previous_fd, reflinks, NULL, &err);
    _Atomic int64_t booked = 0;
    struct capture request = {.type = type,
                              .previous_fd = previous_fd,
                              .budget_bytes = bytes,
                              .shared = {.bytes = &booked}};
    assert_ok(capture(source, parent, request), &err);
    assert_int_equal(booked, bytes);
    return bytes;
}

static void fill_a_folder(void)
{
    run_shell("mkdir -p disk/data/a/b && cd disk/data && head -c 3000000 /dev/urandom >a/large && "
              "ln a/large twin && echo one >a/b/small && ln -s a link && truncate -s 1G sparse");
}

static void the_measure_of_a_folder_is_what_its_copy_books(void **state)
{
    mount_new_disk("ext4", "", "");
    fill_a_folder();
    int64_t names = 2 * 4096 + 5 * 512;
    assert_int_equal(measure(VOLUME_DIRECTORY, "disk/data", NULL, false, "disk/a"),
                     names + 733 * 4096 + 4096);
    assert_int_equal(measure(VOLUME_DIRECTORY, "disk/data", "disk/a/copy", false, "disk/b"), names);
    // Only the bytes tell this change.
    run_shell(
        "echo two >disk/data/a/b/small && touch -r disk/b/copy/a/b/small disk/data/a/b/small");
    assert_int_equal(measure(VOLUME_DIRECTORY, "disk/data", "disk/b/copy", false, "disk/c"),
                     names + 4096);

    run_shell("mount -t tmpfs none disk/data/a/b");
    auto_close int fd = open("disk/data", O_RDONLY);
    assert_int_equal(capture_measure(VOLUME_DIRECTORY, fd, -1, false, NULL, &err), -EAGAIN);
    run_shell("umount disk/data/a/b");
}

static void reflinks_take_names_or_the_whole_image(void **state)
{
    mount_new_disk("xfs", "", "");
    fill_a_folder();
    assert_int_equal(measure(VOLUME_DIRECTORY, "disk/data", NULL, true, "disk/a"),
                     2 * 4096 + 5 * 512);
    run_shell("fallocate -l 8M disk/image");
    auto_close int fd = open("disk/image", O_RDWR);
    assert_int_equal(capture_measure(VOLUME_IMAGE, fd, -1, true, NULL, &err), 0);
    assert_int_equal(pwrite(fd, "text", 4, MIB), 4);
    assert_int_equal(capture_measure(VOLUME_IMAGE, fd, -1, true, NULL, &err), 8 * MIB);
}

static void copy_space_that_was_only_read(void)
{
    // One block has reached the disk, and the other is only in the cache.
    run_shell("mkdir disk/data && cd disk/data && fallocate -l 32M image && "
              "echo flushed | dd of=image bs=1M seek=3 conv=notrunc,fsync status=none && "
              "cat image >/dev/null && "
              "echo cached | dd of=image bs=1M seek=9 conv=notrunc status=none");
    assert_int_equal(measure(VOLUME_IMAGE, "disk/data/image", NULL, false, "disk/a"), 2 * 4096);
    run_shell("cmp disk/data/image disk/a/copy && test $(du -k disk/a/copy | cut -f1) -lt 32");
    assert_ok(capture("disk/data", "disk/b", (struct capture){0}), &err);
    // Writing the cached block out writes the rest of its folio too.
    run_shell("cmp disk/data/image disk/b/copy/image && "
              "test $(du -k disk/b/copy/image | cut -f1) -lt 2100");
}

static void reading_takes_no_space_on_ext4(void **state)
{
    mount_new_disk("ext4", "", "");
    copy_space_that_was_only_read();
}

static void reading_takes_no_space_on_xfs_without_reflinks(void **state)
{
    mount_new_disk("xfs", "-m reflink=0", "");
    copy_space_that_was_only_read();
}

static void scribble(int fd, off_t size, uint64_t *seed)
{
    assert_int_equal(ftruncate(fd, size), 0);
    for (uint64_t left = seeded_below(seed, 12); left > 0; left--) {
        char bytes[9000];
        memset(bytes, (int)seeded_below(seed, 3), sizeof bytes);
        off_t offset = (off_t)seeded_below(seed, (uint64_t)size - sizeof bytes + 1);
        assert_int_equal(pwrite(fd, bytes, sizeof bytes, offset), sizeof bytes);
    }
}

static void catching_up_makes_any_two_files_equal(void **state)
{
    for (uint64_t round = 0, seed = 1; round < 30; round++) {
        auto_close int source = open("source", O_RDWR | O_CREAT | O_TRUNC, 0600);
        auto_close int target = open("target", O_RDWR | O_CREAT | O_TRUNC, 0600);
        uint64_t most = round % 2 ? 9 * MIB : 50000;
        scribble(source, (off_t)(9000 + seeded_below(&seed, most)), &seed);
        scribble(target, (off_t)(9000 + seeded_below(&seed, most)), &seed);
        struct copy_control control = {.budget_bytes = INT64_MAX};
        assert_ok(capture_catch_up(source, target, &control, &err), &err);
        run_shell("cmp source target");
        assert_in_range(control.spent_bytes, 0, 12 * 4 * 4096);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(a_folder_that_was_just_written_needs_no_pause),
        IN_WORKING_DIR(only_files_call_for_a_scan),
        IN_WORKING_DIR(a_small_copy_flushes_only_itself),
        IN_WORKING_DIR(an_open_file_is_refused),
        IN_WORKING_DIR(a_busy_writer_is_refused),
        IN_WORKING_DIR(a_mapping_is_refused),
        WITH_MOUNTS(budget_and_cancel_stop_a_copy),
        WITH_MOUNTS(a_folder_that_cannot_be_copied_costs_no_write),
        WITH_MOUNTS(a_pause_that_cannot_fit_is_found_out_once),
        WITH_MOUNTS(an_image_whose_writer_cannot_be_paused_costs_no_write),
        WITH_MOUNTS(the_instant_is_that_of_the_last_pass),
        WITH_MOUNTS(a_quiet_raw_image_is_copied),
        WITH_MOUNTS(a_quiet_raw_image_is_reflinked),
        WITH_MOUNTS(a_subvolume_is_snapshotted_without_its_labels),
        WITH_MOUNTS(the_measure_of_a_folder_is_what_its_copy_books),
        WITH_MOUNTS(reflinks_take_names_or_the_whole_image),
        WITH_MOUNTS(reading_takes_no_space_on_ext4),
        WITH_MOUNTS(reading_takes_no_space_on_xfs_without_reflinks),
        IN_WORKING_DIR(catching_up_makes_any_two_files_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
