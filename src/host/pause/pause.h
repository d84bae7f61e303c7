// Pauses that always end. A freeze outlives the process that made it, so each is noted in the
// runtime folder and watched by a guard process, which thaws at the deadline or when Orlop dies.
// These block. There is one pause at a time, since two volumes may share a pod: a second one waits.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

struct pause;

// Both return once all is frozen; after a failure nothing is. -ETIMEDOUT: the freeze did not take
// hold within the limit. -EBUSY: someone else has frozen it.
// `cgroups` are folders from pod_cgroup_find, NULL-terminated.
int pause_pods(const char *runtime_dir, const char *const *cgroups, int64_t limit_ms,
               struct pause **ret, struct err *err);
// -EXDEV, and no freeze, unless the filesystem at `mount_path` lies on the loop device `device`.
int pause_filesystem(const char *runtime_dir, const char *mount_path, dev_t device,
                     int64_t limit_ms, struct pause **ret, struct err *err);

// When the guard thaws, by clock_steady_ms.
int64_t pause_deadline_ms(const struct pause *pause);
// Thaws, and frees the pause. -ETIMEDOUT if it had not held until now: work done under it is void.
int pause_end(struct pause *pause, int64_t *ret_length_ms, struct err *err);

// Ends a pause that a dead Orlop left. Returns how many cgroups and filesystems it thawed. Call it
// at start-up, once the store is locked. A missing folder is no error.
int pause_recover(const char *runtime_dir, struct err *err);
