// What the files of capture share. docs/consistency.md explains the methods.
#pragma once

#include "base/arena.h"
#include "tree/control.h"
#include "volume/capture.h"

// Ends every message of a copy that could not be made consistent.
#define CAPTURE_OPT_OUT "or set consistency: best-effort in the class"

// One capture under way.
struct capturing {
    const struct capture *request;
    struct copy_control control;
    struct capture_result result;
    bool holds_mounts;
};

int capture_directory(struct capturing *job, struct err *err);
int capture_subvolume(struct capturing *job, struct err *err);
int capture_image(struct capturing *job, struct err *err);
// -EXDEV if the subvolume holds another.
int capture_refuse_nested(int source_fd, struct err *err);

// Whether the source may be changing, and the copy has to be consistent all the same.
bool capture_is_strict(const struct capturing *job);
// Either may be repeated. capture_data releases what is still held.
void capture_hold_mounts(struct capturing *job);
void capture_release_mounts(struct capturing *job);

// The pods that could write to a source.
struct capture_pods {
    const char **cgroups; // NULL-terminated
    struct err obstacle;  // its code is set if some pod cannot be paused
};

// `fd` is the folder or the device node that is bound into the pods.
int capture_find_pods(struct arena *arena, int fd, struct capture_pods *ret, struct err *err);

// Whether work that should take so long leaves a safe margin within the pause's limit.
bool capture_fits_pause(const struct capturing *job, int64_t estimated_ms);
// The failure for when it does not.
int capture_refuse_pause(const struct capturing *job, int64_t estimated_ms, struct err *err);

struct pause;

// Runs `work` under the pause and ends that. `started` is what starting the pause returned; if it
// failed, only the error is reworded.
int capture_while_paused(struct capturing *job, int started, struct pause *pause,
                         int (*work)(void *context, struct err *err), void *context,
                         struct err *err);
