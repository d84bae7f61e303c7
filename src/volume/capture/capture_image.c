// An image file. Every write to it goes through its loop device, so a copy is exact if the device
// counted no write meanwhile. Otherwise its filesystem is frozen or, for raw block, its pods are
// paused. With reflinks each pass clones the whole file anew. Without, the file is copied once, and
// each later pass compares the two and rewrites the blocks that differ.
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "host/block/loop_device.h"
#include "host/mount/mount_table.h"
#include "host/proc_fd.h"
#include "tree/copy/file_copy.h"
#include "tree/file_data.h"
#include "volume/capture/capture_catch_up.h"
#include "volume/capture/capture_pods.h"

enum { MOST_UNPAUSED_ATTEMPTS = 3, RETRY_MS = 200, WATCH_MS = 50 };

struct image_copy {
    struct capturing *job;
    int source_fd, target_fd;
    bool reflinks;
    bool needs_first_pass; // it was attached during the rehearsal, and reflinks are not to be had
    bool is_final;         // it was copied while detached, and the mounts are still held
    int64_t last_copy_ms;  // before the first pass, a guess

    // The source's users, as find_users saw them last. An open device cannot be detached and an
    // open directory keeps its mount busy, so each stage closes the two again.
    struct arena arena;
    struct loop_device device;
    int filesystem_fd;
    const char *device_path;
    const char *mount_path;   // to freeze
    struct capture_pods pods; // to pause, if the image is raw
};

static int64_t measure_reflink(int image_fd, struct err *err)
{
    struct stat image;
    struct statfs filesystem;
    if (fstat(image_fd, &image) < 0 || fstatfs(image_fd, &filesystem) < 0)
        return err_sys(err, "look at the image");
    // Only btrfs shares blocks that were never written.
    int shares =
        (uint32_t)filesystem.f_type == BTRFS_SUPER_MAGIC
            ? 1
            : file_data_seek(&(struct file_data){.fd = image_fd, .size = image.st_size}, 0, err);
    return shares > 0 ? image.st_size : shares;
}

static int64_t image_measure(int source_fd, int previous_fd, uint64_t ledger_key, bool reflinks,
                             const atomic_bool *cancel, struct err *err)
{
    (void)previous_fd, (void)ledger_key;
    // A descriptor of its own, since measuring changes its read-ahead.
    auto_close int fd = proc_fd_reopen(source_fd, O_RDONLY);
    if (fd < 0)
        return err_sys(err, "open the image");
    if (reflinks)
        return measure_reflink(fd, err);
    struct copy_control control = {.cancel = cancel, .budget_bytes = INT64_MAX};
    return tree_copy_file_cost(fd, &control, err) < 0 ? err_code(err) : control.spent_bytes;
}

static int copy_whole(struct image_copy *copy, struct err *err)
{
    capture_note_instant(copy->job);
    return tree_copy_file(copy->source_fd, copy->target_fd, &copy->job->control, err);
}

// FICLONE needs an empty target. Without reflinks the target keeps what the last pass copied.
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

// A rehearsal's stand-in for a pass. It waits as long as a pass took in the capture that failed
// before, or until the device counts a write.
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

static int image_refuse(const struct capturing *job, struct err *err)
{
    const struct image_copy *copy = job->state;
    if (copy->pods.obstacle.code)
        return capture_refuse_pods(&copy->pods, err);
    return err_set(
        err, -EAGAIN,
        "something keeps writing to %s that Orlop cannot pause: a process outside the "
        "claim's pods, or a filesystem that Orlop did not mount; stop it, " CAPTURE_OPT_OUT,
        str_or(copy->device_path, "the image"));
}

// A mount that another one covers no longer leads to the volume.
static int open_filesystem(struct image_copy *copy, struct err *err)
{
    struct arena *arena = &copy->arena;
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
            copy->filesystem_fd = fd_take(&fd);
            break;
        }
    }
    return 0;
}

static void close_users(struct image_copy *copy)
{
    fd_close(&copy->filesystem_fd);
    loop_device_close(&copy->device);
}

