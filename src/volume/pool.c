#include "volume/pool.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/remedy.h"
#include "store/moves.h"
#include "store/roster_files.h"
#include "store/trash.h"
#include "volume/backend/backend.h"
#include "volume/ops/arrivals.h"

enum { FIRST_SWEEP_RETRY_MS = 1000, LONGEST_SWEEP_RETRY_MS = 5 * 60 * 1000 };

static void sweep_run(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, sweep.job);
    struct err err;
    struct err unsettled;
    int settled = store_settle_moves(&pool->store, "", &unsettled);
    int r = trash_empty(&pool->store, &pool->stopping, &err);
    pool->sweep.reading = free_space_read(pool->disk);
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
    free_space_note(pool->disk, &pool->sweep.reading);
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
    if (pool->sweep.running || pool->stopping || !pool_is_present(pool))
        return;
    pool->sweep.running = true;
    pool->sweep.job = (struct job){.run = sweep_run, .done = sweep_done};
    jobs_submit(pool->disk->jobs, JOB_TRASH, &pool->sweep.job);
}

bool pool_is_default(const struct pool *pool)
{
    return pool == pool->volumes->pools;
}

int pool_require(const struct pool *pool, struct err *err)
{
    const char *name = pool->settings.name;
    if (pool_is_present(pool))
        return 0;
    if (!pool->is_configured)
        return err_set(err, -ENOMEDIUM, "pool %s is no longer in the configuration; put it back",
                       name);
    if (pool->state == POOL_UNTRIED)
        return err_set(err, -ENOMEDIUM, "pool %s is still being opened; try again", name);
    return err_set(err, -ENOMEDIUM, "pool %s at %s is absent: %s", name, pool->settings.path,
                   pool->watch.findings.absence.msg);
}

struct pool *volumes_next_pool(const struct volumes *volumes, const struct pool *previous)
{
    size_t index = previous ? (size_t)(previous - volumes->pools) + 1 : 0;
    return index < volumes->pool_count ? &volumes->pools[index] : NULL;
}

static struct pool *find_pool(const struct volumes *volumes, const char *name)
{
    POOLS_FOREACH (pool, volumes)
        if (str_eq(pool->settings.name, name))
            return pool;
    return NULL;
}

struct pool *volumes_pool_named(const struct volumes *volumes, const char *name, struct err *err)
{
    struct pool *pool =
        find_pool(volumes, str_or(name, str_or(volumes->options.home_pool, CONFIG_DEFAULT_POOL)));
    if (pool && pool_is_listed(pool))
        return pool;
    err_format(err, -ENOMEDIUM,
               "this node has no pool \"%.80s\"; see `orlop pool list`, and `pools` in the "
               "configuration",
               name);
    return NULL;
}

struct pool *volumes_pool_for(const struct volumes *volumes, const struct json *class_parameters)
{
    struct err ignored;
    struct pool *pool =
        volumes_pool_named(volumes, json_get_string(class_parameters, "pool"), &ignored);
    return pool && pool_is_present(pool) ? pool : NULL;
}

static struct pool *add_pool(struct volumes *volumes, struct config_pool settings)
{
    // XFS needs some room for its own bookkeeping, and a rollback or an export uses part of this.
    static const struct config_share reserve_in_file = {.bytes = -1, .percent = 5};
    if (!settings.has_reserve)
        settings.reserve = settings.file_bytes ? reserve_in_file : volumes->options.reserve;
    struct pool *pool = &volumes->pools[volumes->pool_count++];
    *pool = (struct pool){
        .volumes = volumes,
        .settings = settings,
        .store_path = pool_store_path(&volumes->arena, settings.path, settings.file_bytes > 0),
        .is_configured = true,
        .overcommit = volumes->options.overcommit};
    return pool;
}

