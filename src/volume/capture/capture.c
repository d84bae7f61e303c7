// The coordinator of a capture: the one place that retries and pauses.
//
// A copy of a volume in use takes too long to pause its pods throughout, so it is made in two
// passes. The first copies everything while the pods run. The second, the cut, copies only what has
// changed since, while they are paused. The members of a capture go through these stages together:
//
//   rehearse  Look at the sources and write nothing. Give up here if the cut is bound to fail, so
//             that a snapshot which is retried every minute does not wear out the flash.
//   prepare   Do the work that is needed only once.
//   estimate  Bring each copy up to date while the pods run, and see how long that takes. This is
//             repeated a few times, until the cuts of all members together fit into the pause.
//   cut       Hold the mounts, so that no new writer appears. Pause all pods, freeze all
//             filesystems, cut every member, and resume. A capture pauses once at most.
//   finish    Flush the copies. The pods do not wait for that.
//
// A single source that stayed quiet during an estimate is exact already, and is not paused. Several
// are always cut under a pause, since each may have been quiet at a different time.
#include <inttypes.h>
#include <unistd.h>

#include "base/buf.h"
#include "codec/quantity.h"
#include "tree/copy/file_copy.h"
#include "volume/capture/capture_method.h"

enum { WAIT_STEP_MS = 100 };

