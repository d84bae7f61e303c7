// Captures that need no pause, those that are refused, and those of several members. A real pause
// acts on the whole machine, so here it is only simulated; tests/soak has real ones in a guest.

// wrap: pause_begin pause_deadline_ms pause_end writers_scan fsync syncfs
// wrap: pod_cgroup_find pod_cgroups_hold sendfile
#include "private_mounts.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "host/pause/pause.h"
#include "host/pause/writers.h"
#include "host/quota/btrfs.h"
#include "seeded.h"
#include "volume/capture/capture.h"
#include "volume/capture/capture_catch_up.h"

static struct err err;
static int holds;
static pid_t child;

static struct {
    bool is_expected, is_on;
    int count;
    size_t cgroups;
    int (*meanwhile)(void); // runs as the pause begins, and fails it with a negative errno
} pauses;

int __wrap_pause_begin(const char *runtime_dir, const struct pause_target *targets, size_t count,
                       int64_t limit_ms, struct pause **ret, struct err *error)
{
    if (!pauses.is_expected)
        fail_msg("tried to pause pods or freeze a filesystem");
    assert_int_equal(holds, 1);
    pauses.count++;
    for (size_t i = 0; i < count; i++)
        pauses.cgroups += !targets[i].is_filesystem;
    int r = pauses.meanwhile();
    pauses.is_on = r == 0;
    return r < 0 ? err_set(error, r, "no pause") : 0;
}

int64_t __wrap_pause_deadline_ms(const struct pause *pause)
{
    return clock_steady_ms() + 60000;
}

int __wrap_pause_end(struct pause *pause, int64_t *ret_length_ms, struct err *error)
{
    pauses.is_on = false;
    *ret_length_ms = 7;
    // The pods run again, and nothing that they write now may reach the copies.
    run_shell("echo resumed | tee disk/data/file | dd of=disk/image conv=notrunc status=none");
    return 0;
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

static int hold(void *context, struct err *error)
{
    assert_int_equal(holds++, 0);
    return 0;
}

static void release(void *context)
{
    assert_false(pauses.is_on);
    assert_int_equal(holds--, 1);
}

struct request {
    const struct capture_method *method; // NULL for a directory or a subvolume
    enum consistency consistency;
    int64_t max_pause_ms, budget_bytes;
    int previous_fd;
    bool drop_selinux_labels;
    struct shared_spending shared;
    const atomic_bool *cancel;
};

// Plans to capture `source` as "copy" in the folder `parent`.
static struct capture_member member_open(const char *source, const char *parent,
                                         struct request request)
{
    int source_fd = open(source, O_RDONLY), parent_fd = open_folder(parent);
    if (!request.method)
        request.method = btrfs_is_subvolume(source_fd) ? &capture_subvolume : &capture_directory;
    if (request.method == &capture_directory)
        assert_int_equal(mkdirat(parent_fd, "copy", 0700), 0);
    return (struct capture_member){.method = request.method,
                                   .source_fd = source_fd,
                                   .target_parent_fd = parent_fd,
                                   .target_name = "copy",
                                   .previous_fd = request.previous_fd ? request.previous_fd : -1,
                                   .drop_selinux_labels = request.drop_selinux_labels,
                                   .budget_bytes =
                                       request.budget_bytes ? request.budget_bytes : INT64_MAX,
                                   .shared = request.shared,
                                   .note_instant = note_instant};
}

static int capture_members(const struct capture_member *members, size_t count,
                           struct request request)
{
    const struct capture all = {.members = members,
                                .count = count,
                                .sources_are_live = true,
                                .consistency = request.consistency,
                                .max_pause_ms = request.max_pause_ms ? request.max_pause_ms : 10000,
                                .cancel = request.cancel,
                                .hold_mounts = hold,
                                .release_mounts = release};
    struct capture_result result;
    calls = (struct calls){0};
    int r = capture_data(&all, &result, &err);
    for (size_t i = 0; i < count; i++) {
        close(members[i].source_fd);
        close(members[i].target_parent_fd);
    }
    assert_int_equal(holds, 0);
    assert_int_equal(result.paused_ms, pauses.cgroups && pauses.is_expected && r == 0 ? 7 : 0);
    pauses.is_expected = false;
    return r;
}

static int capture(const char *source, const char *parent, struct request request)
{
    struct capture_member member = member_open(source, parent, request);
    return capture_members(&member, 1, request);
}

static void *wait_for_ever(void *ready)
{
    while (readlink("/proc/self/exe", &(char){0}, 1) > 0)
        usleep(1000);
    close((int)(intptr_t)ready);
    for (;;)
        pause();
}

enum use { READS, HOLDS_OPEN, HOLDS_OPEN_IN_A_THREAD, HOLDS_MAPPED, KEEPS_WRITING, KEEPS_CHANGING };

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
        if (use == HOLDS_OPEN_IN_A_THREAD) {
            pthread_create(&(pthread_t){0}, NULL, wait_for_ever, (void *)(intptr_t)ready[1]);
            syscall(SYS_exit, 0);
        }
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
    assert_ok(capture("data", "first", (struct request){0}), &err);
    stop_user();
    start_user("data/sub/file", READS);
    assert_ok(capture("data", "second", (struct request){0}), &err);
    stop_user();
    run_shell("diff -r data first/copy && diff -r data second/copy");
}