// One that was dropped from the configuration stays known for as long as it holds anything.
static void add_dropped_pool(struct volumes *volumes, const char *name)
{
    struct pool *pool = add_pool(volumes, (struct config_pool){.name = name, .path = ""});
    const struct roster *roster = &pool->roster;
    pool->is_configured = false;
    pool->state = POOL_ABSENT;
    roster_load(pool);
    pool->settings.path =
        arena_strdup(&volumes->arena, str_or(json_get_string(roster->document, "path"), ""));
    pool->settings.file_bytes = json_get_bool(roster->document, "file");
    roster_note_absence(pool);
    if (roster_is_empty(roster))
        roster_forget(pool);
}

int pools_open(struct volumes *volumes, struct err *err)
{
    const struct volumes_options *options = &volumes->options;
    struct store store;
    struct disk_facts facts;
    const char **known;
    if (store_open(options->state_dir, options->marker_dir, backend_find_type, &store, err) < 0)
        return err_code(err);
    if (disk_facts_read(store.root_fd, &facts, err) < 0 ||
        roster_files_list(store.root_fd, &volumes->arena, &known, err) < 0) {
        fd_close(&facts.fd);
        store_close(&store);
        return err_wrap(err, "store at %s", options->state_dir);
    }
    size_t most = 1 + options->pools.count + strv_length(known);
    volumes->pools = xzalloc(most * sizeof *volumes->pools);
    volumes->disks = xzalloc(most * sizeof *volumes->disks);
    struct pool *first = add_pool(
        volumes, (struct config_pool){.name = CONFIG_DEFAULT_POOL, .path = options->state_dir});
    first->store = store;
    first->state = POOL_PRESENT;
    first->disk = disk_join(volumes, &facts);
    first->disk->jobs = volumes->jobs;
    for (size_t i = 0; i < options->pools.count; i++) {
        struct pool *pool = add_pool(volumes, options->pools.each[i]);
        if (strv_contains(known, pool->settings.name))
            roster_load(pool);
        // A pool that holds nothing follows its path, as when a typo in that is corrected.
        if (roster_is_empty(&pool->roster) &&
            !str_eq(json_get_string(pool->roster.document, "path"), pool->settings.path))
            roster_forget(pool);
    }
    for (; *known; known++)
        if (!find_pool(volumes, *known) && !config_check_pool_name(*known))
            add_dropped_pool(volumes, *known);
    for (size_t i = 0; i < volumes->pool_count; i++)
        volumes->disks[i].volumes = volumes;
    free_space_open(first->disk);
    return 0;
}

void pools_start(struct volumes *volumes, uv_loop_t *loop)
{
    for (size_t i = 0; i < volumes->pool_count; i++) {
        struct pool *pool = &volumes->pools[i];
        if (i > 0)
            volumes->disks[i].jobs = jobs_new(loop);
        keeper_start(&volumes->disks[i], loop);
        uv_timer_init(loop, &pool->sweep.retry);
        uv_unref((uv_handle_t *)&pool->sweep.retry);
    }
    pool_watches_start(volumes, loop);
}

void pools_take_up(struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->pool_count; i++)
        roster_save(&volumes->pools[i], NULL, NULL);
    pool_sweep(volumes->pools);
    keeper_wake(volumes->pools->disk);
    pool_watches_look_first(volumes);
}

void pools_stop(struct volumes *volumes)
{
    pool_watches_stop(volumes);
    for (size_t i = 0; i < volumes->pool_count; i++) {
        keeper_stop(&volumes->disks[i]);
        volumes->pools[i].stopping = true;
        uv_close((uv_handle_t *)&volumes->pools[i].sweep.retry, NULL);
    }
}

void pools_close(struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->pool_count; i++) {
        struct disk *disk = &volumes->disks[i];
        if (disk->pool_count)
            fd_close(&disk->facts.fd);
        if (i > 0 && disk->jobs)
            jobs_free(disk->jobs);
    }
    POOLS_FOREACH (pool, volumes) {
        pool_watch_free(pool);
        if (pool->disk)
            store_close(&pool->store);
        if (pool->settings.file_bytes && pool->is_configured && pool->state != POOL_ABSENT)
            pool_file_unmount(&pool->settings);
        arrivals_forget(pool);
        roster_free(&pool->roster);
        arena_free(&pool->arena);
    }
    free(volumes->disks);
    free(volumes->pools);
}
