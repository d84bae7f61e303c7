// Binding a volume into a pod's directory, and taking it away. These block, go by the real mount
// table alone, and may be repeated.
#pragma once

#include "volume/backend/backend.h"

#define ATTACH_OTHER_OPTIONS "it is mounted at %s with other options; stop its pods to change them"

// The volume must be staged. Returns 1, or 0 if it was mounted there already. -EEXIST if the target
// holds something else, or the same in the other mode or with other flags.
int attach_publish(const struct record *volume, int data_fd, const struct mount_spec *spec,
                   const struct mount_options *options, struct err *err);
// Unmounts the path and removes it.
int attach_undo_target(const char *path, struct err *err);
