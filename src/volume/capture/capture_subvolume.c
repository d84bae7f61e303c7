// A btrfs subvolume: the filesystem takes the snapshot at one instant. Its pods are paused only
// if other members have to show the same instant.
#include <sys/xattr.h>

#include "base/file.h"
#include "host/quota/btrfs.h"
#include "tree/labels.h"
#include "volume/capture/capture_pods.h"

struct subvolume_copy {
    struct arena arena;
    struct capture_pods pods;
};

static int refuse_nested(int source_fd, struct err *err)
{
    int r = btrfs_has_nested(source_fd, err);
    if (r > 0)
        return err_set(err, -EXDEV,
                       "the volume holds a nested btrfs subvolume, which a snapshot would leave "
                       "empty; replace it with a plain directory");
    return r;
}

static int drop_labels(struct capturing *job, struct err *err)
{
    const struct capture_member *request = job->request;
    auto_close int root_fd = dir_open(request->target_parent_fd, request->target_name, err);
    if (root_fd < 0)
        return root_fd;
    // A pod's label is always on the volume's root too, so other nodes are spared the walk.
    if (fgetxattr(root_fd, SELINUX_LABEL, NULL, 0) < 0)
        return 0;
    // The label that a new file would get.
    char label[1024] = "";
    fgetxattr(request->target_parent_fd, SELINUX_LABEL, label, sizeof label - 1);
    return labels_drop(root_fd, label, &job->control, err);
}

static int subvolume_copy(struct capturing *job, struct err *err)
{
    const struct capture_member *request = job->request;
    // Asked twice, since a pod may make or remove a nested subvolume at any moment.
    if (refuse_nested(request->source_fd, err) < 0 ||
        btrfs_snapshot(request->source_fd, request->target_parent_fd, request->target_name, err) <
            0)
        return err_code(err);
    capture_note_instant(job);
    return refuse_nested(request->source_fd, err);
}

static int find_pods(struct capturing *job, struct err *err)
{
    struct subvolume_copy *copy = job->state;
    arena_free(&copy->arena);
    return capture_find_pods(job, &copy->arena, job->request->source_fd, &copy->pods, err);
}

static int subvolume_estimate(struct capturing *job, int attempt, struct err *err)
{
    (void)attempt;
    const struct subvolume_copy *copy = job->state;
    if (refuse_nested(job->request->source_fd, err) < 0 || find_pods(job, err) < 0)
        return err_code(err);
    job->estimate.pausable = !copy->pods.obstacle.code;
    job->estimate.is_last_try = !job->estimate.pausable;
    return 0;
}

static int subvolume_refuse(const struct capturing *job, struct err *err)
{
    const struct subvolume_copy *copy = job->state;
    return capture_refuse_pods(&copy->pods, err);
}

static int subvolume_find_writers(struct capturing *job, struct err *err)
{
    const struct subvolume_copy *copy = job->state;
    if (find_pods(job, err) < 0)
        return err_code(err);
    capture_will_pause_pods(job, &copy->pods);
    return copy->pods.obstacle.code ? subvolume_refuse(job, err) : 1;
}

// btrfs has committed the snapshot already.
static int subvolume_finish(struct capturing *job, struct err *err)
{
    return job->request->drop_selinux_labels ? drop_labels(job, err) : 0;
}

static void subvolume_close(struct capturing *job)
{
    struct subvolume_copy *copy = job->state;
    arena_free(&copy->arena);
}

static int64_t subvolume_measure(int source_fd, int previous_fd, uint64_t ledger_key, bool reflinks,
                                 const atomic_bool *cancel, struct err *err)
{
    (void)previous_fd, (void)ledger_key, (void)reflinks, (void)cancel;
    return refuse_nested(source_fd, err);
}

const struct capture_method capture_subvolume = {
    .state_size = sizeof(struct subvolume_copy),
    .is_atomic = true,
    .measure = subvolume_measure,
    .copy = subvolume_copy,
    .rehearse = subvolume_estimate,
    .estimate = subvolume_estimate,
    .find_writers = subvolume_find_writers,
    .cut = subvolume_copy,
    .refuse = subvolume_refuse,
    .finish = subvolume_finish,
    .close = subvolume_close,
};
