#include "unit.h"

#include "base/clock.h"
#include "base/memory.h"
#include "codec/times.h"
#include "seeded.h"

static void times_are_read_with_fractions_and_zones(void **state)
{
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"1970-01-01T00:00:00Z", 0},
        {"2001-09-09T01:46:40Z", 1000000000 * NS_PER_SECOND},
        {"2001-09-09T07:16:40+05:30", 1000000000 * NS_PER_SECOND},
        {"2001-09-08T17:46:40-08:00", 1000000000 * NS_PER_SECOND},
        {"2000-02-29T00:00:00Z", 951782400 * NS_PER_SECOND},
        {"2038-01-19T03:14:08Z", 2147483648 * NS_PER_SECOND},
        {"1970-01-01T00:00:01.5Z", 1500000000},
        {"1970-01-01T00:00:00.1234567899Z", 123456789},
        {"1969-12-31T23:59:59.5Z", -500000000},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t ns = -1;
        if (!time_parse(cases[i].text, &ns) || ns != cases[i].ns)
            fail_msg("%s gave %ld", cases[i].text, ns);
    }
}

static void other_times_are_refused(void **state)
{
    static const char *const cases[] = {NULL,
                                        "",
                                        "2026-01-02",
                                        "2026-01-02T03:04:05",
                                        "2026-01-02T03:04:05Zx",
                                        "2026-13-02T03:04:05Z",
                                        "2026-02-30T03:04:05Z",
                                        "2026-01-02T24:04:05Z",
                                        "2026-01-02T03:04:05.Z",
                                        "2026-01-02T03:04:05+05",
                                        "9999-01-01T00:00:00Z",
                                        "0001-01-01T00:00:00Z"};
    int64_t ns;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (time_parse(cases[i], &ns))
            fail_msg("accepted \"%s\"", cases[i]);
}

static void any_time_survives_formatting(void **state)
{
    assert_string_equal(time_format(1999999999).text, "1970-01-01T00:00:01Z");
    assert_string_equal(time_format_micro(6999).text, "1970-01-01T00:00:00.000006Z");
    assert_string_equal(time_format_micro(-1000).text, "1969-12-31T23:59:59.999999Z");
    for (uint64_t seed = 1, round = 0; round < 10000; round++) {
        int64_t ns = (int64_t)seeded_next(&seed) / 2000 * 1000, read = 0;
        assert_true(time_parse(time_format_micro(ns).text, &read));
        assert_int_equal(read, ns);
    }
}

static void the_time_of_a_file_survives_in_any_year_of_four_digits(void **state)
{
    const int64_t first = -62167219200, last = 253402300799;
    assert_string_equal(timespec_format((struct timespec){-1, 1}).text,
                        "1969-12-31T23:59:59.000000001Z");
    assert_string_equal(timespec_format((struct timespec){INT64_MIN, 0}).text,
                        "0000-01-01T00:00:00.000000000Z");
    assert_string_equal(timespec_format((struct timespec){INT64_MAX, 999999999}).text,
                        "9999-12-31T23:59:59.999999999Z");
    for (uint64_t seed = 1, round = 0; round < 10000; round++) {
        struct timespec time = {first + (int64_t)seeded_below(&seed, last - first + 1),
                                (long)seeded_below(&seed, NS_PER_SECOND)},
                        read;
        assert_true(timespec_parse(timespec_format(time).text, &read));
        assert_memory_equal(&read, &time, sizeof time);
    }
}

static void durations_are_read(void **state)
{
    static const struct {
        const char *text;
        int64_t ms; // negative if it is refused
    } cases[] = {
        {"0", 0},
        {"250ms", 250},
        {"90s", 90000},
        {"1h30m", 5400000},
        {"2d1m1ms", 172860001},
        {"", -1},
        {NULL, -1},
        {"60", -1},
        {"s", -1},
        {"-1s", -1},
        {"1.5s", -1},
        {"1 s", -1},
        {"1min", -1},
        {"1h30", -1},
        {"99999999999999999999d", -1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t ms = -1;
        if (duration_parse(cases[i].text, &ms) != (cases[i].ms >= 0) || ms != cases[i].ms)
            fail_msg("\"%s\" gave %ld", cases[i].text, ms);
    }
}

static void ages_use_one_unit(void **state)
{
    assert_string_equal(duration_human(-5000).text, "0s");
    assert_string_equal(duration_human(119999).text, "119s");
    assert_string_equal(duration_human(120000).text, "2m");
    assert_string_equal(duration_human(30 * 3600000).text, "30h");
    assert_string_equal(duration_human(INT64_C(400) * 86400000).text, "400d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_with_fractions_and_zones),
        cmocka_unit_test(other_times_are_refused),
        cmocka_unit_test(any_time_survives_formatting),
        cmocka_unit_test(the_time_of_a_file_survives_in_any_year_of_four_digits),
        cmocka_unit_test(durations_are_read),
        cmocka_unit_test(ages_use_one_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
