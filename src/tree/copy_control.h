// What bounds a copy, and how far it has come. The caller owns it, and may change the first six
// fields between calls. Any thread may read the counters.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"
#include "tree/courtesy.h"

// Lets copies that draw on the same free space count against each other's budgets.
struct shared_spending {
    _Atomic int64_t *bytes; // spent by all of them; NULL for a copy with space of its own
    int64_t bytes_before;   // its value when this copy's budget was set
};

struct copy_control {
    const atomic_bool *cancel; // -ECANCELED soon after it is set; may be NULL
    int64_t deadline_ms;       // -ETIMEDOUT soon after clock_steady_ms passes it; 0 for none
    int64_t budget_bytes;      // -ENOSPC rather than take more than this; INT64_MAX for no limit
    struct shared_spending shared;
    // Set while a workload is paused. The copy then does not wait for writeback, which it otherwise
    // does to keep the page cache small.
    bool hurry;
    _Atomic int64_t *progress; // optional: also counts `done_bytes`, for several copies together

    _Atomic int64_t spent_bytes;  // of the budget; data that is shared costs nothing
    _Atomic int64_t done_bytes;   // copied, reflinked or found equal, over all passes
    _Atomic int64_t done_entries; // made, over all passes
    struct courtesy courtesy;
    atomic_bool abandoned; // private: one thread has failed, so the others stop
};

// Fails once the copy should stop.
int copy_control_check(const struct copy_control *control, struct err *err);
// What is left of the budget.
int64_t copy_control_left(const struct copy_control *control);
// Takes `bytes` from the budget, or fails and takes nothing.
int copy_control_spend(struct copy_control *control, int64_t bytes, struct err *err);
void copy_control_advance(struct copy_control *control, int64_t done_bytes);
