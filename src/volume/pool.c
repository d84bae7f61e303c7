#include "volume/pool.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/remedy.h"
#include "store/moves.h"
#include "store/trash.h"
#include "volume/backend/backend.h"

enum { FIRST_SWEEP_RETRY_MS = 1000, LONGEST_SWEEP_RETRY_MS = 5 * 60 * 1000 };

static void sweep_run(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, sweep.job);
    struct err err;
    struct err unsettled;
    int settled = store_settle_moves(&pool->store, "", &unsettled);
    int r = trash_empty(&pool->store, &pool->stopping, &err);
    pool->sweep.reading = free_space_read(pool);
    pool->sweep.failure_may_pass = remedy_for(r) || remedy_for(settled);
    if (r < 0 && r != -ECANCELED && pool->sweep.failures == 0)
        log_warn("the trash keeps its space %s: %s",
                 remedy_for(r) ? "for now" : "until the next deletion or start", err.msg);
}

static void sweep_again(uv_timer_t *timer)
{
    pool_sweep(CONTAINER_OF(timer, struct pool, sweep.retry));
}

static void sweep_done(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, sweep.job);
    pool->sweep.running = false;
    pool->sweep.ended_ms = clock_steady_ms();
    free_space_note(pool, &pool->sweep.reading);
    if (!pool->sweep.failure_may_pass)
        pool->sweep.failures = 0;
    else if (!pool->stopping)
        uv_timer_start(
            &pool->sweep.retry, sweep_again,
            backoff_next_ms(&pool->sweep.failures, FIRST_SWEEP_RETRY_MS, LONGEST_SWEEP_RETRY_MS),
            0);
    if (pool->sweep.again)
        pool_sweep(pool);
}

void pool_sweep(struct pool *pool)
{
    pool->sweep.again = pool->sweep.running;
    if (pool->sweep.running || pool->stopping)
        return;
    pool->sweep.running = true;
    pool->sweep.job = (struct job){.run = sweep_run, .done = sweep_done};
    jobs_submit(pool->jobs, JOB_TRASH, &pool->sweep.job);
}

int pool_open(struct pool *pool, struct jobs *jobs, const struct volumes_options *options,
              struct err *err)
{
    *pool = (struct pool){.path = options->state_dir,
                          .reserve_bytes = options->reserve_bytes,
                          .reserve_percent = options->reserve_percent,
                          .overcommit = options->overcommit,
                          .jobs = jobs};
    int r = store_open(pool->path, options->marker_dir, backend_find_type, &pool->store, err);
    if (r < 0)
        return r;
    pool->filesystem = filesystem_type(pool->store.root_fd);
    limits_probe(&pool->limits, pool->store.root_fd, pool->filesystem);
    free_space_open(pool);
    return 0;
}

void pool_start(struct pool *pool, uv_loop_t *loop)
{
    uv_timer_init(loop, &pool->sweep.retry);
    uv_unref((uv_handle_t *)&pool->sweep.retry);
    pool_sweep(pool);
}

void pool_stop(struct pool *pool)
{
    pool->stopping = true;
    uv_close((uv_handle_t *)&pool->sweep.retry, NULL);
}

void pool_close(struct pool *pool)
{
    store_close(&pool->store);
}

bool pool_shares_blocks(const struct pool *pool)
{
    return str_eq(pool->filesystem, "xfs") || str_eq(pool->filesystem, "btrfs");
}

// btrfs takes a few commits.
int64_t pool_settling_ms(const struct pool *pool)
{
    return str_eq(pool->filesystem, "btrfs") ? 120000 : pool_shares_blocks(pool) ? 10000 : 2000;
}
