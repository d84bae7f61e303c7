#include "volume/survey.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/waiters.h"
#include "volume/health.h"
#include "volume/inline_volume.h"
#include "volume/usage.h"

// The results of the checks are kept the longer, the more they cost.
enum { FRESH_PER_MS = 10, FRESH_MOST_MS = 2000 };
enum { WALK_TIMEOUT_MS = 1000, CHECK_TIMEOUT_MS = 3000 };

static void answer(struct survey *survey)
{
    uv_timer_stop(&survey->timeout);
    waiters_answer(&survey->waiters);
}

static void answer_when_due(uv_timer_t *timer)
{
    struct survey *survey = CONTAINER_OF(timer, struct survey, timeout);
    if (!survey->waiters.first)
        return;
    int64_t timeout_ms =
        survey->next_to_check || survey->space_readings || survey->is_checking_inline
            ? CHECK_TIMEOUT_MS
        : survey->is_measuring ? WALK_TIMEOUT_MS
                               : 0;
    int64_t left_ms = survey->asked_ms + timeout_ms - clock_steady_ms();
    if (left_ms > 0)
        uv_timer_start(timer, answer_when_due, left_ms, 0);
    else
        answer(survey);
}

static void measure_next(struct volumes *volumes);

static void on_measured(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage, (void)err;
    struct volumes *volumes = context;
    volumes->survey.is_measuring = false;
    volumes->survey.measuring = NULL;
    measure_next(volumes);
    answer_when_due(&volumes->survey.timeout);
}

static void measure_next(struct volumes *volumes)
{
    struct survey *survey = &volumes->survey;
    struct item *item = LIST_FIRST(&survey->queue, struct item);
    if (!item || !volumes->loading.is_whole || survey->is_measuring || survey->is_stopped)
        return;
    list_remove(&survey->queue, &item->link);
    item->wants_survey = false;
    survey->is_measuring = true;
    survey->measuring = item;
    volume_measure(volumes, item->record->id, NULL, on_measured, volumes);
}

static void enqueue(struct survey *survey, struct item *item)
{
    if (!item->wants_survey)
        list_append(&survey->queue, &item->link);
    item->wants_survey = true;
}

void survey_forget(struct volumes *volumes, struct item *item)
{
    if (item->wants_survey)
        list_remove(&volumes->survey.queue, &item->link);
    if (volumes->survey.measuring == item)
        volumes->survey.measuring = NULL;
}

void survey_note_change(struct volumes *volumes, const char *id)
{
    struct item *item = item_find(volumes, ITEM_VOLUME, id);
    if (!item)
        return;
    if (volume_is_preallocated(item->record)) {
        // After its last pod it is still staged, which is the last chance to see how full it is.
        item->usable_bytes = 0;
        if (item->record->type->has_filesystem)
            volume_measure(volumes, id, NULL, NULL, NULL);
        return;
    }
    item->usage_expires_ms = 0;
    enqueue(&volumes->survey, item);
    measure_next(volumes);
}

// The volume that is being measured is left out, or frequent questions would keep its walk going
// for ever.
static void measure_where(struct volumes *volumes, bool (*is_due)(const struct item *item))
{
    MAP_FOREACH (struct item, item, &volumes->items[ITEM_VOLUME])
        if (item != volumes->survey.measuring && is_due(item))
            enqueue(&volumes->survey, item);
    measure_next(volumes);
}

void survey_measure_stale(struct volumes *volumes)
{
    measure_where(volumes, usage_is_stale);
}

void volumes_measure_stale(struct volumes *volumes)
{
    survey_measure_stale(volumes);
    POOLS_FOREACH (pool, volumes) {
        pool_refresh_space(pool, NULL, NULL);
        if (pool_is_present(pool))
            kept_measure_if_rested(pool->disk);
    }
}

static void check_next(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage, (void)err;
    struct volumes *volumes = context;
    struct survey *survey = &volumes->survey;
    while (!survey->is_stopped && *survey->next_to_check) {
        const struct record *volume = volumes_find(volumes, ITEM_VOLUME, *survey->next_to_check++);
        if (volume && usage_measure_quickly(volumes, volume, check_next, volumes))
            return;
    }
    survey->next_to_check = NULL;
    arena_free(&survey->ids);
    int64_t now_ms = clock_steady_ms(),
            fresh_ms = (now_ms - survey->checks_began_ms) * FRESH_PER_MS;
    survey->checks_expire_ms = now_ms + (fresh_ms < FRESH_MOST_MS ? fresh_ms : FRESH_MOST_MS);
    answer_when_due(&survey->timeout);
}

static void on_data_checked(void *volumes)
{
    check_next(volumes, NULL, NULL);
}

static void begin_checks(struct volumes *volumes)
{
    struct survey *survey = &volumes->survey;
    const struct map *items = &volumes->items[ITEM_VOLUME];
    const char **id = arena_alloc(&survey->ids, (items->count + 1) * sizeof *id);
    survey->next_to_check = id;
    survey->checks_began_ms = clock_steady_ms();
    MAP_FOREACH (const struct item, item, items)
        *id++ = arena_strdup(&survey->ids, item->record->id);
    health_check_data(volumes, on_data_checked, volumes);
}

static void on_inline_volumes_checked(void *context)
{
    struct volumes *volumes = context;
    volumes->survey.is_checking_inline = false;
    answer_when_due(&volumes->survey.timeout);
}

static void on_space_read(void *context)
{
    struct volumes *volumes = context;
    volumes->survey.space_readings--;
    answer_when_due(&volumes->survey.timeout);
}

void survey_refresh(struct volumes *volumes, void (*done)(void *context), void *context)
{
    if (!volumes || volumes->survey.is_stopped) {
        done(context);
        return;
    }
    struct survey *survey = &volumes->survey;
    int64_t now_ms = clock_steady_ms();
    if (!survey->waiters.first)
        survey->asked_ms = now_ms;
    waiters_add(&survey->waiters, done, context);
    // First, since it never ends inside its call, and so keeps the others from answering early.
    if (!survey->space_readings) {
        survey->reading_began_ms = now_ms;
        POOLS_FOREACH (pool, volumes) {
            if (!pool_is_present(pool))
                continue;
            survey->space_readings++;
            pool_refresh_space(pool, on_space_read, volumes);
        }
    }
    if (!survey->is_checking_inline) {
        survey->is_checking_inline = true;
        inline_volumes_check(volumes, on_inline_volumes_checked, volumes);
    }
    if (!survey->next_to_check && now_ms >= survey->checks_expire_ms)
        begin_checks(volumes);
    // The quick checks read the quotas.
    measure_where(volumes, usage_needs_walk);
    answer_when_due(&survey->timeout);
}

int64_t survey_overrun_ms(const struct volumes *volumes)
{
    const struct survey *survey = &volumes->survey;
    int64_t now_ms = clock_steady_ms(), running_ms = inline_volumes_checking_ms(volumes);
    if (survey->next_to_check)
        running_ms = MAX(running_ms, now_ms - survey->checks_began_ms);
    if (survey->space_readings)
        running_ms = MAX(running_ms, now_ms - survey->reading_began_ms);
    return running_ms > WALK_TIMEOUT_MS ? running_ms : 0;
}

void survey_start(struct volumes *volumes, uv_loop_t *loop)
{
    uv_timer_init(loop, &volumes->survey.timeout);
}

void survey_stop(struct volumes *volumes)
{
    struct survey *survey = &volumes->survey;
    if (survey->is_stopped)
        return;
    survey->is_stopped = true;
    answer(survey);
    uv_close((uv_handle_t *)&survey->timeout, NULL);
}
