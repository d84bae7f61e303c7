// An image. Every write to it goes through its loop device, so a copy is exact if the device
// counted none meanwhile. Otherwise its filesystem is frozen or, for raw block, its pods are
// paused.
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/block/loop_device.h"
#include "host/mount/mount_table.h"
#include "host/pause/pause.h"
#include "host/proc_fd.h"
#include "tree/copy/file_copy.h"
#include "volume/capture/capture_catch_up.h"
#include "volume/capture/capture_measure.h"
#include "volume/capture/capture_method.h"

enum { MOST_UNPAUSED_ATTEMPTS = 3, RETRY_MS = 200, WATCH_MS = 50 };

struct image_copy {
    struct capturing *job;
    int source_fd, target_fd;
    bool reflinks;
    struct loop_device device;
    // How to stop the writers: through one of these, if either is set.
    const char *mount_path;
    struct capture_pods pods;
    int64_t last_copy_ms;
};

static int copy_whole(struct image_copy *copy, struct err *err)
{
    capture_note_instant(copy->job);
    return tree_copy_file(copy->source_fd, copy->target_fd, &copy->job->control, err);
}

// A reflink needs an empty file. Without reflinks the bulk is there already.
static int prepare_target(struct image_copy *copy, struct err *err)
{
    if (copy->reflinks && ftruncate(copy->target_fd, 0) < 0)
        return err_sys(err, "empty the copy");
    return 0;
}

static int bring_up_to_date(struct image_copy *copy, struct err *err)
{
    int64_t started_ms = clock_steady_ms();
    capture_note_instant(copy->job);
    int r = copy->reflinks
                ? copy_whole(copy, err)
                : capture_catch_up(copy->source_fd, copy->target_fd, &copy->job->control, err);
    copy->last_copy_ms = clock_steady_ms() - started_ms;
    copy->job->lesson =
        (struct setback){.pass_ms = copy->last_copy_ms + 1, .pause_ms = copy->last_copy_ms};
    return r;
}

// Stands in for a pass: it lasts as long as that did in the attempt before, or until a write.
static int watch(struct image_copy *copy, struct err *err)
{
    uint64_t before = 0, now = 0;
    int64_t left_ms = copy->job->earlier.pass_ms;
    int r = loop_device_write_count(&copy->device, &before, err);
    do {
        if (capture_wait(copy->job, WATCH_MS, err) < 0)
            return err_code(err);
        left_ms -= WATCH_MS;
    } while (r == 0 && left_ms > 0 && loop_device_write_count(&copy->device, &now, err) == 0 &&
             now == before);
    return 0;
}

// Returns 1 if the device took no write during the pass, else 0.
static int pass_and_verify(struct image_copy *copy, int (*pass)(struct image_copy *, struct err *),
                           struct err *err)
{
    uint64_t before = 0, after = 0;
    int flushed = loop_device_flush(&copy->device, err);
    if (flushed < 0 && flushed != -EBUSY)
        return flushed;
    int r = loop_device_write_count(&copy->device, &before, err);
    if ((r < 0 && r != -EBUSY) || pass(copy, err) < 0)
        return err_code(err);
    if (r == 0)
        r = loop_device_write_count(&copy->device, &after, err);
    return r == -EBUSY ? 0 : r < 0 ? r : before == after;
}

static int refuse_unpausable(const struct image_copy *copy, struct err *err)
{
    if (copy->pods.obstacle.code)
        return err_set(err, -EAGAIN, "the volume is being written to, and %s, " CAPTURE_OPT_OUT,
                       copy->pods.obstacle.msg);
    return err_set(
        err, -EAGAIN,
        "something keeps writing to %s that Orlop cannot pause: a process outside the "
        "claim's pods, or a filesystem that Orlop did not mount; stop it, " CAPTURE_OPT_OUT,
        copy->device.path);
}

// The count is checked here too: pausing pods does not stop a filesystem that one of them mounted.
static int copy_paused(void *context, struct err *err)
{
    struct image_copy *copy = context;
    if (copy->mount_path)
        return bring_up_to_date(copy, err);
    int r = pass_and_verify(copy, bring_up_to_date, err);
    return r < 0 ? r : r ? 0 : refuse_unpausable(copy, err);
}

// A mount that another one covers no longer leads to the volume.
static int open_filesystem(struct image_copy *copy, struct arena *arena, int *ret_fd,
                           struct err *err)
{
    struct mount_table table;
    if (mount_table_read(arena, &table, err) < 0)
        return err_code(err);
    for (const struct mount_entry **mount =
             mount_table_on_device(&table, copy->device.number, arena);
         *mount; mount++) {
        struct err ignored;
        struct stat status;
        auto_close int fd = dir_open(AT_FDCWD, (*mount)->path, &ignored);
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == copy->device.number) {
            copy->mount_path = (*mount)->path;
            *ret_fd = fd_take(&fd);
            break;
        }
    }
    return 0;
}

static int finish_paused(struct image_copy *copy, struct err *err)
{
    const struct capture *request = copy->job->request;
    struct pause *pause = NULL;
    if (prepare_target(copy, err) < 0)
        return err_code(err);
    int r = copy->mount_path
                ? pause_filesystem(request->runtime_dir, copy->mount_path, copy->device.number,
                                   request->max_pause_ms, &pause, err)
                : pause_pods(request->runtime_dir, copy->pods.cgroups, request->max_pause_ms,
                             &pause, err);
    return capture_while_paused(copy->job, r, pause, copy_paused, copy, err);
}

