#include "unit.h"

#include "backup/schedule.h"
#include "base/str.h"
#include "seeded.h"

#define HOUR INT64_C(3600000)
#define DAY (24 * HOUR)

// 22:00-02:00
static const struct backup_settings nightly = {.interval_ms = DAY, .window = {22 * HOUR, 4 * HOUR}};

static const char *store_id(struct arena *arena, uint64_t *seed)
{
    return arena_printf(arena, "%016llx", (unsigned long long)seeded_next(seed));
}

static void stores_spread_over_the_interval_and_each_keeps_its_time(void **state)
{
    const struct backup_settings settings = {.interval_ms = DAY};
    auto_arena struct arena arena = {0};
    int in_hour[24] = {0};
    for (uint64_t seed = 1, round = 0; round < 2400; round++) {
        const char *store = store_id(&arena, &seed);
        int64_t now = (int64_t)seeded_below(&seed, round % 2 ? DAY : 30000 * DAY);
        int64_t start = now - schedule_ms_into_interval(&settings, store, now);
        assert_true(start <= now && now < start + DAY);
        assert_int_equal(schedule_ms_into_interval(&settings, store, start + 9 * DAY), 0);
        assert_int_equal(schedule_ms_into_interval(&settings, store, start - 1), DAY - 1);
        in_hour[(start + DAY) % DAY / HOUR]++;
    }
    for (size_t hour = 0; hour < ARRAY_LEN(in_hour); hour++)
        assert_in_range(in_hour[hour], 60, 140);
}

static void every_store_starts_in_the_first_half_of_the_window(void **state)
{
    auto_arena struct arena arena = {0};
    struct backup_settings settings = nightly;
    for (uint64_t seed = 1, round = 0; round < 1000; round++) {
        settings.interval_ms = round % 2 ? DAY : 7 * DAY;
        int64_t now = (int64_t)seeded_below(&seed, 30000 * DAY);
        int64_t start = now - schedule_ms_into_interval(&settings, store_id(&arena, &seed), now);
        assert_in_range(schedule_ms_left_in_window(&settings, start), 2 * HOUR, 4 * HOUR);
    }
}

static void a_window_may_cross_midnight(void **state)
{
    static const int64_t cases[][2] = {{22 * HOUR - 1, 0}, {22 * HOUR, 4 * HOUR}, {0, 2 * HOUR},
                                       {2 * HOUR - 1, 1},  {2 * HOUR, 0},         {12 * HOUR, 0}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        for (int64_t day = 0; day <= 20000; day += 20000)
            assert_int_equal(schedule_ms_left_in_window(&nightly, day * DAY + cases[i][0]),
                             cases[i][1]);
    assert_int_equal(schedule_ms_left_in_window(&(struct backup_settings){0}, 5), INT64_MAX);
}

static void the_daemon_looks_soon_and_often_enough(void **state)
{
    auto_arena struct arena arena = {0};
    const struct backup_settings quick = {.interval_ms = 1000};
    assert_int_equal(schedule_tick_ms(&nightly), 60000);
    assert_int_equal(schedule_tick_ms(&quick), 250);
    int late = 0;
    for (uint64_t seed = 1, round = 0; round < 100; round++) {
        const char *store = store_id(&arena, &seed);
        assert_in_range(schedule_first_delay_ms(&nightly, store), 0, 5 * 60000);
        assert_in_range(schedule_first_delay_ms(&quick, store), 0, 10);
        late += schedule_first_delay_ms(&nightly, store) > 150000;
    }
    assert_in_range(late, 30, 70);
}

static void each_repository_has_its_own_directory_in_the_store(void **state)
{
    auto_arena struct arena arena = {0};
    const char *name = str_after(backup_directory_of(&arena, "/mnt/../a"), "backup/");
    assert_true(strlen(name) == 16 && strspn(name, "0123456789abcdef") == 16);
    assert_string_not_equal(backup_directory_of(&arena, "/a"), backup_directory_of(&arena, "/b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stores_spread_over_the_interval_and_each_keeps_its_time),
        cmocka_unit_test(every_store_starts_in_the_first_half_of_the_window),
        cmocka_unit_test(a_window_may_cross_midnight),
        cmocka_unit_test(the_daemon_looks_soon_and_often_enough),
        cmocka_unit_test(each_repository_has_its_own_directory_in_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
