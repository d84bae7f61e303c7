// A folder that has no snapshots of its own: copy it while its pods run, then pause them and copy
// again what changed.
#include "base/clock.h"
#include "base/file.h"
#include "host/pause/pause.h"
#include "host/pause/pod_cgroup.h"
#include "host/pause/writers.h"
#include "tree/copy/copy.h"
#include "tree/copy/file_copy.h"
#include "volume/capture/capture_method.h"

enum {
    MOST_LIVE_PASSES = 5,
    // A file that has just changed could change again under the same timestamp, so it proves quiet
    // only a while later. The wait doubles, to outlast timestamps of whole seconds.
    FIRST_SETTLE_MS = 150,
};

struct two_pass {
    struct capturing *job;
    struct tree_copy *copy;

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
    return capture_find_pods(&state->arena, state->job->request->source_fd, &state->pods, err);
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

// The scan covers the whole filesystem. Only here does it come out which files are the volume's.
// It costs more than all the rest of a small copy, so it waits for the first regular file.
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

// Completes what a survey has found out about the source's users.
static int finish_scan(struct two_pass *state, const struct tree_changes *changes, struct err *err)
{
    if (state->scan_failure.code) {
        *err = state->scan_failure;
        return err_code(err);
    }
    return changes->quiet || state->scanned ? 0 : find_pods(state, err);
}

// The pass goes by the writers that were listed last.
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
    return *state->pods.cgroups && !state->pods.obstacle.code && !state->outsider;
}

static int refuse_unpausable(const struct two_pass *state, struct err *err)
{
    if (state->pods.obstacle.code)
        return err_set(err, -EAGAIN, "the volume is being written to, and %s, " CAPTURE_OPT_OUT,
                       state->pods.obstacle.msg);
    if (state->outsider)
        return err_set(err, -EAGAIN,
                       "process %d has a file of the volume open for writing, and cannot be paused "
                       "since it is in no pod that mounts the claim; stop it, " CAPTURE_OPT_OUT,
                       state->outsider);
    return err_set(err, -EAGAIN,
                   "the volume keeps changing, and the writer cannot be paused since it is in no "
                   "pod that mounts the claim; stop it, " CAPTURE_OPT_OUT);
}

// Direct I/O may still be in flight. The pods have not been told that it is done, so a power cut
// too could keep any part of it, and its file is open for writing and hence copied again.
static int last_pass(void *context, struct err *err)
{
    struct two_pass *state = context;
    struct tree_pass pass;
    const struct tree_writers *writers = list_anew(state);
    if (scan_writers(state, err) < 0 || tree_copy_pass(state->copy, writers, &pass, err) < 0)
        return err_code(err);
    return state->outsider || pass.disturbed ? refuse_unpausable(state, err) : 0;
}

// Returns 1 when done, and 0 if the pods have gone meanwhile.
static int finish_paused(struct two_pass *state, struct err *err)
{
    struct capturing *job = state->job;
    capture_hold_mounts(job);
    int r = find_pods(state, err);
    if (r == 0 && can_pause(state)) {
        struct pause *pause = NULL;
        r = pause_pods(job->request->runtime_dir, state->pods.cgroups, job->request->max_pause_ms,
                       &pause, err);
        r = capture_while_paused(job, r, pause, last_pass, state, err) < 0 ? err_code(err) : 1;
    }
    capture_release_mounts(job);
    return r;
}

static int refuse(const struct two_pass *state, int64_t estimated_ms, struct err *err)
{
    return can_pause(state) && !capture_fits_pause(state->job, estimated_ms)
               ? capture_refuse_pause(state->job, estimated_ms, err)
               : refuse_unpausable(state, err);
}

static int wait_to_settle(const struct two_pass *state, int round,
                          const struct tree_changes *changes, struct err *err)
{
    int64_t wait_ms = FIRST_SETTLE_MS << (round - 1);
    if (round == 1 && changes->settles_in_ms < wait_ms)
        wait_ms = changes->settles_in_ms;
    return capture_wait(state->job, wait_ms, err);
}

// After a setback the volume is watched for as long as a pass took, and the speed is known.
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
    else if (ret->estimated_ms && tree_can_reflink(state->job->request->target_parent_fd))
        ret->estimated_ms = 0;
    return finish_scan(state, ret, err);
}

// Fails if the passes would, and writes nothing. A writer gets as long to finish as they give it.
static int rehearse(struct two_pass *state, struct err *err)
{
    for (int looks = 1;; looks++) {
        struct tree_changes changes;
        if (preview(state, &changes, err) < 0)
            return err_code(err);
        if (changes.quiet ||
            (can_pause(state) && capture_fits_pause(state->job, changes.estimated_ms)))
            return capture_check_space(state->job, changes.most_bytes, err);
        if (looks == MOST_LIVE_PASSES || state->job->earlier.pass_ms)
            return refuse(state, changes.estimated_ms, err);
        if (wait_to_settle(state, looks, &changes, err) < 0)
            return err_code(err);
    }
}

static int copy_in_use(struct two_pass *state, struct err *err)
{
    if (rehearse(state, err) < 0)
        return err_code(err);
    int64_t last_bytes = INT64_MAX;
    for (int passes = 1;; passes++) {
        struct tree_changes changes;
        if (pass_and_find_changes(state, &changes, err) < 0)
            return err_code(err);
        if (changes.quiet)
            return 0;

        bool pausable = can_pause(state);
        bool fits = capture_fits_pause(state->job, changes.estimated_ms);
        int r = pausable && fits ? finish_paused(state, err) : 0;
        if (r != 0)
            return r < 0 ? r : 0;
        // More passes would only write the same large files again.
        bool stuck = !(pausable && fits) && changes.bytes >= CAPTURE_COSTLY_BYTES &&
                     changes.bytes >= last_bytes - last_bytes / 4;
        if (stuck || passes == MOST_LIVE_PASSES)
            return refuse(state, changes.estimated_ms, err);
        if (!pausable && wait_to_settle(state, passes, &changes, err) < 0)
            return err_code(err);
        last_bytes = changes.bytes;
        list_anew(state);
    }
}

static int copy_once(struct two_pass *state, struct err *err)
{
    struct tree_changes changes;
    if (tree_copy_preview(state->copy, NULL, &changes, err) < 0 ||
        capture_check_space(state->job, changes.most_bytes, err) < 0)
        return err_code(err);
    capture_note_instant(state->job);
    return tree_copy_pass(state->copy, NULL, NULL, err);
}

int capture_directory(struct capturing *job, struct err *err)
{
    const struct capture *request = job->request;
    auto_close int target_fd = dir_open(request->target_parent_fd, request->target_name, err);
    if (target_fd < 0)
        return target_fd;
    auto_tree_copy struct tree_copy *copy = tree_copy_new(&(struct tree_copy_options){
        .source_fd = request->source_fd,
        .target_fd = target_fd,
        .previous_fd = request->previous_fd,
        .drop_selinux_labels = request->drop_selinux_labels,
        .control = &job->control,
    });
    struct two_pass state = {.job = job, .copy = copy};
    int r = capture_is_strict(job) ? copy_in_use(&state, err) : copy_once(&state, err);
    writers_free(&state.writers);
    arena_free(&state.arena);
    return r < 0 ? r : tree_copy_flush(copy, err);
}
