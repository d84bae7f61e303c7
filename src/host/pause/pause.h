// Pauses that always end. A freeze outlives the process that made it, so each is noted in the
// runtime directory and watched by a guard process, which thaws at the deadline or when Orlop dies.
// These block. There is one pause at a time, since two volumes may share a pod. A second one waits,
// so a thread must name all that it needs frozen in one call.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

struct pause;

struct pause_target {
    const char *path; // a directory from pod_cgroup_find, or a filesystem's mount point
    bool is_filesystem;
    dev_t device; // the loop device that the filesystem must lie on
};

// Freezes all the targets under one deadline; a target may be listed twice. It returns once all are
// frozen, and after a failure none is.
//   -ETIMEDOUT  the freeze did not take hold within the limit
//   -EBUSY      another program has frozen one of them
//   -EXDEV      a mount point does not show its loop device
int pause_begin(const char *runtime_dir, const struct pause_target *targets, size_t count,
                int64_t limit_ms, struct pause **ret, struct err *err);

// When the guard thaws, by clock_steady_ms.
int64_t pause_deadline_ms(const struct pause *pause);
// Thaws, and frees the pause. -ETIMEDOUT if it had not held until now: work done under it is void.
int pause_end(struct pause *pause, int64_t *ret_length_ms, struct err *err);

// Ends a pause that a dead Orlop left. Returns how many cgroups and filesystems it thawed. Call it
// at start-up, once the store is locked. A missing directory is no error.
int pause_recover(const char *runtime_dir, struct err *err);
