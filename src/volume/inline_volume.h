// Inline volumes, which a pod declares and which go with it.
#pragma once

#include "volume/volume.h"

// Call it once at the start. Until then no volume counts as abandoned.
void inline_volumes_set_kubelet_dir(struct volumes *volumes, const char *kubelet_dir);
// Looks on a worker for inline volumes that the kubelet will never unpublish: the pod's directory
// is gone, and no pod has the volume mounted. `done` runs once, inside this call if there are no
// inline volumes, or if an earlier check seems to hang.
void inline_volumes_check(struct volumes *volumes, void (*done)(void *context), void *context);
// For how long a check has been running, or 0.
int64_t inline_volumes_checking_ms(const struct volumes *volumes);
// Whether the last check found the item to be one, and no pod is about to mount it. False if the
// check failed.
bool volume_inline_is_abandoned(const struct volumes *volumes, const struct record *record);

// The kubelet stages no inline volume, so an image's filesystem is mounted in Orlop's own
// directory. For any thread.
const char *inline_staging_path(const struct volumes *volumes, const struct record *volume,
                                struct arena *arena);
