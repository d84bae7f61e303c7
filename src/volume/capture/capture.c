#include "volume/capture/capture.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "host/mount/mount_table.h"
#include "host/pause/pause.h"
#include "host/pause/pod_cgroup.h"
#include "host/quota/btrfs.h"
#include "tree/copy/file_copy.h"
#include "volume/capture/capture_measure.h"
#include "volume/capture/capture_method.h"

#define PAUSE_REMEDY "try again when the volume is less busy, raise maxPause, " CAPTURE_OPT_OUT

enum { WAIT_STEP_MS = 100 };

bool capture_is_strict(const struct capturing *job)
{
    return job->request->source_is_live && job->request->consistency == CONSISTENCY_CRASH;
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

int capture_check_space(const struct capturing *job, int64_t most_bytes, struct err *err)
{
    const struct capture *request = job->request;
    if (most_bytes <= copy_control_left(&job->control))
        return 0;
    int64_t bytes =
        capture_measure(request->type, request->source_fd, request->previous_fd,
                        tree_can_reflink(request->target_parent_fd), request->cancel, err);
    int64_t left = copy_control_left(&job->control);
    if (bytes <= left)
        return bytes < 0 ? (int)bytes : 0;
    return err_set(err, -ENOSPC,
                   "not enough space: the copy needs %s, more than the %s that can be spared; free "
                   "some space",
                   quantity_human(bytes).text, quantity_human(left).text);
}

void capture_hold_mounts(struct capturing *job)
{
    if (!job->holds_mounts)
        job->request->hold_mounts(job->request->context);
    job->holds_mounts = true;
}

void capture_release_mounts(struct capturing *job)
{
    if (job->holds_mounts)
        job->request->release_mounts(job->request->context);
    job->holds_mounts = false;
}

int capture_find_pods(struct arena *arena, int fd, struct capture_pods *ret, struct err *err)
{
    auto_arena struct arena scratch = {0};
    struct mount_table table;
    const struct mount_entry **mounts;
    if (mount_table_read(&scratch, &table, err) < 0 ||
        mount_table_binds_of(&table, fd, &scratch, &mounts, err) < 0)
        return err_code(err);

    size_t room = 1, count = 0;
    while (mounts[room - 1])
        room++;
    *ret = (struct capture_pods){.cgroups = arena_alloc(arena, room * sizeof *ret->cgroups)};
    for (; *mounts; mounts++) {
        const char *uid = pod_uid_in_path(&scratch, (*mounts)->path), *cgroup;
        // The kubelet makes a pod's cgroup before its mounts, so a pod without one has ended.
        if (uid && !(*mounts)->read_only &&
            pod_cgroup_find(arena, CGROUP_ROOT, uid, &cgroup, &ret->obstacle) > 0 &&
            !strv_contains(ret->cgroups, cgroup))
            ret->cgroups[count++] = cgroup;
    }
    return 0;
}

bool capture_fits_pause(const struct capturing *job, int64_t estimated_ms)
{
    return estimated_ms + estimated_ms / 4 < job->request->max_pause_ms;
}

int capture_refuse_pause(const struct capturing *job, int64_t estimated_ms, struct err *err)
{
    return err_set(err, -EAGAIN,
                   "a consistent copy would pause the volume's pods for about %" PRId64
                   " ms, and the limit is %" PRId64 " ms, so they were not paused; " PAUSE_REMEDY,
                   estimated_ms, job->request->max_pause_ms);
}

int capture_while_paused(struct capturing *job, int started, struct pause *pause,
                         int (*work)(void *context, struct err *err), void *context,
                         struct err *err)
{
    int r = started;
    if (r == 0) {
        job->control.deadline_ms = pause_deadline_ms(pause);
        job->control.hurry = true;
        capture_note_instant(job);
        r = work(context, err);
        job->control.deadline_ms = 0;
        job->control.hurry = false;

        struct err ending;
        int64_t length_ms;
        if (pause_end(pause, &length_ms, &ending) < 0 && r != -ECANCELED)
            r = err_set(err, ending.code, "%s", ending.msg);
        job->result.paused_ms += length_ms ? length_ms : 1;
    }
    if (r == -ETIMEDOUT) {
        job->lesson.overran = true;
        job->lesson.pause_ms = 2 * job->request->max_pause_ms;
        return err_set(err, -EAGAIN,
                       "no consistent copy within the pause of %" PRId64 " ms: %s; " PAUSE_REMEDY,
                       job->request->max_pause_ms, err->msg);
    }
    if (started == -EBUSY)
        return err_set(err, -EAGAIN, "%s; try again once it is thawed, " CAPTURE_OPT_OUT, err->msg);
    return r;
}

int capture_data(const struct capture *capture, struct capture_result *ret, struct err *err)
{
    struct capturing job = {
        .request = capture,
        .control = {.cancel = capture->cancel,
                    .budget_bytes = capture->budget_bytes,
                    .shared = capture->shared},
    };
    if (capture_is_strict(&job))
        job.earlier = setback_recall(capture->source_fd);
    int r = copy_control_check(&job.control, err);
    if (r == 0 && capture->type == VOLUME_IMAGE)
        r = capture_image(&job, err);
    else if (r == 0 && btrfs_is_subvolume(capture->source_fd))
        r = capture_subvolume(&job, err);
    else if (r == 0)
        r = capture_directory(&job, err);
    capture_release_mounts(&job);
    *ret = job.result;
    if (r == 0 && capture_is_strict(&job))
        setback_forget(capture->source_fd);
    else if (r == -EAGAIN && job.lesson.pass_ms && job.control.spent_bytes >= CAPTURE_COSTLY_BYTES)
        setback_note(capture->source_fd, &job.lesson);
    // A mount or a subvolume inside the volume: the user can clear that, and the message says how.
    return r == -EXDEV ? (err->code = -EAGAIN) : r;
}
