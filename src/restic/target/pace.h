// The speed, the progress and the interruption of a process that works on a repository. There is
// one such piece of work in a process, on one thread.
#pragma once

#include <stdint.h>

#include "base/err.h"

extern struct pace {
    int64_t bytes_per_second; // in both directions together; 0 for no limit
    int64_t deadline_ms;      // by clock_uptime_ms; 0 for none
    int watched_fd;           // the work ends when this socket's peer hangs up; 0 for none
    void (*draw)(void);       // called a few times a second; may be NULL

    const char *phase;
    int64_t done_bytes, total_bytes;
    int64_t sent_bytes, received_bytes, requests;
} pace;

// From now on the first SIGINT, SIGTERM or SIGHUP ends the work in good order.
void pace_catch_signals(void);
void pace_begin_phase(const char *phase, int64_t total_bytes);
// These three fail once the work is to end: -ECANCELED after a signal or a hang-up, and -ETIME at
// the deadline.
int pace_check(struct err *err);
int pace_sleep(int64_t ms, struct err *err);
// Sleeps as long as the limit demands.
int pace_count(size_t sent_bytes, size_t received_bytes, struct err *err);
// Allows a few seconds for tidying up, even after an interruption, until pace_resume.
void pace_wind_down(void);
void pace_resume(void);
