// Keeps a copy from delaying other programs' use of the disk. A flush has to wait for all that the
// disk has been sent, so what counts is how much that is. Any thread may call these.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// While others flush, a copy writes this much at a time, and waits for each step.
enum { COURTEOUS_STEP_BYTES = 128 * 1024 };

// One for each copy. A zeroed one is ready.
struct courtesy {
    pthread_mutex_t turn;         // held for a step, so that a copy's threads make one at a time
    _Atomic int64_t courteous_ns; // spent in such steps

    pthread_mutex_t lock; // guards the rest
    int64_t sampled_ms, flushes, others_flush_until_ms;
};

// Whether other programs are waiting for flushes, as a database does for each commit.
bool courtesy_is_due(struct courtesy *courtesy);
