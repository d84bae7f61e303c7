// Follows each pool other than default: opens it, looks every few seconds whether it is still
// there, closes it when it is lost, and opens it again when it is back. On the loop.
#pragma once

#include "volume/pool_file.h"
#include "volume/volume.h"

struct pool;

// What the last look has found.
struct pool_findings {
    struct err absence;         // why it is not present
    unsigned faults;            // of enum filesystem_fault
    const char **stale_volumes; // see stale_mounts.h; NULL if there has been no search
    struct pool_file_facts file;
    bool file_is_gone;
    struct err growth_failure;
    struct arena arena;
};

struct pool_watch {
    struct jobs *jobs; // its own, so that a look never queues behind work on a hung disk
    uv_timer_t timer;
    struct pool_look *look; // the one that is under way, or NULL
    int spare_fd;           // for the next look to close, or -1
    int64_t began_ms, lost_ms;
    bool is_asked_for; // somebody waits for a look that has not begun
    struct pool_findings findings;
};

// What the watches of all pools share.
struct pool_watchers {
    struct list waiters, opening_waiters;
    uv_timer_t timeout, opening_timeout;
    bool is_stopped;
};

// Looks at all pools now. `done` runs once, perhaps inside this call, and waits only briefly for a
// pool that does not answer. `volumes` may be NULL.
void volumes_refresh_pools(struct volumes *volumes, void (*done)(void *context), void *context);
// The same, once the first attempt to open each pool has ended, or has taken too long.
void volumes_await_pools(struct volumes *volumes, void (*done)(void *context), void *context);
// For how long a look at the pool has gone unanswered, if that is too long; else 0.
int64_t pool_overdue_ms(const struct pool *pool);
// Stops waiting for an absent pool's items. If it is configured, it is made anew. `done` runs once,
// perhaps inside this call, and the roster's `failure` then has the outcome.
void pool_forget(struct pool *pool, void (*done)(void *context), void *context);

// For pool.c.
void pool_watches_start(struct volumes *volumes, uv_loop_t *loop);
void pool_watches_look_first(struct volumes *volumes);
void pool_watches_stop(struct volumes *volumes);
void pool_watch_free(struct pool *pool);
