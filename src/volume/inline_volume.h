// Inline volumes, which a pod declares and which go with it.
#pragma once

#include "volume/volume.h"

// Call it once at the start. Until then no volume counts as abandoned.
void inline_volumes_set_kubelet_dir(struct volumes *volumes, const char *kubelet_dir);
// Whether the item is an inline volume that the kubelet will never unpublish: its pod's folder is
// gone, no pod has it mounted, and none is about to. False in doubt. Cheap enough for the loop.
bool volume_inline_is_abandoned(const struct volumes *volumes, const struct record *record);

// The kubelet stages no inline volume, so an image's filesystem is mounted in Orlop's own folder.
// For any thread.
const char *inline_staging_path(const struct volumes *volumes, const struct record *volume,
                                struct arena *arena);
