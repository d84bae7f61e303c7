// What the files of capture share. docs/consistency.md explains the methods.
#pragma once

#include "base/arena.h"
#include "tree/copy_control.h"
#include "volume/capture/capture.h"
#include "volume/capture/capture_setback.h"

// Ends every message of a copy that could not be made consistent.
#define CAPTURE_OPT_OUT "or set consistency: best-effort in the class"

// No disk is faster. It stands in until a copy has shown the real speed.
enum { CAPTURE_FASTEST_BYTES_PER_MS = 8 << 20 };
// A copy of less is cheap enough to be tried again and again.
enum { CAPTURE_COSTLY_BYTES = 8 << 20 };

// One capture under way.
struct capturing {
    const struct capture *request;
    struct copy_control control;
    struct capture_result result;
    bool holds_mounts;
    struct setback earlier; // of the attempt before this one
    struct setback lesson;  // for the next one, should this one fail
};

int capture_directory(struct capturing *job, struct err *err);
int capture_subvolume(struct capturing *job, struct err *err);
int capture_image(struct capturing *job, struct err *err);
// -EXDEV if the subvolume holds another.
int capture_refuse_nested(int source_fd, struct err *err);

// Whether the source may be changing, and the copy has to be consistent all the same.
bool capture_is_strict(const struct capturing *job);
void capture_note_instant(const struct capturing *job);
// Sleeps, unless the job is cancelled.
int capture_wait(const struct capturing *job, int64_t ms, struct err *err);
// -ENOSPC if the copy would not fit its budget. It measures only if `most_bytes` would not.
int capture_check_space(const struct capturing *job, int64_t most_bytes, struct err *err);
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
