#include "volume/pool_watch.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "base/waiters.h"
#include "host/mount/filesystem.h"
#include "host/remedy.h"
#include "volume/operation.h"
#include "volume/ops/arrivals.h"
#include "volume/pool_contents.h"
#include "volume/pool_place.h"
#include "volume/stale_mounts.h"

enum {
    LOOK_EVERY_MS = 5000,
    AWAIT_USERS_MS = 100,
    OVERDUE_AFTER_MS = 3000,
    // systemd unmounts a vanished disk too. Were Orlop first, that would hit the automount beneath.
    DETACH_AFTER_MS = 8000,
    // Long enough to format a file or to replay its log, and well within systemd's patience.
    AWAIT_OPENING_MS = 30 * 1000,
};

// One look at a pool, on a worker.
struct pool_look {
    struct job job;
    struct pool *pool;
    bool opens, is_awaited;
    bool seeks_stale_mounts, grows;
    struct pool_place place;
    struct arena arena;
    // Of a pool that was lost. Closing the last descriptor unmounts its disk, which may block.
    struct store *lost_store;
    int lost_disk_fd, spare_fd;

    struct pool_findings findings;
    // Of a pool that it has opened.
    struct store store;
    struct disk_facts disk;
    const char *mount_point;
    struct space_reading space;
    struct pool_contents contents;
};

static void inspect(struct pool_look *look, const struct store *store)
{
    const struct pool_place *place = &look->place;
    struct pool_findings *findings = &look->findings;
    findings->faults = filesystem_faults(place->store_path, STORE_IDENTITY_FILE);
    if (look->seeks_stale_mounts)
        findings->stale_volumes = stale_mounts_find(store, &findings->arena);
    findings->file_is_gone = place->settings->file_bytes && pool_file_is_gone(place->settings);
    if (look->grows && !findings->file_is_gone &&
        pool_file_grow(place->settings, &place->host, &findings->file, &findings->growth_failure) ==
            0)
        findings->growth_failure.code = 0;
}

static int open_pool(struct pool_look *look, struct err *err)
{
    if (pool_place_open(&look->place, &look->store, err) < 0)
        return err_code(err);
    // A dead filesystem may still answer from its cache.
    int r = pool_place_check(&look->place, &look->store, err);
    if (r == 0)
        r = disk_facts_read(look->store.root_fd, &look->disk, err);
    if (r == 0)
        r = pool_contents_read(&look->store, &look->contents, err);
    if (r < 0) {
        fd_close(&look->disk.fd);
        store_close(&look->store);
        return r;
    }
    inspect(look, &look->store);
    look->mount_point = pool_place_mount_point(&look->place, &look->arena);
    look->space = free_space_read_at(look->disk.fd);
    return 0;
}

static void look_run(struct job *job)
{
    struct pool_look *look = CONTAINER_OF(job, struct pool_look, job);
    const struct pool *pool = look->pool;
    struct err err;
    fd_close(&look->lost_disk_fd);
    fd_close(&look->spare_fd);
    if (look->lost_store)
        store_close(look->lost_store);
    int r =
        look->opens ? open_pool(look, &err) : pool_place_check(&look->place, &pool->store, &err);
    if (r < 0) {
        remedy_append(&err);
        look->findings.absence = err;
    } else if (!look->opens) {
        inspect(look, &pool->store);
    }
}

static void announce(struct volumes *volumes)
{
    links_update(volumes);
    arrivals_settle(volumes);
    if (volumes->observer.pools_changed)
        volumes->observer.pools_changed(volumes->observer.context);
}

// A pool that has been given another name is still known under the old one.
static void forget_old_names(const struct pool *pool)
{
    POOLS_FOREACH (other, pool->volumes)
        if (!other->is_configured && str_eq(other->roster.id, pool->store.id))
            pool_forget(other, NULL, NULL);
}

