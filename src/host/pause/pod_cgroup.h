// Pods as the host sees them: a UID in a mount's path, and a cgroup. These block, and only read.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/err.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

// The UID of the pod for which the kubelet made this mount path, or NULL if it is no pod's.
const char *pod_uid_in_path(struct arena *arena, const char *path);
// The pod's cgroup directory below `root`, with either cgroup driver and any QoS class. Returns 1,
// or 0 if the pod has none, or -ENOTSUP if `root` is not cgroup v2.
int pod_cgroup_find(struct arena *arena, const char *root, const char *uid, const char **ret_path,
                    struct err *err);
// Whether the process runs in or below one of these directories of CGROUP_ROOT. One that has exited
// counts as inside.
bool pod_cgroups_hold(const char *const *cgroups, pid_t pid);
