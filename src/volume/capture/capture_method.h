// The stages of a capture, which each method fills in and capture.c runs. A method never pauses
// anything and never retries: it does one step, and reports what it found.
#pragma once

#include "base/arena.h"
#include "host/pause/pause.h"
#include "volume/capture/capture.h"
#include "volume/capture/capture_setback.h"

// Ends every message of a copy that could not be made consistent.
#define CAPTURE_OPT_OUT "or set consistency: best-effort in the class"

// No disk is faster. It stands in until a copy has shown the real speed.
enum { CAPTURE_FASTEST_BYTES_PER_MS = 8 << 20 };
// A copy of less is cheap enough to be tried again and again.
enum { CAPTURE_COSTLY_BYTES = 8 << 20 };

// What one attempt without a pause has found out about a member.
struct capture_estimate {
    bool quiet;       // nothing wrote to the source meanwhile
    bool pausable;    // it has writers, and a pause would stop all of them
    int64_t pause_ms; // how long its cut would take
    bool is_last_try; // another attempt would find nothing new
    int64_t retry_ms; // how long to wait before another attempt
};

// One member's capture under way.
struct capturing {
    const struct capture_member *request;
    struct coordinator *coordinator;
    void *state; // the method's own, zeroed at first
    struct copy_control control;
    struct capture_estimate estimate; // zeroed before each attempt
    struct setback earlier;           // of the capture before this one
    struct setback lesson;            // for the next one, should this one fail
};

// In the order in which they run. Those that return int fail with a negative errno.
struct capture_method {
    size_t state_size;
    // Whether `copy` shows one instant even of a source in use. Alone, it then needs no pause.
    bool is_atomic;
    // As capture_measure, but with -EXDEV for a mount or a subvolume inside the source.
    int64_t (*measure)(int source_fd, int previous_fd, uint64_t ledger_key, bool reflinks,
                       const atomic_bool *cancel, struct err *err);

    int (*open)(struct capturing *job, struct err *err); // optional
    // The whole copy in one pass. Where that will do, it replaces all stages up to `finish`.
    int (*copy)(struct capturing *job, struct err *err);

    // Optional, for a move: one flushed pass of whatever is worth copying while pods run. It
    // replaces `rehearse` and `prepare`, and counts as the first attempt.
    int (*follow)(struct capturing *job, bool is_first, struct err *err);
    // Fills in job->estimate as `estimate` would, but writes nothing. Attempts count from 1.
    int (*rehearse)(struct capturing *job, int attempt, struct err *err);
    // Optional. Does once what can be done while pods run, and while mounts come and go.
    int (*prepare)(struct capturing *job, struct err *err);
    // Brings the copy up to date while pods run, and fills in job->estimate. If that says `quiet`,
    // the copy is exact.
    int (*estimate)(struct capturing *job, int attempt, struct err *err);
    // With the mounts held, just before the pause: names the writers with capture_will_pause.
    // Returns 1, or 0 if pausing them would not make the source stand still after all.
    int (*find_writers)(struct capturing *job, struct err *err);
    // Makes the copy exact while the writers are paused.
    int (*cut)(struct capturing *job, struct err *err);
    // The -EAGAIN for a source that is neither quiet nor pausable.
    int (*refuse)(const struct capturing *job, struct err *err);

    // Flushes the copy, once the pods run again.
    int (*finish)(struct capturing *job, struct err *err);
    void (*close)(struct capturing *job); // optional; follows every `open`, even one that failed
};

// What the coordinator does for the methods.

const char *capture_runtime_dir(const struct capturing *job);
void capture_note_instant(const struct capturing *job);
// Sleeps, unless the capture is cancelled.
int capture_wait(const struct capturing *job, int64_t ms, struct err *err);
// -ENOSPC if the copy would not fit its budget. It measures only if `most_bytes` would not.
int capture_check_space(const struct capturing *job, int64_t most_bytes, struct err *err);
// May be repeated. The mounts stay held until the last rehearsal, or the last attempt, has ended.
int capture_hold_mounts(const struct capturing *job, struct err *err);
// Whether work that should take so long leaves a safe margin within the pause's limit.
bool capture_fits_pause(const struct capturing *job, int64_t estimated_ms);
// The target's path must last until `cut`.
void capture_will_pause(const struct capturing *job, struct pause_target target);