static void arrive(struct pool *pool, struct pool_look *look)
{
    pool->store = look->store;
    pool->disk = disk_join(pool->volumes, &look->disk);
    free_space_note(pool->disk, &look->space);
    free_space_refresh(pool->disk, NULL, NULL);
    pool->state = POOL_PRESENT;
    pool->stopping = false;
    pool_contents_enter(pool, &look->contents);
    roster_note_arrival(pool, look->mount_point);
    forget_old_names(pool);
    log_info("pool %s is in %s, on %s", pool->settings.name, pool->store_path,
             pool->disk->facts.type);
    pool_sweep(pool);
    keeper_wake(pool->disk);
    survey_measure_stale(pool->volumes);
    announce(pool->volumes);
}

static void depart(struct pool *pool, struct pool_look *look)
{
    roster_note_departure(pool);
    pool_contents_forget(pool);
    look->lost_disk_fd = disk_leave(pool->disk);
    look->lost_store = &pool->store;
    pool->disk = NULL;
    pool->state = POOL_ABSENT;
    announce(pool->volumes);
}

static void note_absence(struct pool *pool, const struct err *cause)
{
    struct pool_watch *watch = &pool->watch;
    enum pool_state before = pool->state;
    if (before != POOL_ABSENT || cause->code != watch->findings.absence.code)
        log_error("pool %s at %s is absent: %s", pool->settings.name, pool->settings.path,
                  cause->msg);
    if (before == POOL_ABSENT)
        return;
    watch->lost_ms = clock_steady_ms();
    roster_note_absence(pool);
    pool->state = before == POOL_PRESENT ? POOL_LEAVING : POOL_ABSENT;
    pool->stopping = true;
    operations_cancel_in(pool);
}

static void look_at(struct pool *pool);

static void on_timer(uv_timer_t *timer)
{
    look_at(CONTAINER_OF(timer, struct pool, watch.timer));
}

static bool is_awaited(const struct pool *pool)
{
    const struct pool_watch *watch = &pool->watch;
    return (watch->is_asked_for || (watch->look && watch->look->is_awaited)) &&
           !pool_overdue_ms(pool);
}

// A file has to leave room for what the pools beside it owe, so those are opened first.
static void go_on(struct volumes *volumes)
{
    bool is_looking = false, is_opening = false, is_opening_directory = false;
    POOLS_FOREACH (pool, volumes) {
        is_looking |= is_awaited(pool);
        is_opening |= pool->state == POOL_UNTRIED;
        is_opening_directory |= pool->state == POOL_UNTRIED && !pool->settings.file_bytes;
    }
    POOLS_FOREACH (pool, volumes)
        if (pool->state == POOL_UNTRIED && !(pool->settings.file_bytes && is_opening_directory))
            look_at(pool);
    if (!is_opening)
        waiters_answer(&volumes->watchers.opening_waiters);
    if (!is_looking)
        waiters_answer(&volumes->watchers.waiters);
}

static void take_findings(struct pool *pool, struct pool_look *look)
{
    struct pool_findings *findings = &pool->watch.findings;
    if (look->findings.absence.code)
        note_absence(pool, &look->findings.absence);
    if (!look->grows)
        look->findings.file = findings->file;
    if (!look->seeks_stale_mounts)
        look->findings.stale_volumes = NULL;
    arena_free(&findings->arena);
    *findings = look->findings;
}

static void look_done(struct job *job)
{
    auto_free struct pool_look *look = CONTAINER_OF(job, struct pool_look, job);
    struct pool *pool = look->pool;
    struct volumes *volumes = pool->volumes;
    bool was_untried = pool->state == POOL_UNTRIED, was_present = pool_is_present(pool);
    bool has_opened = look->opens && !look->findings.absence.code;
    pool->watch.look = NULL;
    take_findings(pool, look);
    if (has_opened && volumes->stopping)
        store_close(&look->store);
    else if (has_opened)
        arrive(pool, look);
    pool->watch.spare_fd = look->disk.fd;
    pool_contents_free(&look->contents);
    arena_free(&look->arena);
    if (volumes->stopping)
        return;
    if (was_untried && !has_opened)
        announce(volumes);
    arrivals_settle(volumes);
    roster_save(pool, NULL, NULL);
    uv_timer_start(&pool->watch.timer, on_timer, LOOK_EVERY_MS, 0);
    // The next look at a pool that has just been lost closes it, and gives the cause.
    pool->watch.is_asked_for |= was_present && !pool_is_present(pool) && look->is_awaited;
    if (pool->watch.is_asked_for || pool->state == POOL_LEAVING)
        look_at(pool);
    go_on(volumes);
}