// Returns 1 if the image's writers can be stopped, else 0.
static int find_writers(struct image_copy *copy, struct arena *arena, int *ret_filesystem_fd,
                        struct err *err)
{
    copy->mount_path = NULL;
    int r = copy->job->request->block ? capture_find_pods(arena, copy->device.fd, &copy->pods, err)
                                      : open_filesystem(copy, arena, ret_filesystem_fd, err);
    return r < 0 ? r
                 : copy->mount_path ||
                       (copy->pods.cgroups && *copy->pods.cgroups && !copy->pods.obstacle.code);
}

static int flush_filesystem(int filesystem_fd, struct err *err)
{
    if (filesystem_fd >= 0 && syncfs(filesystem_fd) < 0)
        return err_sys(err, "flush the volume's filesystem");
    return 0;
}

static int wait_or_refuse(const struct image_copy *copy, int attempts, bool pausable,
                          int64_t pause_ms, struct err *err)
{
    if (attempts < MOST_UNPAUSED_ATTEMPTS)
        return capture_wait(copy->job, RETRY_MS, err);
    return pausable ? capture_refuse_pause(copy->job, pause_ms, err) : refuse_unpausable(copy, err);
}

// Fails if copy_attached would, before the bulk has been written.
static int rehearse(struct image_copy *copy, struct err *err)
{
    const struct capturing *job = copy->job;
    auto_arena struct arena arena = {0};
    auto_close int filesystem_fd = -1;
    int pausable = find_writers(copy, &arena, &filesystem_fd, err);
    if (pausable < 0)
        return pausable;
    int64_t bytes =
        capture_measure(VOLUME_IMAGE, copy->source_fd, -1, false, job->request->cancel, err);
    if (bytes < 0)
        return (int)bytes;
    int64_t pause_ms =
        job->earlier.pass_ms ? job->earlier.pause_ms : bytes / CAPTURE_FASTEST_BYTES_PER_MS;
    if (pausable && capture_fits_pause(job, pause_ms))
        return 0;
    int r = 0;
    for (int attempts = 1; r == 0; attempts++) {
        r = flush_filesystem(filesystem_fd, err) < 0 ? err_code(err)
                                                     : pass_and_verify(copy, watch, err);
        if (r == 0)
            r = wait_or_refuse(copy, attempts, pausable, pause_ms, err);
    }
    return r < 0 ? r : 0;
}

// An attempt without a pause either succeeds, or shows how long one under a pause would take.
static int copy_attached(struct image_copy *copy, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_close int filesystem_fd = -1;
    int pausable = find_writers(copy, &arena, &filesystem_fd, err);
    if (pausable < 0)
        return pausable;
    for (int attempts = 1;; attempts++) {
        if (flush_filesystem(filesystem_fd, err) < 0 || prepare_target(copy, err) < 0)
            return err_code(err);
        int r = pass_and_verify(copy, bring_up_to_date, err);
        if (r != 0)
            return r < 0 ? r : 0;
        if (pausable && capture_fits_pause(copy->job, copy->last_copy_ms))
            return finish_paused(copy, err);
        if (wait_or_refuse(copy, attempts, pausable, copy->last_copy_ms, err) < 0)
            return err_code(err);
    }
}

static int hold_and_find_device(struct image_copy *copy, struct err *err)
{
    capture_hold_mounts(copy->job);
    return loop_device_find(copy->source_fd, false, &copy->device, err);
}

static int copy_live(struct image_copy *copy, struct err *err)
{
    int attached = hold_and_find_device(copy, err);
    if (attached <= 0)
        return attached < 0 ? attached : copy_whole(copy, err);
    if (copy->reflinks)
        return copy_attached(copy, err);
    if (rehearse(copy, err) < 0)
        return err_code(err);

    // The bulk is only a head start, so pods may come and go meanwhile.
    loop_device_close(&copy->device);
    capture_release_mounts(copy->job);
    if (copy_whole(copy, err) < 0)
        return err_code(err);
    attached = hold_and_find_device(copy, err);
    if (attached <= 0)
        return attached < 0 ? attached : bring_up_to_date(copy, err);
    return copy_attached(copy, err);
}

int capture_image(struct capturing *job, struct err *err)
{
    const struct capture *request = job->request;
    // A descriptor of its own, since copying changes its read-ahead.
    auto_close int source_fd = proc_fd_reopen(request->source_fd, O_RDONLY);
    if (source_fd < 0)
        return err_sys(err, "open the image");
    auto_close int target_fd = openat(request->target_parent_fd, request->target_name,
                                      O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target_fd < 0)
        return err_sys(err, "create the image's copy");
    struct image_copy copy = {.job = job,
                              .source_fd = source_fd,
                              .target_fd = target_fd,
                              .reflinks = tree_can_reflink(request->target_parent_fd),
                              .device = LOOP_DEVICE_NONE};
    // What a reflink may take later is for the caller to book.
    int r = copy.reflinks ? 0 : capture_check_space(job, lseek(source_fd, 0, SEEK_END), err);
    if (r == 0)
        r = capture_is_strict(job) ? copy_live(&copy, err) : copy_whole(&copy, err);
    loop_device_close(&copy.device);
    capture_release_mounts(job);
    if (r == 0 && fsync(target_fd) < 0)
        return err_sys(err, "flush the image's copy");
    return r;
}
