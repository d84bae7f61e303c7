// A pool is one store of volumes and snapshots, on some disk. Items point to their pool. The pool
// default is the first, and is always present. Any other comes and goes with its disk, and
// pool_watch.c follows that. Outside volume/, a pool is read-only. On the loop.
#pragma once

#include "store/store.h"
#include "volume/disk.h"
#include "volume/pool_watch.h"
#include "volume/roster.h"
#include "volume/volume.h"

// The emptying of the trash.
struct sweep {
    struct job job;
    bool running, again;
    bool failure_may_pass;        // the disk was full, read-only or failing, or descriptors ran out
    struct space_reading reading; // afterwards
    int64_t ended_ms;             // by clock_steady_ms
    unsigned failures;
    uv_timer_t retry;
};

enum pool_state {
    POOL_UNTRIED, // the first attempt to open it has not ended
    POOL_PRESENT,
    POOL_LEAVING, // its disk is lost, and the work on it has yet to end
    POOL_ABSENT,
};

struct pool {
    // Sums over its items. Overcommitted sizes can be anything.
    __int128 promised_bytes, owed_bytes;
    size_t users;         // operations and checks whose workers use its store
    const char **damaged; // as "volumes/ID: cause"; their data is left untouched
    struct arena arena;   // holds those
    struct sweep sweep;
    struct roster roster;
    struct pool_watch watch;
    enum pool_state state;
    atomic_bool stopping;

    // Constant, so workers may read these.
    bool is_configured, overcommit;
    struct volumes *volumes;
    struct config_pool settings; // of one that is not configured, as its roster has them
    const char *store_path;      // its path or, for a pool in a file, the mount point

    // Constant while it has users.
    struct store store;
    struct disk *disk; // NULL unless it is present or leaving
};

static inline bool pool_is_present(const struct pool *pool)
{
    return pool->state == POOL_PRESENT;
}

// Not for one that was dropped from the configuration, and is empty or forgotten.
static inline bool pool_is_listed(const struct pool *pool)
{
    return pool->is_configured || pool->roster.is_known;
}

bool pool_is_default(const struct pool *pool);
// -ENOMEDIUM with the cause and the remedy, unless it is present.
int pool_require(const struct pool *pool, struct err *err);
// Empties the trash in the background.
void pool_sweep(struct pool *pool);

// The pool default first. Start with NULL; returns NULL at the end.
struct pool *volumes_next_pool(const struct volumes *volumes, const struct pool *previous);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define POOLS_FOREACH(each, volumes)                                                               \
    for (struct pool *each = NULL; (each = volumes_next_pool(volumes, each));)
// NOLINTEND(bugprone-macro-parentheses)

// For volumes.c.

// Blocks. Sets up the pools of the options and of the rosters, and opens the pool default.
int pools_open(struct volumes *volumes, struct err *err);
// Begins the background work, and the opening of the other pools.
void pools_start(struct volumes *volumes, uv_loop_t *loop);
// Once the items of the pool default have entered.
void pools_take_up(struct volumes *volumes);
void pools_stop(struct volumes *volumes);
// Blocks, once the loop has run dry.
void pools_close(struct volumes *volumes);
