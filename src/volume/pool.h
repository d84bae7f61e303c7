// A pool is one filesystem that holds volumes and snapshots: its store, the way in which it limits
// sizes, and the account of its space. Items and operations point to their pool. There is one.
#pragma once

#include "store/store.h"
#include "volume/backend/limit.h"
#include "volume/free_space.h"
#include "volume/volume.h"

// What the pool's space is promised to. space.c keeps it.
struct space_account {
    // Sums over the items, for the loop alone. Overcommitted sizes can be anything.
    __int128 promised_bytes, owed_bytes;
    int64_t kept_bytes; // what erasing all kept items would free
    // While the keeper waits for the space of those that it has erased; else 0.
    int64_t expected_free_bytes;
    _Atomic int64_t claimed_bytes; // set aside for the operations that are running
    _Atomic int64_t booked_bytes;  // by all operations since the start; only differences count
};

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

struct pool {
    // Constant, so workers may read these.
    const char *path, *filesystem;
    struct store store;
    struct limits limits;
    int64_t reserve_bytes; // as in struct volumes_options
    int reserve_percent;
    bool overcommit;
    struct jobs *jobs;

    atomic_bool stopping;
    struct space_account account;
    struct free_space free_space;
    struct sweep sweep; // the loop's
};

// Blocks, and fails as store_open does. The pool borrows `options->state_dir`.
int pool_open(struct pool *pool, struct jobs *jobs, const struct volumes_options *options,
              struct err *err);
// Begins the pool's background work.
void pool_start(struct pool *pool, uv_loop_t *loop);
void pool_stop(struct pool *pool);
// Once the loop has run dry.
void pool_close(struct pool *pool);

// Empties the trash in the background.
void pool_sweep(struct pool *pool);
// Whether a copy may share blocks with its source, as on XFS and btrfs.
bool pool_shares_blocks(const struct pool *pool);
// How long erased data may take to come back as free space.
int64_t pool_settling_ms(const struct pool *pool);
