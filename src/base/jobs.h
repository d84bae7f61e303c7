// Runs blocking work on worker threads. A worker exits a second after its last job, so an idle
// daemon has only the loop thread.
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/list.h"

// Each lane has its own threads, so a copy never holds up a mount.
enum job_lane {
    JOB_SHORT,       // mounts, records, renames
    JOB_LONG,        // small copies, formatting
    JOB_BULK,        // large copies
    JOB_BACKGROUND,  // measuring usage
    JOB_TRASH,       // emptying the trash
    JOB_AUDIT,       // measuring what snapshots hold
    JOB_EXPORT_COPY, // the copies that exports read from
    JOB_TRANSFER,    // exports and imports, which go at a client's pace and may feed each other
    JOB_BACKUP,      // waiting for the process of a scheduled backup
    JOB_LANES
};

// The limit on concurrent transfers. Each has its own worker, because a queued transfer would wait
// for as long as other clients chose to take.
enum { JOB_TRANSFER_WORKERS = 32 };

// Embed one in the state that the work needs, and keep that alive until `done`.
struct job {
    void (*run)(struct job *job);  // on a worker
    void (*done)(struct job *job); // afterwards, on the loop; may free or resubmit the job
    enum job_lane lane;            // where it runs
    bool moved;
    struct list_link link;
};

// Call this from `run` if the work belongs in another lane. After `run` returns, it is called again
// in that lane.
static inline void job_move(struct job *job, enum job_lane lane)
{
    job->lane = lane;
    job->moved = true;
}

struct jobs;

// All three belong to the loop thread. Unfinished jobs keep the loop alive.
struct jobs *jobs_new(uv_loop_t *loop);
void jobs_submit(struct jobs *jobs, enum job_lane lane, struct job *job);
// Only with no job unfinished. The memory is freed in the loop's next iteration.
void jobs_free(struct jobs *jobs);

// A worker's request to the loop, for something that only the loop may do.
struct loop_call {
    void (*run)(struct loop_call *call); // on the loop; it, or later work, calls jobs_answer
    bool is_answered;
    struct list_link link;
};

// For a job's `run`: sleeps until the call is answered, and returns true. If no thread could be
// started and the job runs on the loop itself, it cannot sleep: it then returns whether `run`
// answered at once.
bool jobs_call_loop(struct jobs *jobs, struct loop_call *call);
void jobs_answer(struct jobs *jobs, struct loop_call *call);
// False on the loop, where a job runs if no thread could be started.
bool jobs_is_on_worker(const struct jobs *jobs);
