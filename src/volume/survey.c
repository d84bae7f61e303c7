#include "volume/survey.h"

#include "base/clock.h"
#include "volume/health.h"
#include "volume/usage.h"

// The results of the checks are kept the longer, the more they cost.
enum { FRESH_PER_MS = 10, FRESH_MOST_MS = 2000 };
enum { WALK_TIMEOUT_MS = 1000, CHECK_TIMEOUT_MS = 3000 };

struct waiter {
    void (*done)(void *context);
    void *context;
    struct list_link link;
};

// One pass over the volumes.
struct round {
    struct arena arena;
    const char **next_id; // NULL between rounds
};

struct survey {
    struct volumes *volumes;
    uv_timer_t timeout; // runs while there are waiters
    struct list waiters;
    struct round checks, walks;
    int64_t asked_ms; // by the first of the waiters
    int64_t checks_began_ms, stale_at_ms;
    bool stopped;
};

struct survey *survey_new(uv_loop_t *loop, struct volumes *volumes)
{
    struct survey *survey = xzalloc(sizeof *survey);
    survey->volumes = volumes;
    uv_timer_init(loop, &survey->timeout);
    survey->timeout.data = survey;
    return survey;
}

static void answer(struct survey *survey)
{
    struct list waiters = survey->waiters;
    survey->waiters = (struct list){0};
    uv_timer_stop(&survey->timeout);
    LIST_FOREACH (struct waiter, waiter, &waiters) {
        waiter->done(waiter->context);
        free(waiter);
    }
}

static void answer_when_due(uv_timer_t *timer)
{
    struct survey *survey = timer->data;
    int64_t timeout_ms = survey->checks.next_id  ? CHECK_TIMEOUT_MS
                         : survey->walks.next_id ? WALK_TIMEOUT_MS
                                                 : 0;
    int64_t left_ms = survey->asked_ms + timeout_ms - clock_steady_ms();
    if (left_ms > 0 && survey->waiters.first)
        uv_timer_start(timer, answer_when_due, left_ms, 0);
    else
        answer(survey);
}

static void round_begin(struct round *round, const struct volumes *volumes)
{
    size_t count = 0;
    for (size_t at = 0; volumes_next(volumes, ITEM_VOLUME, &at);)
        count++;
    round->next_id = arena_alloc(&round->arena, (count + 1) * sizeof *round->next_id);
    for (size_t i = 0, at = 0; i < count; i++)
        round->next_id[i] =
            arena_strdup(&round->arena, volumes_next(volumes, ITEM_VOLUME, &at)->id);
}

// NULL ends the round.
static const struct record *round_next(struct round *round, const struct survey *survey)
{
    while (!survey->stopped && *round->next_id) {
        const struct record *volume = volumes_find(survey->volumes, ITEM_VOLUME, *round->next_id++);
        if (volume)
            return volume;
    }
    round->next_id = NULL;
    arena_free(&round->arena);
    return NULL;
}

static void walk_next(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage;
    (void)err;
    struct survey *survey = context;
    for (const struct record *volume; (volume = round_next(&survey->walks, survey));)
        if (usage_needs_walk(survey->volumes, volume)) {
            volume_measure(survey->volumes, volume->id, NULL, walk_next, survey);
            return;
        }
    answer_when_due(&survey->timeout);
}

static void check_next(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage;
    (void)err;
    struct survey *survey = context;
    for (const struct record *volume; (volume = round_next(&survey->checks, survey));)
        if (usage_measure_quickly(survey->volumes, volume, check_next, survey))
            return;
    int64_t now_ms = clock_steady_ms(),
            fresh_ms = (now_ms - survey->checks_began_ms) * FRESH_PER_MS;
    survey->stale_at_ms = now_ms + (fresh_ms < FRESH_MOST_MS ? fresh_ms : FRESH_MOST_MS);
    answer_when_due(&survey->timeout);
}

static void data_checked(void *survey)
{
    check_next(survey, NULL, NULL);
}

void survey_refresh(struct survey *survey, void (*done)(void *context), void *context)
{
    if (!survey || survey->stopped) {
        done(context);
        return;
    }
    int64_t now_ms = clock_steady_ms();
    if (!survey->waiters.first)
        survey->asked_ms = now_ms;
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.done = done, .context = context};
    list_append(&survey->waiters, &waiter->link);
    if (!survey->checks.next_id && now_ms >= survey->stale_at_ms) {
        survey->checks_began_ms = now_ms;
        round_begin(&survey->checks, survey->volumes);
        health_check_data(survey->volumes, data_checked, survey);
    }
    if (!survey->walks.next_id) {
        round_begin(&survey->walks, survey->volumes);
        walk_next(survey, NULL, NULL);
    }
    answer_when_due(&survey->timeout);
}

int64_t survey_overrun_ms(const struct survey *survey)
{
    int64_t running_ms = survey->checks.next_id ? clock_steady_ms() - survey->checks_began_ms : 0;
    return running_ms > WALK_TIMEOUT_MS ? running_ms : 0;
}

void survey_stop(struct survey *survey)
{
    survey->stopped = true;
    answer(survey);
    uv_close((uv_handle_t *)&survey->timeout, NULL);
}

void survey_free(struct survey *survey)
{
    free(survey);
}
