// A directory on a filesystem that has no snapshots of its own.
//
// Each pass copies the files that differ from what the last pass noted, and then walks the source
// once more to find what has changed meanwhile. A ctime shows most changes, but a write through a
// shared mapping or an open descriptor may leave it as it is. So before each walk /proc is searched
// for the files that are open or mapped for writing, and those count as changed. If a walk finds
// nothing, the copy is exact. Otherwise what it finds tells how long one more pass would take, and
// that pass, the cut, runs while the pods are paused. In a large volume it looks only at what that
// walk and fanotify have named (tree/copy/change_watch.h). It fails if a process outside those pods
// has one of the files open for writing.
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "host/block/loop_device.h"
#include "host/pause/pod_cgroup.h"
#include "host/pause/writers.h"
#include "tree/copy/copy.h"
#include "tree/copy/copy_cost.h"
#include "tree/copy/file_copy.h"
#include "volume/capture/capture_pods.h"

enum {
    MOST_LIVE_PASSES = 5,
    // A file that has just changed could change again under the same timestamp, so it proves quiet
    // only a while later. The wait doubles, to outlast timestamps of whole seconds.
    FIRST_SETTLE_MS = 150,
    // A walk through fewer takes less time than ending a watch does.
    WATCH_FROM_ENTRIES = 1000,
};

// Beside a snapshot's data.
#define LEDGER_FILE "ledger"

struct two_pass {
    struct capturing *job;
    int target_fd;
    struct tree_copy *copy;
    int64_t most_bytes;    // that the copy could take, by the last rehearsal
    int64_t changed_bytes; // by the last estimate
    bool cut_was_partial;

    // Who is using the source, as of the last scan.
    struct arena arena;
    struct capture_pods pods;
    struct writers writers;
    struct tree_writers listed;
    bool scanned; // since list_anew
    struct err scan_failure;
    bool pod_is_opaque;     // one of the pods' processes could not be inspected
    _Atomic pid_t outsider; // has one of the volume's files open for writing, and is in no such pod
};

static int find_pods(struct two_pass *state, struct err *err)
{
    arena_free(&state->arena);
    return capture_find_pods(state->job, &state->arena, state->job->request->source_fd,
                             &state->pods, err);
}

static int scan_writers(struct two_pass *state, struct err *err)
{
    writers_free(&state->writers);
    state->scanned = true;
    state->pod_is_opaque = false;
    int r = writers_scan(&state->writers, state->job->request->source_fd, err);
    const struct writer *hidden;
    size_t count = writers_find(&state->writers, WRITER_OF_ANY, &hidden);
    for (size_t i = 0; i < count && *state->pods.cgroups; i++)
        state->pod_is_opaque |= pod_cgroups_hold(state->pods.cgroups, hidden[i].pid);
    return r;
}

// The scan of /proc lists the writers of the whole filesystem, and the walk asks here for each of
// the volume's files. The scan costs more than all the rest of a small copy, so it is put off until
// the first regular file.
static bool has_writer(void *context, ino_t inode)
{
    struct two_pass *state = context;
    if (!state->scanned && !state->scan_failure.code) {
        struct err err;
        if (find_pods(state, &err) < 0 || scan_writers(state, &err) < 0)
            state->scan_failure = err;
    }
    if (state->scan_failure.code)
        return true;
    const struct writer *writer;
    size_t count = writers_find(&state->writers, inode, &writer);
    for (size_t i = 0; i < count; i++)
        if (!pod_cgroups_hold(state->pods.cgroups, writer[i].pid))
            state->outsider = writer[i].pid;
    return count > 0 || state->pod_is_opaque;
}

static const struct tree_writers *list_anew(struct two_pass *state)
{
    state->scanned = false;
    state->listed = (struct tree_writers){clock_wall_ns(), has_writer, state};
    return &state->listed;
}

// Completes what a walk has found out about the source's users.
static int finish_scan(struct two_pass *state, const struct tree_changes *changes, struct err *err)
{
    if (state->scan_failure.code) {
        *err = state->scan_failure;
        return err_code(err);
    }
    return changes->quiet || state->scanned ? 0 : find_pods(state, err);
}

// The pass uses the list of writers that list_anew began last.
static int pass_and_find_changes(struct two_pass *state, struct tree_changes *ret, struct err *err)
{
    int64_t started_ms = clock_steady_ms();
    state->outsider = 0;
    if (tree_copy_pass(state->copy, &state->listed, NULL, err) < 0)
        return err_code(err);
    capture_note_instant(state->job);
    if (tree_copy_find_changes(state->copy, list_anew(state), ret, err) < 0)
        return err_code(err);
    state->job->lesson = (struct setback){.pass_ms = clock_steady_ms() - started_ms + 1,
                                          .pause_ms = ret->estimated_ms - ret->walk_ms,
                                          .effort = ret->effort};
    return finish_scan(state, ret, err);
}

