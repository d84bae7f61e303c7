// The survey keeps usage figures and faults known. It measures directory volumes in the background,
// one at a time, since the space account rests on their usage. When a person asks, quick checks of
// all items run beside that, also one volume at a time, so that mounts are not held up. Whoever
// asks waits only briefly: a long walk goes on, and serves the next question. On the loop.
#pragma once

#include "volume/volume.h"

struct item;

// `done` runs once, perhaps inside this call, and does so at once if `volumes` is NULL. Figures
// that are a few seconds old will do.
void survey_refresh(struct volumes *volumes, void (*done)(void *context), void *context);
// For how long the quick checks have been running, if whoever asked has given up on them; else 0.
int64_t survey_overrun_ms(const struct volumes *volumes);
// Runs the callbacks that are still due, and starts nothing more. It may be repeated.
void survey_stop(struct volumes *volumes);

// The rest is for volume/ alone.

struct survey {
    struct list queue;      // of struct item: the directories to measure
    struct item *measuring; // the one that is being measured, unless it has been deleted
    bool is_measuring, is_stopped;

    struct list waiters;
    uv_timer_t timeout; // runs while there are waiters
    int64_t asked_ms;   // by the first of the waiters

    // Every question reads these two anew. They are on different disks, so each may hang alone.
    size_t space_readings; // that are under way
    bool is_checking_inline;
    int64_t reading_began_ms;
    const char **next_to_check; // ids; NULL between rounds of quick checks
    struct arena ids;
    int64_t checks_began_ms, checks_expire_ms;
};

void survey_start(struct volumes *volumes, uv_loop_t *loop);
// Has the directories measured whose figures are old.
void survey_measure_stale(struct volumes *volumes);
// The volume's contents have changed. Any id will do.
void survey_note_change(struct volumes *volumes, const char *id);
// Before the item is freed.
void survey_forget(struct volumes *volumes, struct item *item);
