#include "volume/capture/capture_pods.h"

#include "base/str.h"
#include "host/mount/mount_table.h"
#include "host/pause/pod_cgroup.h"
#include "host/pause/readers.h"

int capture_find_pods(const struct capturing *job, struct arena *arena, int fd,
                      struct capture_pods *ret, struct err *err)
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
        if (uid && !reader_is_noted(capture_runtime_dir(job), (*mounts)->path) &&
            pod_cgroup_find(arena, CGROUP_ROOT, uid, &cgroup, &ret->obstacle) > 0 &&
            !strv_contains(ret->cgroups, cgroup))
            ret->cgroups[count++] = cgroup;
    }
    return 0;
}

bool capture_pods_are_pausable(const struct capture_pods *pods)
{
    return pods->cgroups && *pods->cgroups && !pods->obstacle.code;
}

void capture_will_pause_pods(const struct capturing *job, const struct capture_pods *pods)
{
    for (const char **cgroup = pods->cgroups; cgroup && *cgroup; cgroup++)
        capture_will_pause(job, (struct pause_target){.path = *cgroup});
}

int capture_refuse_pods(const struct capture_pods *pods, struct err *err)
{
    return err_set(err, -EAGAIN, "the volume is being written to, and %s, " CAPTURE_OPT_OUT,
                   pods->obstacle.msg);
}