struct coordinator {
    const struct capture *request;
    struct capturing *jobs;
    size_t count; // of the jobs that have been opened
    bool holds_mounts;
    struct buf targets; // of struct pause_target
    int64_t paused_ms;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MEMBER_FOREACH(job, coordinator)                                                           \
    for (struct capturing *job = (coordinator)->jobs;                                              \
         job < (coordinator)->jobs + (coordinator)->count; job++)
// NOLINTEND(bugprone-macro-parentheses)

const char *capture_runtime_dir(const struct capturing *job)
{
    return job->coordinator->request->runtime_dir;
}

void capture_note_instant(const struct capturing *job)
{
    if (job->request->note_instant)
        job->request->note_instant(job->request->instant_context);
}

int capture_wait(const struct capturing *job, int64_t ms, struct err *err)
{
    for (; ms > 0; ms -= WAIT_STEP_MS) {
        if (copy_control_check(&job->control, err) < 0)
            return err_code(err);
        usleep((useconds_t)(ms < WAIT_STEP_MS ? ms : WAIT_STEP_MS) * 1000);
    }
    return 0;
}

int64_t capture_measure(const struct capture_method *method, int source_fd, int previous_fd,
                        uint64_t ledger_key, bool reflinks, const atomic_bool *cancel,
                        struct err *err)
{
    int64_t bytes = method->measure(source_fd, previous_fd, ledger_key, reflinks, cancel, err);
    return bytes == -EXDEV ? (err->code = -EAGAIN) : bytes;
}

int capture_check_space(const struct capturing *job, int64_t most_bytes, struct err *err)
{
    const struct capture_member *request = job->request;
    if (most_bytes <= copy_control_left(&job->control))
        return 0;
    int64_t bytes = capture_measure(
        request->method, request->source_fd, request->previous_fd, request->ledger_key,
        tree_can_reflink_from(request->source_fd, request->target_parent_fd), job->control.cancel,
        err);
    int64_t left = copy_control_left(&job->control);
    if (bytes <= left)
        return bytes < 0 ? (int)bytes : 0;
    return err_set(err, -ENOSPC,
                   "not enough space: the copy needs %s, more than the %s that can be spared; free "
                   "some space",
                   quantity_human(bytes).text, quantity_human(left).text);
}

int capture_hold_mounts(const struct capturing *job, struct err *err)
{
    struct coordinator *coordinator = job->coordinator;
    const struct capture *request = coordinator->request;
    if (request->await_unmount)
        return 0;
    if (!coordinator->holds_mounts && request->hold_mounts(request->context, err) < 0)
        return err_code(err);
    coordinator->holds_mounts = true;
    return 0;
}

static void release_mounts(struct coordinator *coordinator)
{
    if (coordinator->holds_mounts)
        coordinator->request->release_mounts(coordinator->request->context);
    coordinator->holds_mounts = false;
}

bool capture_fits_pause(const struct capturing *job, int64_t estimated_ms)
{
    return estimated_ms + estimated_ms / 4 < job->coordinator->request->max_pause_ms;
}

void capture_will_pause(const struct capturing *job, struct pause_target target)
{
    buf_add(&job->coordinator->targets, &target, sizeof target);
}

// Where blocks can be shared, a pause does not grow with the data.
static const char *pause_remedy(const struct coordinator *coordinator)
{
#define PAUSE_REMEDY "try again when the volume is less busy, raise maxPause, " CAPTURE_OPT_OUT
    MEMBER_FOREACH (job, coordinator)
        if (!tree_can_reflink(job->request->target_parent_fd))
            return "move the volume to a pool in a file, where a snapshot copies no data (see the "
                   "manual's pools.md); or " PAUSE_REMEDY;
    return PAUSE_REMEDY;
}

static int cut_all(struct coordinator *coordinator, int64_t deadline_ms, struct err *err)
{
    MEMBER_FOREACH (job, coordinator) {
        job->control.deadline_ms = deadline_ms;
        job->control.hurry = true;
        capture_note_instant(job);
        int r = job->request->method->cut(job, err);
        job->control.deadline_ms = 0;
        job->control.hurry = false;
        if (r < 0)
            return r;
    }
    return 0;
}

static int pause_and_cut(struct coordinator *coordinator, struct err *err)
{
    const struct capture *request = coordinator->request;
    size_t targets = coordinator->targets.length / sizeof(struct pause_target);
    struct pause *pause;
    int r = pause_begin(request->runtime_dir, (const void *)coordinator->targets.data, targets,
                        request->max_pause_ms, &pause, err);
    if (r == -EBUSY)
        return err_set(err, -EAGAIN, "%s; try again once it is thawed, " CAPTURE_OPT_OUT, err->msg);
    if (r == 0) {
        r = cut_all(coordinator, pause_deadline_ms(pause), err);
        // If the guard has thawed early, a cut that succeeded is void all the same.
        struct err ending;
        int64_t length_ms;
        if (pause_end(pause, &length_ms, &ending) < 0 && r != -ECANCELED)
            r = err_set(err, ending.code, "%s", ending.msg);
        if (targets > 0)
            coordinator->paused_ms = length_ms ? length_ms : 1;
    }
    if (r != -ETIMEDOUT)
        return r;
    MEMBER_FOREACH (job, coordinator) {
        job->lesson.overran = true;
        job->lesson.pause_ms = 2 * request->max_pause_ms;
    }
    return err_set(err, -EAGAIN,
                   "no consistent copy within the pause of %" PRId64 " ms: %.120s; %s",
                   request->max_pause_ms, err->msg, pause_remedy(coordinator));
}

// Returns 1 if all the writers can be paused, else 0.
static int find_all_writers(struct coordinator *coordinator, struct err *err)
{
    buf_free(&coordinator->targets);
    MEMBER_FOREACH (job, coordinator) {
        int r = job->request->method->find_writers(job, err);
        if (r == 0)
            job->estimate.quiet = job->estimate.pausable = false;
        if (r <= 0)
            return r;
    }
    return 1;
}

// Returns 1 when the copies are exact, and 0 if some member's pods have changed since its estimate.
static int try_to_cut(struct coordinator *coordinator, struct err *err)
{
    bool a_method_holds_mounts = coordinator->holds_mounts;
    int r = capture_hold_mounts(coordinator->jobs, err);
    if (r == 0)
        r = find_all_writers(coordinator, err);
    if (r > 0)
        return pause_and_cut(coordinator, err) < 0 ? err_code(err) : 1;
    if (!a_method_holds_mounts)
        release_mounts(coordinator);
    return r;
}

// NULL if every source either is quiet or can be paused.
static const struct capturing *find_unstoppable(const struct coordinator *coordinator)
{
    MEMBER_FOREACH (job, coordinator)
        if (!job->estimate.quiet && !job->estimate.pausable)
            return job;
    return NULL;
}

static int refuse(const struct coordinator *coordinator, int64_t pause_ms, struct err *err)
{
    const struct capturing *unstoppable = find_unstoppable(coordinator);
    if (unstoppable)
        return unstoppable->request->method->refuse(unstoppable, err);
    return err_set(err, -EAGAIN,
                   "a consistent copy would pause the volume's pods for about %" PRId64
                   " ms, and the limit is %" PRId64 " ms, so they were not paused; %s",
                   pause_ms, coordinator->request->max_pause_ms, pause_remedy(coordinator));
}

enum attempts { REHEARSED, REAL };

// Makes one attempt on every member, and sums up the times and `is_last_try` of their estimates.
static int estimate_all(struct coordinator *coordinator, enum attempts mode, int attempt,
                        struct capture_estimate *ret, struct err *err)
{
    *ret = (struct capture_estimate){0};
    MEMBER_FOREACH (job, coordinator) {
        const struct capture_method *method = job->request->method;
        job->estimate = (struct capture_estimate){0};
        if ((mode == REHEARSED ? method->rehearse : method->estimate)(job, attempt, err) < 0)
            return err_code(err);
        ret->pause_ms += job->estimate.pause_ms;
        ret->is_last_try |= job->estimate.is_last_try;
        if (ret->retry_ms < job->estimate.retry_ms)
            ret->retry_ms = job->estimate.retry_ms;
    }
    return 0;
}

// Succeeds once the copies are exact or, in a rehearsal, once they could be made so.
static int attempt_until_exact(struct coordinator *coordinator, enum attempts mode, struct err *err)
{
    const struct capturing *first = coordinator->jobs;
    for (int attempt = coordinator->request->await_unmount ? 2 : 1;; attempt++) {
        struct capture_estimate all;
        if (estimate_all(coordinator, mode, attempt, &all, err) < 0)
            return err_code(err);
        if (coordinator->count == 1 && first->estimate.quiet)
            return 0;
        if (!find_unstoppable(coordinator) && capture_fits_pause(first, all.pause_ms)) {
            int r = mode == REHEARSED ? 1 : try_to_cut(coordinator, err);
            if (r != 0)
                return r < 0 ? r : 0;
        }
        if (all.is_last_try)
            return refuse(coordinator, all.pause_ms, err);
        if (capture_wait(first, all.retry_ms, err) < 0)
            return err_code(err);
    }
}

static int copy_in_stages(struct coordinator *coordinator, struct err *err)
{
    if (attempt_until_exact(coordinator, REHEARSED, err) < 0)
        return err_code(err);
    release_mounts(coordinator);
    MEMBER_FOREACH (job, coordinator)
        if (job->request->method->prepare && job->request->method->prepare(job, err) < 0)
            return err_code(err);
    return attempt_until_exact(coordinator, REAL, err);
}

static int follow_until_unmounted(struct coordinator *coordinator, struct err *err)
{
    const struct capture *request = coordinator->request;
    struct capturing *job = coordinator->jobs;
    const struct capture_method *method = job->request->method;
    int r = 0;
    for (bool is_first = true; r == 0; is_first = false)
        r = method->follow && method->follow(job, is_first, err) < 0
                ? err_code(err)
                : request->await_unmount(request->context, err);
    return r < 0 ? r : attempt_until_exact(coordinator, REAL, err);
}

static bool must_be_consistent(const struct capture *request)
{
    return request->sources_are_live && request->consistency == CONSISTENCY_CRASH;
}

static int open_next(struct coordinator *coordinator, struct arena *arena, struct err *err)
{
    const struct capture *request = coordinator->request;
    const struct capture_member *member = &request->members[coordinator->count];
    struct capturing *job = &coordinator->jobs[coordinator->count];
    *job = (struct capturing){.request = member,
                              .coordinator = coordinator,
                              .state = arena_alloc(arena, member->method->state_size),
                              .control = {.cancel = request->cancel,
                                          .budget_bytes = member->budget_bytes,
                                          .shared = member->shared,
                                          .progress = request->progress}};
    if (copy_control_check(&job->control, err) < 0)
        return err_code(err);
    if (must_be_consistent(request))
        job->earlier = setback_recall(member->source_fd);
    coordinator->count++;
    return member->method->open ? member->method->open(job, err) : 0;
}

static int run_stages(struct coordinator *coordinator, struct arena *arena, struct err *err)
{
    const struct capture *request = coordinator->request;
    while (coordinator->count < request->count)
        if (open_next(coordinator, arena, err) < 0)
            return err_code(err);

    bool is_atomic = request->count == 1 && request->members->method->is_atomic;
    if (request->await_unmount) {
        if (follow_until_unmounted(coordinator, err) < 0)
            return err_code(err);
    } else if (must_be_consistent(request) && !is_atomic) {
        if (copy_in_stages(coordinator, err) < 0)
            return err_code(err);
        release_mounts(coordinator);
    } else {
        MEMBER_FOREACH (job, coordinator)
            if (job->request->method->copy(job, err) < 0)
                return err_code(err);
    }
    MEMBER_FOREACH (job, coordinator)
        if (job->request->method->finish(job, err) < 0)
            return err_code(err);
    return 0;
}

int capture_data(const struct capture *capture, struct capture_result *ret, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct coordinator coordinator = {
        .request = capture, .jobs = arena_alloc(&arena, capture->count * sizeof *coordinator.jobs)};
    int r = run_stages(&coordinator, &arena, err);
    MEMBER_FOREACH (job, &coordinator) {
        if (job->request->method->close)
            job->request->method->close(job);
        if (r == 0 && must_be_consistent(capture))
            setback_forget(job->request->source_fd);
        if (r == -EAGAIN && job->lesson.pass_ms && job->control.spent_bytes >= CAPTURE_COSTLY_BYTES)
            setback_note(job->request->source_fd, &job->lesson);
    }
    release_mounts(&coordinator);
    buf_free(&coordinator.targets);
    *ret = (struct capture_result){coordinator.paused_ms};
    // A mount or a subvolume inside the volume: the user can clear that, and the message says how.
    return r == -EXDEV ? (err->code = -EAGAIN) : r;
}
