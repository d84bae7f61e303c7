#include "backup/schedule.h"

#include <sys/param.h>

#include "base/str.h"

#define DAY_MS (INT64_C(24) * 60 * 60 * 1000)

enum {
    SHORTEST_TICK_MS = 250,
    LONGEST_TICK_MS = 60 * 1000,
    LONGEST_FIRST_DELAY_MS = 5 * 60 * 1000
};

static int64_t spread_over(int64_t ms, const char *store_id)
{
    return (int64_t)(str_hash(store_id) % (uint64_t)MAX(ms, 1));
}

static int64_t modulo(int64_t value, int64_t period)
{
    return (value % period + period) % period;
}

// With a window, every box starts in its first half, and so has at least the other half.
int64_t schedule_ms_into_interval(const struct backup_settings *settings, const char *store_id,
                                  int64_t now_ms)
{
    const struct backup_window *window = &settings->window;
    int64_t span_ms = window->length_ms ? window->length_ms / 2 : settings->interval_ms;
    return modulo(now_ms - window->start_ms - spread_over(span_ms, store_id),
                  settings->interval_ms);
}

int64_t schedule_ms_left_in_window(const struct backup_settings *settings, int64_t now_ms)
{
    const struct backup_window *window = &settings->window;
    return window->length_ms ? MAX(window->length_ms - modulo(now_ms - window->start_ms, DAY_MS), 0)
                             : INT64_MAX;
}

int64_t schedule_first_delay_ms(const struct backup_settings *settings, const char *store_id)
{
    return spread_over(MIN(settings->interval_ms / 256, LONGEST_FIRST_DELAY_MS), store_id);
}

int64_t schedule_tick_ms(const struct backup_settings *settings)
{
    return MAX(SHORTEST_TICK_MS, MIN(settings->interval_ms / 256, LONGEST_TICK_MS));
}

const char *backup_directory_of(struct arena *arena, const char *repository)
{
    return arena_printf(arena, BACKUP_DIRECTORY "/%016llx",
                        (unsigned long long)str_hash(str_or(repository, "")));
}
