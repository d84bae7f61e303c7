// Spells the target path of a CSI call as the mount table would, which is how mounts are known.
#pragma once

#include "share/state.h"

// Keep one in the call's arena.
struct target_lookup {
    struct csi_call *call;
    const char *target; // without symbolic links; NULL if the lookup failed
    struct err err;     // -ENOENT if its directory does not exist, and -EINVAL if it is no pod's

    const char *path;
    void (*done)(struct target_lookup *lookup);
    struct job job;
    struct list_link link;
};

// Runs realpath(3) on a worker, since the kubelet's disk may hang, and then `done` on the loop.
// Fails the call instead if that path is being looked up already, or once the shares have stopped.
void target_look_up(struct target_lookup *lookup, struct csi_call *call, const char *path,
                    void (*done)(struct target_lookup *lookup));
void target_refuse_as_busy(struct csi_call *call, const char *target);
// Blocks. The directory that all targets lie in, without symbolic links; NULL if it does not exist.
const char *target_root(const char *kubelet_dir, struct arena *arena);
