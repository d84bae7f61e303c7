// The pods that could write to a source, found in the mount table. These block.
#pragma once

#include "volume/capture/capture_method.h"

// Zeroed, it is empty.
struct capture_pods {
    const char **cgroups; // NULL-terminated
    struct err obstacle;  // its code is set if some pod cannot be paused
};

// `fd` is the directory or the device node that is bound into the pods.
int capture_find_pods(const struct capturing *job, struct arena *arena, int fd,
                      struct capture_pods *ret, struct err *err);
// Whether there are any, and all of them can be paused.
bool capture_pods_are_pausable(const struct capture_pods *pods);
void capture_will_pause_pods(const struct capturing *job, const struct capture_pods *pods);
// The -EAGAIN for pods that have an obstacle.
int capture_refuse_pods(const struct capture_pods *pods, struct err *err);
