// wrap: clock_gettime
#include "unit.h"

#include <time.h>

#include "backup/moment.h"

enum { THEN = 1767225600, UPTIME_THEN = 500 };

static time_t wall_seconds, uptime_seconds;

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
    *ret = (struct timespec){clock == CLOCK_REALTIME ? wall_seconds : uptime_seconds};
    return 0;
}

static void a_wrong_clock_never_makes_a_moment_younger(void **state)
{
    static const struct {
        const char *name, *boot;
        int64_t wall_passed, uptime, age;
        bool is_known;
    } cases[] = {
        {"both clocks agree", "first", 100, 600, 100, true},
        {"the clock has stepped back", "first", -9000, 600, 100, true},
        {"the clock has stepped on", "first", 9000, 600, 9000, true},
        {"after a reboot", "second", 100, 30, 100, true},
        {"after a reboot with a clock that stood still", "second", 29, 30, 30, false},
        {"after a reboot into 1970", "second", 30 - THEN, 30, 30, false},
    };
    auto_arena struct arena arena = {0};
    struct json *moment = json_new(&arena, JSON_OBJECT);
    wall_seconds = THEN;
    uptime_seconds = UPTIME_THEN;
    moment_set(&arena, moment, "first");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        wall_seconds = THEN + cases[i].wall_passed;
        uptime_seconds = cases[i].uptime;
        int64_t age_ms = moment_age_ms(moment, cases[i].boot);
        if (age_ms != cases[i].age * 1000 || moment_is_within(moment, cases[i].boot, age_ms - 1) ||
            moment_is_within(moment, cases[i].boot, age_ms) != cases[i].is_known)
            fail_msg("%s: the age is %ld ms", cases[i].name, (long)age_ms);
    }
}

static void a_damaged_moment_has_no_age_or_a_possible_one(void **state)
{
    auto_arena struct arena arena = {0};
    wall_seconds = THEN;
    uptime_seconds = UPTIME_THEN;
    assert_int_equal(moment_age_ms(NULL, "a"), -1);
    assert_false(moment_is_within(json_build(&arena, "{at: never}"), "a", INT64_MAX));
    const char *const template = "{at: '2200-01-01T00:00:00Z', boot: a, uptimeMs: %ld}";
    assert_int_equal(moment_age_ms(json_build(&arena, template, INT64_MAX), "a"), 0);
    assert_int_equal(moment_age_ms(json_build(&arena, template, -INT64_MAX), "a"),
                     UPTIME_THEN * 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_clock_never_makes_a_moment_younger),
        cmocka_unit_test(a_damaged_moment_has_no_age_or_a_possible_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