static bool can_pause(const struct two_pass *state)
{
    return capture_pods_are_pausable(&state->pods) && !state->outsider;
}

static int directory_refuse(const struct capturing *job, struct err *err)
{
    const struct two_pass *state = job->state;
    if (state->pods.obstacle.code)
        return capture_refuse_pods(&state->pods, err);
    if (state->outsider)
        return err_set(err, -EAGAIN,
                       "process %d has a file of the volume open for writing, and cannot be paused "
                       "since it is in no pod that mounts the claim; stop it, " CAPTURE_OPT_OUT,
                       state->outsider);
    return err_set(err, -EAGAIN,
                   "the volume keeps changing, and the writer cannot be paused since it is in no "
                   "pod that mounts the claim; stop it, " CAPTURE_OPT_OUT);
}

// What a pass would leave to do. After a failed capture, the volume is watched for as long as a
// pass took then, and the disk's speed is known from that.
static int preview(struct two_pass *state, struct tree_changes *ret, struct err *err)
{
    const struct setback *earlier = &state->job->earlier;
    int64_t since_ns = clock_wall_ns();
    if (capture_wait(state->job, earlier->pass_ms, err) < 0)
        return err_code(err);
    list_anew(state);
    state->listed.listed_ns = since_ns;
    state->outsider = 0;
    if (tree_copy_preview(state->copy, &state->listed, ret, err) < 0)
        return err_code(err);
    ret->quiet = ret->entries == 0;
    ret->estimated_ms = ret->effort / CAPTURE_FASTEST_BYTES_PER_MS;
    if (earlier->effort)
        ret->estimated_ms = ret->walk_ms + (int64_t)((double)earlier->pause_ms *
                                                     (double)ret->effort / (double)earlier->effort);
    else if (ret->estimated_ms &&
             tree_can_reflink_from(state->job->request->source_fd, state->target_fd))
        ret->estimated_ms = 0;
    return finish_scan(state, ret, err);
}

static void fill_estimate(const struct two_pass *state, int attempt,
                          const struct tree_changes *changes)
{
    int64_t settle_ms = FIRST_SETTLE_MS << (attempt - 1);
    if (attempt == 1 && changes->settles_in_ms < settle_ms)
        settle_ms = changes->settles_in_ms;
    state->job->estimate = (struct capture_estimate){.quiet = changes->quiet,
                                                     .pausable = can_pause(state),
                                                     .pause_ms = changes->estimated_ms,
                                                     .is_last_try = attempt == MOST_LIVE_PASSES,
                                                     .retry_ms = settle_ms};
}

static int directory_rehearse(struct capturing *job, int attempt, struct err *err)
{
    struct two_pass *state = job->state;
    struct tree_changes changes;
    if (preview(state, &changes, err) < 0)
        return err_code(err);
    state->most_bytes = changes.most_bytes;
    fill_estimate(state, attempt, &changes);
    // This look has lasted as long as a whole pass.
    job->estimate.is_last_try |= job->earlier.pass_ms > 0;
    return 0;
}

// The first pass is the first estimate, since it is no different from the later ones.
static int directory_prepare(struct capturing *job, struct err *err)
{
    const struct two_pass *state = job->state;
    return capture_check_space(job, state->most_bytes, err);
}

static int directory_estimate(struct capturing *job, int attempt, struct err *err)
{
    struct two_pass *state = job->state;
    struct capture_estimate *estimate = &job->estimate;
    struct tree_changes changes;
    if (attempt > 1)
        list_anew(state);
    if (pass_and_find_changes(state, &changes, err) < 0)
        return err_code(err);
    fill_estimate(state, attempt, &changes);
    if (estimate->pausable)
        estimate->retry_ms = 0;

    // More passes would only write the same large files again.
    bool can_cut = estimate->pausable && capture_fits_pause(job, estimate->pause_ms);
    estimate->is_last_try |= !can_cut && attempt > 1 && changes.bytes >= CAPTURE_COSTLY_BYTES &&
                             changes.bytes >= state->changed_bytes - state->changed_bytes / 4;
    state->changed_bytes = changes.bytes;
    return 0;
}

static int directory_find_writers(struct capturing *job, struct err *err)
{
    struct two_pass *state = job->state;
    if (find_pods(state, err) < 0)
        return err_code(err);
    capture_will_pause_pods(job, &state->pods);
    return can_pause(state) || (job->estimate.quiet && !state->pods.obstacle.code);
}

static void note_writer(void *copy, ino_t inode)
{
    tree_copy_note_writer(copy, inode);
}