// Holds the mounts. Returns 1 if the image has a loop device, else 0.
static int find_users(struct image_copy *copy, struct err *err)
{
    close_users(copy);
    arena_free(&copy->arena);
    copy->device_path = copy->mount_path = NULL;
    copy->pods = (struct capture_pods){0};
    if (capture_hold_mounts(copy->job, err) < 0)
        return err_code(err);
    int r = loop_device_find(copy->source_fd, false, &copy->device, err);
    if (r <= 0)
        return r;
    copy->device_path = arena_strdup(&copy->arena, copy->device.path);
    r = copy->job->request->method == &capture_raw_image
            ? capture_find_pods(copy->job, &copy->arena, copy->device.fd, &copy->pods, err)
            : open_filesystem(copy, err);
    return r < 0 ? r : 1;
}

static bool can_pause(const struct image_copy *copy)
{
    return copy->mount_path || capture_pods_are_pausable(&copy->pods);
}

// Writes that are still in the filesystem's cache would disturb the pass that follows.
static int flush_filesystem(const struct image_copy *copy, struct err *err)
{
    if (copy->filesystem_fd >= 0 && syncfs(copy->filesystem_fd) < 0)
        return err_sys(err, "flush the volume's filesystem");
    return 0;
}

// Ends an attempt. `quiet` is 1, 0 or the attempt's failure.
static int fill_estimate(struct image_copy *copy, int attempt, int quiet)
{
    close_users(copy);
    copy->job->estimate =
        (struct capture_estimate){.quiet = quiet > 0,
                                  .pausable = can_pause(copy),
                                  .pause_ms = copy->last_copy_ms,
                                  .is_last_try = attempt == MOST_UNPAUSED_ATTEMPTS,
                                  .retry_ms = RETRY_MS};
    return quiet < 0 ? quiet : 0;
}

static int guess_copy_time(struct image_copy *copy, struct err *err)
{
    const struct capturing *job = copy->job;
    int64_t bytes = image_measure(copy->source_fd, -1, 0, false, job->control.cancel, err);
    if (bytes < 0)
        return (int)bytes;
    copy->last_copy_ms =
        job->earlier.pass_ms ? job->earlier.pause_ms : bytes / CAPTURE_FASTEST_BYTES_PER_MS;
    return 0;
}

// Returns 1 if the image needs no pause, else 0.
static int look_for_writes(struct image_copy *copy, struct err *err)
{
    int attached = find_users(copy, err);
    if (attached <= 0)
        return attached < 0 ? attached : 1;
    if (!copy->needs_first_pass && guess_copy_time(copy, err) < 0)
        return err_code(err);
    copy->needs_first_pass = true;
    if (can_pause(copy) && capture_fits_pause(copy->job, copy->last_copy_ms))
        return 0;
    return flush_filesystem(copy, err) < 0 ? err_code(err) : pass_and_verify(copy, watch, err);
}

// An attempt with reflinks writes no data, and so needs no rehearsal.
static int image_rehearse(struct capturing *job, int attempt, struct err *err)
{
    struct image_copy *copy = job->state;
    return fill_estimate(copy, attempt, copy->reflinks ? 1 : look_for_writes(copy, err));
}

// Later passes correct whatever this one gets wrong, so it need not hold the mounts.
static int image_prepare(struct capturing *job, struct err *err)
{
    struct image_copy *copy = job->state;
    return copy->needs_first_pass ? copy_whole(copy, err) : 0;
}

// Nothing can attach the image while the mounts are held.
static int copy_detached(struct image_copy *copy, int attempt, struct err *err)
{
    bool target_is_empty = attempt == 1 && !copy->needs_first_pass;
    if (prepare_target(copy, err) < 0 ||
        (target_is_empty ? copy_whole : bring_up_to_date)(copy, err) < 0)
        return err_code(err);
    copy->is_final = true;
    copy->last_copy_ms = 0;
    return 1;
}

