#include "volume/loading.h"

#include "base/str.h"
#include "base/waiters.h"
#include "store/kept_files.h"
#include "volume/ops/arrivals.h"
#include "volume/sequence.h"

static void read_all(struct job *job)
{
    struct volumes *volumes = CONTAINER_OF(job, struct volumes, loading.job);
    struct loading *loading = &volumes->loading;
    const struct store *store = &volumes->pools->store;
    struct err err;
    if (pool_contents_read(store, &loading->contents, &err) < 0)
        loading->failure = err;
    loading->running_time_ms = running_time_read(store);
    sequence_read_assumed(store, &loading->assumed_order);
}

static void enter_all(struct job *job)
{
    struct volumes *volumes = CONTAINER_OF(job, struct volumes, loading.job);
    struct loading *loading = &volumes->loading;
    loading->is_running = false;
    loading->is_whole = !loading->failure.code && !volumes->stopping;
    if (loading->is_whole) {
        pool_contents_enter(volumes->pools, &loading->contents);
        kept_resume_clock(volumes, loading->running_time_ms);
        sequence_load(volumes, &loading->assumed_order);
        links_check_all(volumes);
        survey_measure_stale(volumes);
        pools_take_up(volumes);
        arrivals_settle(volumes);
    }
    pool_contents_free(&loading->contents);
    buf_free(&loading->assumed_order);
    waiters_answer(&loading->waiters);
}

void loading_start(struct volumes *volumes)
{
    volumes->loading.is_running = true;
    volumes->loading.job = (struct job){.run = read_all, .done = enter_all};
    jobs_submit(volumes->jobs, JOB_BACKGROUND, &volumes->loading.job);
}

int volumes_finish_loading(struct volumes *volumes, uv_loop_t *loop, struct err *err)
{
    const struct loading *loading = &volumes->loading;
    while (loading->is_running)
        uv_run(loop, UV_RUN_ONCE);
    if (loading->failure.code)
        *err = loading->failure;
    return loading->failure.code;
}

bool volumes_are_loading(const struct volumes *volumes)
{
    return volumes->loading.is_running;
}

bool volumes_can_serve(const struct volumes *volumes, const char *mounted_id)
{
    return volumes->loading.is_whole || item_find(volumes, ITEM_VOLUME, mounted_id);
}

// Reading one volume's record ahead of the others.
struct early_read {
    struct job job;
    struct volumes *volumes;
    char *id;
    struct record *record;
    void (*done)(void *context);
    void *context;
};

// An inline volume is made and erased by its mounts, which takes the whole account of space.
static void read_one(struct job *job)
{
    struct early_read *read = CONTAINER_OF(job, struct early_read, job);
    auto_arena struct arena arena = {0};
    struct record record;
    struct err ignored;
    if (str_eq(volume_id_for(&arena, read->id), read->id) &&
        store_read(&read->volumes->pools->store, ITEM_VOLUME, read->id, &arena, &record,
                   &ignored) == 0 &&
        !record.ephemeral)
        read->record = record_duplicate(&record);
}

static void enter_one(struct job *job)
{
    auto_free struct early_read *read = CONTAINER_OF(job, struct early_read, job);
    struct volumes *volumes = read->volumes;
    if (read->record && volumes_are_loading(volumes) && !item_find(volumes, ITEM_VOLUME, read->id))
        item_take(volumes, volumes->pools, read->record)->record_is_inherited = true;
    else
        free(read->record);
    if (volumes_are_loading(volumes) && !volumes_can_serve(volumes, read->id))
        waiters_add(&volumes->loading.waiters, read->done, read->context);
    else
        read->done(read->context);
    free(read->id);
}

void volumes_await_loading(struct volumes *volumes, const char *mounted_id,
                           void (*done)(void *context), void *context)
{
    if (str_empty(mounted_id)) {
        waiters_add(&volumes->loading.waiters, done, context);
        return;
    }
    struct early_read *read = xmalloc(sizeof *read);
    *read = (struct early_read){.job = {.run = read_one, .done = enter_one},
                                .volumes = volumes,
                                .id = xstrdup(mounted_id),
                                .done = done,
                                .context = context};
    jobs_submit(volumes->jobs, JOB_SHORT, &read->job);
}
