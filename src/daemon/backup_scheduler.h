// Starts `orlop backup run` as a child process when a backup is due, and keeps a copy of what that
// notes in the store. The daemon itself never reads a password or contacts a target. On the loop.
#pragma once

#include <stdatomic.h>

#include "base/jobs.h"
#include "config/backup.h"
#include "control/server.h"

struct admin;

struct backup_scheduler {
    struct backup_settings settings;
    const char *boot;
    char *state_text;    // NULL if there is none
    char *child_problem; // how the last child ended, if it could not note that itself; or NULL
    bool is_running;
    int64_t started_ms; // when the daemon did, by clock_steady_ms

    struct arena arena;
    const struct admin *admin;
    struct jobs *jobs;
    const char *state_path, *socket;
    uv_timer_t timer;
    struct job job;
    atomic_bool is_stopping;
    atomic_int child; // its pid, until it has ended or been asked to
    int wait_status;  // the child's; negative if it could not be started
    unsigned failures;
    bool has_run_child;
    int64_t not_before_ms;
    uint64_t reads_begun, newest_read;
};

// Blocks. Borrows its arguments. `admin` has a store and a `backup` mapping.
struct backup_scheduler *backup_scheduler_start(uv_loop_t *loop, struct jobs *jobs,
                                                const struct admin *admin, const char *socket);
// Ends the child. Call it before the control server stops, or the child blames the claim that it is
// reading for the broken connection.
void backup_scheduler_stop(struct backup_scheduler *scheduler);
// Once the loop has run dry.
void backup_scheduler_free(struct backup_scheduler *scheduler);
// Reads the state again, and then ends the call, which may be NULL.
void backup_scheduler_reload(struct backup_scheduler *scheduler, struct control_call *call);