// Returns 1 if the copy is exact, else 0.
static int copy_unpaused(struct image_copy *copy, int attempt, struct err *err)
{
    int attached = find_users(copy, err);
    if (attached <= 0)
        return attached < 0 ? attached : copy_detached(copy, attempt, err);
    if (flush_filesystem(copy, err) < 0 || prepare_target(copy, err) < 0)
        return err_code(err);
    return pass_and_verify(copy, bring_up_to_date, err);
}

static int image_estimate(struct capturing *job, int attempt, struct err *err)
{
    struct image_copy *copy = job->state;
    return fill_estimate(copy, attempt, copy->is_final ? 1 : copy_unpaused(copy, attempt, err));
}

static int image_find_writers(struct capturing *job, struct err *err)
{
    struct image_copy *copy = job->state;
    if (copy->is_final)
        return 1;
    int attached = find_users(copy, err);
    if (attached <= 0)
        return attached;
    if (!can_pause(copy) && (!job->estimate.quiet || copy->pods.obstacle.code))
        return 0;
    if (copy->mount_path)
        capture_will_pause(job, (struct pause_target){copy->mount_path, true, copy->device.number});
    capture_will_pause_pods(job, &copy->pods);
    return prepare_target(copy, err) < 0 ? err_code(err) : 1;
}

// Without a frozen filesystem the device's count of writes is checked here too: pausing pods does
// not stop a filesystem that one of them has mounted from the device.
static int image_cut(struct capturing *job, struct err *err)
{
    struct image_copy *copy = job->state;
    if (copy->is_final)
        return 0;
    int r;
    if (copy->mount_path)
        r = bring_up_to_date(copy, err);
    else if ((r = pass_and_verify(copy, bring_up_to_date, err)) == 0)
        r = image_refuse(job, err);
    close_users(copy);
    return r < 0 ? r : 0;
}

static int image_copy(struct capturing *job, struct err *err)
{
    return copy_whole(job->state, err);
}

static int image_open(struct capturing *job, struct err *err)
{
    const struct capture_member *request = job->request;
    struct image_copy *copy = job->state;
    *copy = (struct image_copy){
        .job = job, .target_fd = -1, .device = LOOP_DEVICE_NONE, .filesystem_fd = -1};
    // A descriptor of its own, since copying changes its read-ahead.
    copy->source_fd = proc_fd_reopen(request->source_fd, O_RDONLY);
    if (copy->source_fd < 0)
        return err_sys(err, "open the image");
    copy->target_fd = openat(request->target_parent_fd, request->target_name,
                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy->target_fd < 0)
        return err_sys(err, "create the image's copy");
    copy->reflinks = tree_can_reflink_from(request->source_fd, request->target_parent_fd);
    // What a reflink may take later is for the caller to book.
    return copy->reflinks ? 0 : capture_check_space(job, lseek(copy->source_fd, 0, SEEK_END), err);
}

static int image_finish(struct capturing *job, struct err *err)
{
    const struct image_copy *copy = job->state;
    return fsync(copy->target_fd) < 0 ? err_sys(err, "flush the image's copy") : 0;
}

// The last pass reads the whole image whatever came before, so one pass before it is enough.
static int image_follow(struct capturing *job, bool is_first, struct err *err)
{
    struct image_copy *copy = job->state;
    if (!is_first || copy->reflinks)
        return 0;
    return copy_whole(copy, err) < 0 ? err_code(err) : image_finish(job, err);
}

static void image_close(struct capturing *job)
{
    struct image_copy *copy = job->state;
    close_users(copy);
    arena_free(&copy->arena);
    fd_close(&copy->source_fd);
    fd_close(&copy->target_fd);
}

// The two differ only in whom find_users looks for.
#define IMAGE_STAGES                                                                               \
    .state_size = sizeof(struct image_copy), .measure = image_measure, .open = image_open,         \
    .copy = image_copy, .follow = image_follow, .rehearse = image_rehearse,                        \
    .prepare = image_prepare, .estimate = image_estimate, .find_writers = image_find_writers,      \
    .cut = image_cut, .refuse = image_refuse, .finish = image_finish, .close = image_close

const struct capture_method capture_filesystem_image = {IMAGE_STAGES};
const struct capture_method capture_raw_image = {IMAGE_STAGES};
