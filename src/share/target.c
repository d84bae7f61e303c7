#include "share/target.h"

#include <libgen.h>

#include "base/str.h"
#include "host/mount/mount_table.h"

const char *target_root(const char *kubelet_dir, struct arena *arena)
{
    auto_free char *root = realpath(arena_printf(arena, "%s/pods", kubelet_dir), NULL);
    return arena_strdup(arena, root);
}

static int resolve(const char *kubelet_dir, const char *path, struct arena *arena, const char **ret,
                   struct err *err)
{
    const char *name = basename(arena_strdup(arena, path));
    auto_free char *parent = realpath(dirname(arena_strdup(arena, path)), NULL);
    if (!parent)
        return err_sys(err, "find the directory of %s", path);
    // A restarted daemon would look nowhere else for its mounts.
    const char *root = target_root(kubelet_dir, arena);
    if (!root || !path_is_within(parent, root) || str_eq(name, ".") || str_eq(name, ".."))
        return err_set(err, -EINVAL, "%s is not within %s/pods; correct Orlop's kubeletDir", path,
                       kubelet_dir);
    *ret = arena_printf(arena, "%s/%s", parent, name);
    return 0;
}

static void run_lookup(struct job *job)
{
    struct target_lookup *lookup = CONTAINER_OF(job, struct target_lookup, job);
    const struct shares *shares = lookup->call->context;
    resolve(shares->options.kubelet_dir, lookup->path, &lookup->call->arena, &lookup->target,
            &lookup->err);
}

static void finish_lookup(struct job *job)
{
    struct target_lookup *lookup = CONTAINER_OF(job, struct target_lookup, job);
    struct shares *shares = lookup->call->context;
    list_remove(&shares->target_lookups, &lookup->link);
    if (shares->stopped)
        csi_fail(lookup->call, GRPC_UNAVAILABLE, "Orlop is stopping");
    else
        lookup->done(lookup);
}

void target_refuse_as_busy(struct csi_call *call, const char *target)
{
    csi_fail(call, GRPC_ABORTED, "another call for %s is in progress", target);
}

void target_look_up(struct target_lookup *lookup, struct csi_call *call, const char *path,
                    void (*done)(struct target_lookup *lookup))
{
    struct shares *shares = call->context;
    // Workers finish in any order. An unpublish that overtook its publish would report success,
    // and leave the Secret mounted for a pod that has gone.
    LIST_FOREACH (struct target_lookup, other, &shares->target_lookups)
        if (str_eq(other->path, path)) {
            target_refuse_as_busy(call, path);
            return;
        }
    *lookup = (struct target_lookup){.call = call,
                                     .path = path,
                                     .done = done,
                                     .job = {.run = run_lookup, .done = finish_lookup}};
    list_append(&shares->target_lookups, &lookup->link);
    jobs_submit(shares->options.jobs, JOB_SHORT, &lookup->job);
}