static const struct neighbour *neighbours_of(const struct pool *pool, struct arena *arena)
{
    struct neighbour *all = arena_alloc(arena, pool->volumes->pool_count * sizeof *all), *end = all;
    POOLS_FOREACH (other, pool->volumes)
        if (other != pool && other->is_configured)
            *end++ = (struct neighbour){
                other->settings.name, other->settings.path,
                arena_strdup(arena, pool_is_default(other) ? other->store.id : other->roster.id),
                other->roster.is_known || pool_is_default(other)};
    return all;
}

// A pool that was given a new name while its disk was out is not new either.
static bool has_been_seen(const struct pool *pool)
{
    POOLS_FOREACH (each, pool->volumes)
        if (each->roster.is_known &&
            (each == pool ||
             (!each->is_configured && str_eq(each->settings.path, pool->settings.path))))
            return true;
    return false;
}

static struct file_host host_of(const struct volumes *volumes, struct arena *arena)
{
    struct disk_needs *disks = arena_alloc(arena, volumes->pool_count * sizeof *disks);
    struct file_host host = {volumes->options.reserve, disks, 0};
    POOLS_FOREACH (pool, volumes) {
        if (!pool_is_present(pool))
            continue;
        struct volumes_space space = pool_space(pool);
        disks[host.disk_count++] =
            (struct disk_needs){pool->disk->facts.device, space.reserve_bytes + space.owed_bytes};
    }
    return host;
}

static void look_at(struct pool *pool)
{
    struct volumes *volumes = pool->volumes;
    struct pool_watch *watch = &pool->watch;
    if (watch->look || volumes->stopping)
        return;
    bool is_asked_for = watch->is_asked_for;
    watch->is_asked_for = false;
    if (pool->state == POOL_LEAVING &&
        (pool->users || pool->sweep.running || disk_is_busy(pool->disk))) {
        uv_timer_start(&watch->timer, on_timer, AWAIT_USERS_MS, 0);
        return;
    }
    struct pool_look *look = watch->look = xmalloc(sizeof *look);
    bool opens = !pool_is_present(pool);
    *look = (struct pool_look){
        .job = {.run = look_run, .done = look_done},
        .pool = pool,
        .opens = opens,
        .is_awaited = is_asked_for,
        .seeks_stale_mounts = opens || strv_length(watch->findings.stale_volumes) > 0,
        .grows = pool->settings.file_bytes && (opens || watch->findings.growth_failure.code),
        .lost_disk_fd = -1,
        .spare_fd = fd_take(&watch->spare_fd),
        .disk.fd = -1};
    watch->began_ms = clock_steady_ms();
    if (pool->state == POOL_LEAVING)
        depart(pool, look);
    const struct pool *home = volumes->pools;
    // One that holds nothing gives way to another of this node, such as a disk that was forgotten.
    const char *id = roster_is_empty(&pool->roster) ? "" : pool->roster.id;
    look->place = (struct pool_place){
        .settings = &pool->settings,
        .store_path = pool->store_path,
        .identity = {home->store.id, has_been_seen(pool), arena_strdup(&look->arena, id),
                     home->store.root_fd},
        .last_mount_point = arena_strdup(&look->arena, pool->roster.mount_point),
        .neighbours = neighbours_of(pool, &look->arena),
        .may_detach =
            pool->state == POOL_ABSENT && watch->began_ms - watch->lost_ms >= DETACH_AFTER_MS,
        .default_device = home->disk->facts.device,
        .host = host_of(volumes, &look->arena)};
    uv_timer_stop(&watch->timer);
    jobs_submit(watch->jobs, JOB_SHORT, &look->job);
}