// False if there may be others. A loop device writes to its file with no process and no event.
static bool note_all_writers(const struct two_pass *state)
{
    for (size_t i = 0; i < state->writers.count; i++)
        note_writer(state->copy, state->writers.entries[i].inode);
    struct stat source;
    return !state->pod_is_opaque && fstat(state->job->request->source_fd, &source) == 0 &&
           loop_devices_visit_files(source.st_dev, note_writer, state->copy);
}

// Direct I/O may still be in flight. The pods have not been told that it is done, so a power cut
// too could keep any part of it, and its file is open for writing and hence copied again.
static int directory_cut(struct capturing *job, struct err *err)
{
    struct two_pass *state = job->state;
    struct tree_pass pass;
    const struct tree_writers *writers = list_anew(state);
    if (scan_writers(state, err) < 0)
        return err_code(err);
    if ((note_all_writers(state) ? tree_copy_catch_up : tree_copy_pass)(state->copy, writers, &pass,
                                                                        err) < 0)
        return err_code(err);
    state->cut_was_partial = pass.was_partial;
    return state->outsider || pass.disturbed ? directory_refuse(job, err) : 0;
}

static int check_space(struct capturing *job, struct err *err)
{
    const struct two_pass *state = job->state;
    struct tree_changes changes;
    if (tree_copy_preview(state->copy, NULL, &changes, err) < 0)
        return err_code(err);
    return capture_check_space(job, changes.most_bytes, err);
}

static int directory_copy(struct capturing *job, struct err *err)
{
    const struct two_pass *state = job->state;
    if (check_space(job, err) < 0)
        return err_code(err);
    capture_note_instant(job);
    return tree_copy_pass(state->copy, NULL, NULL, err);
}

static int directory_follow(struct capturing *job, bool is_first, struct err *err)
{
    struct two_pass *state = job->state;
    if ((is_first && check_space(job, err) < 0) ||
        tree_copy_pass(state->copy, list_anew(state), NULL, err) < 0)
        return err_code(err);
    return tree_copy_flush(state->copy, err);
}

static int directory_open(struct capturing *job, struct err *err)
{
    const struct capture_member *request = job->request;
    struct two_pass *state = job->state;
    state->job = job;
    state->target_fd = dir_open(request->target_parent_fd, request->target_name, err);
    if (state->target_fd < 0)
        return state->target_fd;
    state->copy = tree_copy_new(&(struct tree_copy_options){
        .source_fd = request->source_fd,
        .target_fd = state->target_fd,
        .previous_fd = request->previous_fd,
        .scratch_fd = request->target_parent_fd,
        .watch_from_entries = WATCH_FROM_ENTRIES,
        .drop_selinux_labels = request->drop_selinux_labels,
        .control = &job->control,
    });
    if (request->ledger_key && request->previous_fd >= 0)
        tree_copy_trust_ledger(
            state->copy,
            &(struct ledger_file){request->previous_fd, "../" LEDGER_FILE, request->ledger_key});
    return 0;
}

static int directory_finish(struct capturing *job, struct err *err)
{
    const struct capture_member *request = job->request;
    const struct two_pass *state = job->state;
    if (state->cut_was_partial)
        log_info("brought the copy up to date by the changes that fanotify named");
    if (request->ledger_key)
        tree_copy_save_ledger(state->copy, &(struct ledger_file){request->target_parent_fd,
                                                                 LEDGER_FILE, request->ledger_key});
    return tree_copy_flush(state->copy, err);
}

static void directory_close(struct capturing *job)
{
    struct two_pass *state = job->state;
    writers_free(&state->writers);
    arena_free(&state->arena);
    tree_copy_free(state->copy);
    fd_close(&state->target_fd);
}

static int64_t directory_measure(int source_fd, int previous_fd, uint64_t ledger_key, bool reflinks,
                                 const atomic_bool *cancel, struct err *err)
{
    int64_t bytes = 0;
    const struct ledger_file ledger = {previous_fd, "../" LEDGER_FILE, ledger_key};
    int r = tree_copy_cost(source_fd, previous_fd, &ledger, reflinks, cancel, &bytes, err);
    return r < 0 ? r : bytes;
}

const struct capture_method capture_directory = {
    .state_size = sizeof(struct two_pass),
    .measure = directory_measure,
    .open = directory_open,
    .copy = directory_copy,
    .follow = directory_follow,
    .rehearse = directory_rehearse,
    .prepare = directory_prepare,
    .estimate = directory_estimate,
    .find_writers = directory_find_writers,
    .cut = directory_cut,
    .refuse = directory_refuse,
    .finish = directory_finish,
    .close = directory_close,
};