static void only_files_call_for_a_scan(void **state)
{
    run_shell("mkdir -p data/sub && ln -s sub data/link");
    assert_ok(capture("data", "first", (struct request){0}), &err);
    assert_int_equal(calls.scans, 0);

    put_file("data/sub/file", "text");
    scans_fail = true;
    int r = capture("data", "second", (struct request){0});
    scans_fail = false;
    assert_int_equal(r, -EIO);
    assert_contains(err.msg, "no scan");
}

static void a_small_copy_flushes_only_itself(void **state)
{
    const struct request one_pass = {.consistency = CONSISTENCY_BEST_EFFORT};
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
    int strict = capture("data", "strict", (struct request){0});
    auto_free char *culprit = xprintf("process %d ", child);
    assert_int_equal(strict, -EAGAIN);
    assert_contains(err.msg, culprit);
    assert_int_equal(calls.copied_bytes, 0);
    assert_contains(err.msg, "best-effort");
    assert_ok(capture("data", "lax", (struct request){.consistency = CONSISTENCY_BEST_EFFORT}),
              &err);
    stop_user();
    run_shell("diff -r data lax/copy");
}

static void an_open_file_is_refused(void **state)
{
    refuse_a_writer_outside_any_pod(HOLDS_OPEN);
}

static void so_is_one_of_a_process_whose_main_thread_has_exited(void **state)
{
    require_private_mounts(); // only root may look into such a process
    refuse_a_writer_outside_any_pod(HOLDS_OPEN_IN_A_THREAD);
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
    struct request tight = {.method = &capture_filesystem_image, .budget_bytes = 8192};
    assert_int_equal(capture("disk/image", "disk/a", tight), -ENOSPC);
    assert_contains(err.msg, "needs 1.0 MiB");
    assert_int_equal(calls.copied_bytes, 0);
    atomic_bool cancel = true;
    struct request cancelled = {.method = &capture_filesystem_image, .cancel = &cancel};
    assert_int_equal(capture("disk/image", "disk/b", cancelled), -ECANCELED);
}

