#include "admin/survey.h"

#include "base/clock.h"

enum { FRESH_MS = 2000, PATIENCE_MS = 1000 };

struct waiter {
    void (*done)(void *context);
    void *context;
    struct list_link link;
};

struct survey {
    struct volumes *volumes;
    uv_timer_t patience; // runs while there are waiters
    struct list waiters;
    struct arena arena;
    const char **next_id; // NULL between rounds
    int64_t stale_at_ms;
    bool stopped;
};

struct survey *survey_new(uv_loop_t *loop, struct volumes *volumes)
{
    struct survey *survey = xzalloc(sizeof *survey);
    survey->volumes = volumes;
    uv_timer_init(loop, &survey->patience);
    survey->patience.data = survey;
    return survey;
}

static void answer(uv_timer_t *timer)
{
    struct survey *survey = timer->data;
    struct list waiters = survey->waiters;
    survey->waiters = (struct list){0};
    uv_timer_stop(timer);
    LIST_FOREACH (struct waiter, waiter, &waiters) {
        waiter->done(waiter->context);
        free(waiter);
    }
}

static void measure_next(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage;
    (void)err;
    struct survey *survey = context;
    if (!survey->stopped && *survey->next_id) {
        volume_measure(survey->volumes, *survey->next_id++, NULL, measure_next, survey);
        return;
    }
    survey->next_id = NULL;
    survey->stale_at_ms = clock_steady_ms() + FRESH_MS;
    arena_free(&survey->arena);
    answer(&survey->patience);
}

static void start_round(struct survey *survey)
{
    auto_arena struct arena scratch = {0};
    const struct record **volumes = volumes_list(survey->volumes, ITEM_VOLUME, &scratch);
    size_t count = 0;
    while (volumes[count])
        count++;
    survey->next_id = arena_alloc(&survey->arena, (count + 1) * sizeof *survey->next_id);
    for (size_t i = 0; i < count; i++)
        survey->next_id[i] = arena_strdup(&survey->arena, volumes[i]->id);
    measure_next(survey, NULL, NULL);
}

void survey_refresh(struct survey *survey, void (*done)(void *context), void *context)
{
    if (!survey || survey->stopped || clock_steady_ms() < survey->stale_at_ms) {
        done(context);
        return;
    }
    if (!survey->waiters.first)
        uv_timer_start(&survey->patience, answer, PATIENCE_MS, 0);
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.done = done, .context = context};
    list_append(&survey->waiters, &waiter->link);
    if (!survey->next_id)
        start_round(survey);
}

void survey_stop(struct survey *survey)
{
    survey->stopped = true;
    answer(&survey->patience);
    uv_close((uv_handle_t *)&survey->patience, NULL);
}

void survey_free(struct survey *survey)
{
    free(survey);
}