int64_t pool_overdue_ms(const struct pool *pool)
{
    int64_t running_ms = pool->watch.look ? clock_steady_ms() - pool->watch.began_ms : 0;
    return running_ms >= OVERDUE_AFTER_MS ? running_ms : 0;
}

static bool is_watched(const struct pool *pool)
{
    return pool->is_configured && !pool_is_default(pool);
}

static void stop_waiting(uv_timer_t *timer)
{
    waiters_answer(timer->data);
}

void volumes_refresh_pools(struct volumes *volumes, void (*done)(void *context), void *context)
{
    if (!volumes || volumes->watchers.is_stopped || volumes->pool_count == 1) {
        done(context);
        return;
    }
    if (!volumes->watchers.waiters.first)
        uv_timer_start(&volumes->watchers.timeout, stop_waiting, OVERDUE_AFTER_MS + AWAIT_USERS_MS,
                       0);
    waiters_add(&volumes->watchers.waiters, done, context);
    POOLS_FOREACH (pool, volumes) {
        pool->watch.is_asked_for = is_watched(pool);
        if (is_watched(pool) && pool->state != POOL_UNTRIED)
            look_at(pool);
    }
    go_on(volumes);
}

void volumes_await_pools(struct volumes *volumes, void (*done)(void *context), void *context)
{
    if (!volumes) {
        done(context);
        return;
    }
    waiters_add(&volumes->watchers.opening_waiters, done, context);
    uv_timer_start(&volumes->watchers.opening_timeout, stop_waiting, AWAIT_OPENING_MS, 0);
    go_on(volumes);
}

void pool_forget(struct pool *pool, void (*done)(void *context), void *context)
{
    if (pool->roster.is_known)
        log_info("forgot pool %s", pool->settings.name);
    roster_forget(pool);
    roster_save(pool, done, context);
    announce(pool->volumes);
}

static void init_timer(uv_loop_t *loop, uv_timer_t *timer, void *data)
{
    uv_timer_init(loop, timer);
    uv_unref((uv_handle_t *)timer);
    timer->data = data;
}

void pool_watches_start(struct volumes *volumes, uv_loop_t *loop)
{
    struct pool_watchers *watchers = &volumes->watchers;
    init_timer(loop, &watchers->timeout, &watchers->waiters);
    init_timer(loop, &watchers->opening_timeout, &watchers->opening_waiters);
    POOLS_FOREACH (pool, volumes) {
        if (!is_watched(pool))
            continue;
        pool->watch.jobs = jobs_new(loop);
        pool->watch.spare_fd = -1;
        init_timer(loop, &pool->watch.timer, NULL);
    }
}

void pool_watches_look_first(struct volumes *volumes)
{
    // The timer is in case a pool that it waits for hangs.
    POOLS_FOREACH (pool, volumes)
        if (is_watched(pool))
            uv_timer_start(&pool->watch.timer, on_timer, OVERDUE_AFTER_MS, 0);
    go_on(volumes);
}

void pool_watches_stop(struct volumes *volumes)
{
    struct pool_watchers *watchers = &volumes->watchers;
    POOLS_FOREACH (pool, volumes)
        if (is_watched(pool))
            uv_close((uv_handle_t *)&pool->watch.timer, NULL);
    uv_close((uv_handle_t *)&watchers->timeout, NULL);
    uv_close((uv_handle_t *)&watchers->opening_timeout, NULL);
    waiters_answer(&watchers->opening_waiters);
}

void pool_watch_free(struct pool *pool)
{
    if (pool->watch.jobs) {
        jobs_free(pool->watch.jobs);
        fd_close(&pool->watch.spare_fd);
    }
    arena_free(&pool->watch.findings.arena);
}