static void a_folder_that_cannot_be_copied_costs_no_write(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir -p disk/data/a/b && cd disk/data && for name in 1 2 3 a/4; do "
              "head -c 1M /dev/urandom >$name; done");
    for (int lax = 0; lax <= 1; lax++) {
        struct request request = {.consistency = lax ? CONSISTENCY_BEST_EFFORT : CONSISTENCY_CRASH,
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
    assert_int_equal(capture("disk/data", "disk/a", (struct request){.max_pause_ms = 1}), -EAGAIN);
    assert_int_equal(calls.copied_bytes, 0);

    const struct request hasty = {.max_pause_ms = 50};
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
    const struct request raw = {.method = &capture_raw_image};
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

// The last thing that the pods write before they stop.
static int write_to_both(void)
{
    run_shell("echo last | tee disk/data/file | dd of=disk/image conv=notrunc status=none && "
              "cp disk/image expected");
    return 0;
}

static int find_it_frozen(void)
{
    return -EBUSY;
}

static int capture_two(const char *first_parent, const char *second_parent, int (*meanwhile)(void))
{
    const struct capture_member members[] = {
        member_open("disk/data", first_parent, (struct request){0}),
        member_open("disk/image", second_parent, (struct request){.method = &capture_raw_image})};
    memset(&pauses, 0, sizeof pauses);
    pauses.is_expected = true;
    pauses.meanwhile = meanwhile;
    return capture_members(members, ARRAY_LEN(members), (struct request){0});
}

// A directory and a raw image, each in a pod. Both are quiet until the pause begins.
static void capture_two_members(const char *filesystem, const char *make_directory)
{
    mount_new_disk(filesystem, "", "");
    run_shell(make_directory);
    run_shell("head -c 1M /dev/urandom >disk/image && echo first >disk/data/file && "
              "mkdir -p pods/1/volumes pods/2/volumes && mount --bind disk/data pods/1/volumes");
    auto_close int image = open("disk/image", O_RDONLY);
    auto_loop_device struct loop_device device = LOOP_DEVICE_NONE;
    assert_ok(loop_device_attach(image, LOOP_DEVICE_AUTO_DETACH, &device, &err), &err);
    auto_free char *publish =
        xprintf("touch pods/2/volumes/raw && mount --bind %s pods/2/volumes/raw", device.path);
    run_shell(publish);
    users_are_pods = true;

    assert_ok(capture_two("disk/a", "disk/b", write_to_both), &err);
    assert_int_equal(pauses.count, 1);
    assert_int_equal(pauses.cgroups, 2);
    run_shell("grep -qx last disk/a/copy/file && cmp expected disk/b/copy");

    assert_int_equal(capture_two("disk/c", "disk/d", find_it_frozen), -EAGAIN);
    assert_int_equal(pauses.count, 1);
    users_are_pods = false;
    run_shell("umount pods/1/volumes pods/2/volumes/raw");
}

static struct loop_device pods_device;

static int write_through_the_device(void)
{
    auto_free char *command =
        xprintf("echo last | dd of=%s conv=fsync status=none", pods_device.path);
    run_shell(command);
    return 0;
}

static void a_watched_file_behind_a_loop_device_is_taken_again(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir disk/data && cd disk/data && touch $(seq 1000) && "
              "head -c 1M /dev/urandom | tee ../image >of-the-pod && sleep 0.1");
    auto_close int file = open("disk/data/of-the-pod", O_RDONLY);
    assert_ok(loop_device_attach(file, LOOP_DEVICE_AUTO_DETACH, &pods_device, &err), &err);
    assert_ok(capture_two("disk/a", "disk/b", write_through_the_device), &err);
    loop_device_close(&pods_device);
    run_shell("head -c 4 disk/a/copy/of-the-pod | grep -qx last");
}

static void two_members_are_cut_under_one_pause(void **state)
{
    capture_two_members("ext4", "mkdir disk/data");
}

static void a_subvolume_and_a_reflink_are_cut_under_one_pause(void **state)
{
    capture_two_members("btrfs", "btrfs -q subvolume create disk/data");
}

static void one_member_that_cannot_be_paused_fails_both(void **state)
{
    put_file("quiet/file", "text");
    put_file("busy/file", "text");
    start_user("busy/file", HOLDS_OPEN);
    const struct capture_member members[] = {member_open("quiet", "a", (struct request){0}),
                                             member_open("busy", "b", (struct request){0})};
    int r = capture_members(members, ARRAY_LEN(members), (struct request){0});
    stop_user();
    assert_int_equal(r, -EAGAIN);
    assert_contains(err.msg, "cannot be paused");
    assert_int_equal(calls.copied_bytes, 0);
}

static void the_instant_is_that_of_the_last_pass(void **state)
{
    mount_new_disk("ext4", "", "");
    run_shell("mkdir disk/data && head -c 4M /dev/urandom >disk/data/image");
    assert_ok(capture("disk/data", "disk/a", (struct request){0}), &err);
    assert_true(calls.instant_ns >= calls.last_copy_ns);
    // This copy has all that was there as it began, and of later writes only some.
    assert_ok(
        capture("disk/data", "disk/b", (struct request){.consistency = CONSISTENCY_BEST_EFFORT}),
        &err);
    assert_in_range(calls.instant_ns, 1, calls.first_copy_ns);

    const struct request raw = {.method = &capture_raw_image};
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
    const struct request raw = {.method = &capture_raw_image};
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
    assert_ok(capture("disk/data", "disk/a", (struct request){.drop_selinux_labels = true}), &err);
    stop_user();
    assert_true(calls.instant_ns > 0);
    run_shell("diff -r disk/data disk/a/copy");
    const char *const copies[] = {"disk/a/copy", "disk/a/copy/file", "disk/a/copy/link"};
    for (size_t i = 0; i < ARRAY_LEN(copies); i++) {
        assert_int_equal(lgetxattr(copies[i], "security.selinux", NULL, 0), -1);
        assert_int_equal(lgetxattr(names[i], "security.selinux", NULL, 0), 4);
    }

    run_shell("btrfs -q subvolume create disk/data/nested");
    assert_int_equal(capture("disk/data", "disk/b", (struct request){0}), -EAGAIN);
    assert_contains(err.msg, "nested");
}

// Also checks that the figure is what a capture into `parent` then books.
static int64_t measure(const struct capture_method *method, const char *source,
                       const char *previous, bool reflinks, const char *parent)
{
    auto_close int source_fd = open(source, O_RDONLY);
    auto_close int previous_fd = previous ? open(previous, O_RDONLY) : -1;
    int64_t bytes = capture_measure(method, source_fd, previous_fd, 0, reflinks, NULL, &err);
    _Atomic int64_t booked = 0;
    struct request request = {.method = method,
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
    assert_int_equal(measure(&capture_directory, "disk/data", NULL, false, "disk/a"),
                     names + 733 * 4096 + 4096);
    assert_int_equal(measure(&capture_directory, "disk/data", "disk/a/copy", false, "disk/b"),
                     names);
    // Only the bytes tell this change.
    run_shell(
        "echo two >disk/data/a/b/small && touch -r disk/b/copy/a/b/small disk/data/a/b/small");
    assert_int_equal(measure(&capture_directory, "disk/data", "disk/b/copy", false, "disk/c"),
                     names + 4096);

    run_shell("mount -t tmpfs none disk/data/a/b");
    auto_close int fd = open("disk/data", O_RDONLY);
    assert_int_equal(capture_measure(&capture_directory, fd, -1, 0, false, NULL, &err), -EAGAIN);
    run_shell("umount disk/data/a/b");
}

static void reflinks_take_names_or_the_whole_image(void **state)
{
    mount_new_disk("xfs", "", "");
    fill_a_folder();
    assert_int_equal(measure(&capture_directory, "disk/data", NULL, true, "disk/a"),
                     2 * 4096 + 5 * 512);
    run_shell("fallocate -l 8M disk/image");
    auto_close int fd = open("disk/image", O_RDWR);
    assert_int_equal(capture_measure(&capture_filesystem_image, fd, -1, 0, true, NULL, &err), 0);
    assert_int_equal(pwrite(fd, "text", 4, MIB), 4);
    assert_int_equal(capture_measure(&capture_filesystem_image, fd, -1, 0, true, NULL, &err),
                     8 * MIB);
}

static void copy_space_that_was_only_read(void)
{
    // One block has reached the disk, and the other is only in the cache.
    run_shell("mkdir disk/data && cd disk/data && fallocate -l 32M image && "
              "echo flushed | dd of=image bs=1M seek=3 conv=notrunc,fsync status=none && "
              "cat image >/dev/null && "
              "echo cached | dd of=image bs=1M seek=9 conv=notrunc status=none");
    assert_int_equal(measure(&capture_filesystem_image, "disk/data/image", NULL, false, "disk/a"),
                     2 * 4096);
    run_shell("cmp disk/data/image disk/a/copy && test $(du -k disk/a/copy | cut -f1) -lt 32");
    assert_ok(capture("disk/data", "disk/b", (struct request){0}), &err);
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
        IN_WORKING_DIR(so_is_one_of_a_process_whose_main_thread_has_exited),
        IN_WORKING_DIR(a_busy_writer_is_refused),
        IN_WORKING_DIR(a_mapping_is_refused),
        WITH_MOUNTS(budget_and_cancel_stop_a_copy),
        WITH_MOUNTS(a_folder_that_cannot_be_copied_costs_no_write),
        WITH_MOUNTS(a_pause_that_cannot_fit_is_found_out_once),
        WITH_MOUNTS(an_image_whose_writer_cannot_be_paused_costs_no_write),
        WITH_MOUNTS(a_watched_file_behind_a_loop_device_is_taken_again),
        WITH_MOUNTS(two_members_are_cut_under_one_pause),
        WITH_MOUNTS(a_subvolume_and_a_reflink_are_cut_under_one_pause),
        IN_WORKING_DIR(one_member_that_cannot_be_paused_fails_both),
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
