#include "base/clock.h"
#include "codec/times.h"
#include "kube/name.h"
#include "model/timetable.h"
#include "unit.h"

#define HOUR_NS (3600 * NS_PER_SECOND)

static int64_t at(const char *text)
{
    int64_t ns = 0;
    assert_true(time_parse(text, &ns));
    return ns;
}

static struct timetable read_ok(struct schedule_annotations claim,
                                struct schedule_annotations class)
{
    struct timetable timetable;
    struct err err;
    assert_ok(timetable_read(&claim, &class, &timetable, &err), &err);
    return timetable;
}

static void the_claim_overrides_its_class_one_annotation_at_a_time(void **state)
{
    struct schedule_annotations none = {0}, class = {"6h", "02:30", "3", "slow"};
    assert_int_equal(read_ok(none, none).interval_ns, 0);
    assert_int_equal(read_ok((struct schedule_annotations){.keep = "4"}, none).interval_ns, 0);
    assert_int_equal(read_ok((struct schedule_annotations){.interval = "off"}, class).interval_ns,
                     0);

    struct timetable mixed = read_ok((struct schedule_annotations){.keep = "9"}, class);
    assert_int_equal(mixed.interval_ns, 6 * HOUR_NS);
    assert_int_equal(mixed.keep, 9);
    assert_string_equal(mixed.snapshot_class, "slow");

    struct timetable daily = read_ok((struct schedule_annotations){.at = "2:30"}, none);
    assert_int_equal(daily.interval_ns, 24 * HOUR_NS);
    assert_int_equal(daily.offset_ns, 5 * HOUR_NS / 2);
    assert_int_equal(daily.keep, 7);
}

static void a_bad_value_is_named(void **state)
{
    static const struct {
        struct schedule_annotations given;
        const char *named;
    } cases[] = {
        {{.interval = "daily"}, "interval"},
        {{.interval = "4s"}, "interval"},
        {{.interval = "367d"}, "interval"},
        {{.interval = "5500ms"}, "interval"},
        {{.at = "24:00"}, "/at"},
        {{.at = "02:30:00"}, "/at"},
        {{.at = "02:30:00+01:00"}, "/at"},
        {{.at = "01:00", .keep = "0"}, "keep"},
        {{.at = "01:00", .keep = "-1"}, "keep"},
        {{.at = "01:00", .keep = "1001"}, "keep"},
        {{.at = "01:00", .keep = "3 days"}, "keep"},
        {{.at = "01:00", .keep_min = "0"}, "keep-min"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct timetable timetable;
        struct err err;
        assert_int_equal(timetable_read(&cases[i].given, NULL, &timetable, &err), -EINVAL);
        assert_contains(err.msg, cases[i].named);
        assert_int_equal(timetable.interval_ns, 0);
    }
}

static void slots_align_to_the_time_of_day_even_in_1970(void **state)
{
    struct timetable daily = {.interval_ns = 24 * HOUR_NS, .offset_ns = 2 * HOUR_NS};
    assert_int_equal(timetable_slot(&daily, at("2026-03-05T01:59:59Z")),
                     at("2026-03-04T02:00:00Z"));
    assert_int_equal(timetable_slot(&daily, at("2026-03-05T02:00:00Z")),
                     at("2026-03-05T02:00:00Z"));
    assert_int_equal(timetable_slot(&daily, 0), -22 * HOUR_NS);
}

static void only_a_new_slot_or_a_long_step_back_is_due(void **state)
{
    struct timetable hourly = {.interval_ns = HOUR_NS};
    int64_t last = at("2026-03-05T10:00:00Z");
    assert_false(timetable_is_due(&hourly, last, at("2026-03-05T10:59:59Z")));
    assert_true(timetable_is_due(&hourly, last, at("2026-03-05T11:00:00Z")));
    assert_false(timetable_is_due(&hourly, last, at("2026-03-05T09:59:00Z")));
    assert_true(timetable_is_due(&hourly, last, at("2026-03-05T08:59:00Z")));
    assert_true(timetable_is_due(&hourly, last, 0));
}

static void names_are_valid_and_give_back_their_sequence(void **state)
{
    auto_arena struct arena arena = {0};
    int64_t slot = at("2026-01-02T03:04:05Z");
    assert_string_equal(scheduled_name(&arena, "data", slot, 7), "data-20260102-030405-7");
    assert_int_equal(scheduled_sequence(&arena, "data-20260102-030405-7", "data"), 7);
    assert_int_equal(scheduled_sequence(&arena, "data-20260102-030405-7-copy", "data"), 0);
    assert_int_equal(scheduled_sequence(&arena, "data-20260102-030405-7", "dat"), 0);
    assert_int_equal(scheduled_sequence(&arena, "data-2026010x-030405-7", "data"), 0);
    assert_int_equal(scheduled_sequence(&arena, "data-20260102-030405-7", NULL), 7);
    assert_int_equal(scheduled_sequence(&arena, "nightly-7", NULL), 0);

    const char *longest = arena_printf(&arena, "%0199d.%053d", 0, 0);
    const char *name = scheduled_name(&arena, longest, slot, 12);
    assert_true(kube_is_name(longest) && kube_is_name(name));
    assert_int_equal(scheduled_sequence(&arena, name, longest), 12);
}

static void keep_min_is_half_of_keep_unless_it_is_given(void **state)
{
    static const struct {
        const char *keep, *keep_min;
        unsigned expected;
    } cases[] = {{NULL, NULL, 4}, {"1", NULL, 1}, {"2", NULL, 1},
                 {"5", NULL, 3},  {"5", "1", 1},  {"2", "9", 2}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct schedule_annotations claim = {.at = "01:00", .keep = cases[i].keep};
        struct schedule_annotations class = {.keep_min = cases[i].keep_min};
        assert_int_equal(read_ok(claim, class).keep_min, cases[i].expected);
    }
}

static void a_misspelt_keep_prunes_nothing_by_default(void **state)
{
    auto_arena struct arena arena = {0};
    struct schedule_annotations none = {0},
                                claim = {.at = "01:00", .unknown_key = "schedule.orlop/kep"};
    assert_int_equal(read_ok(claim, none).keep, 1000);
    assert_contains(timetable_warning(&arena, &claim, NULL), "did you mean schedule.orlop/keep?");
    assert_int_equal(read_ok(claim, (struct schedule_annotations){.keep = "2"}).keep, 1000);
    claim.unknown_key = "schedule.orlop/keepmin";
    assert_int_equal(read_ok(claim, none).keep_min, 7);
    const struct json *several =
        json_build(&arena, "{%s: a, %s: b, %s: c}", "schedule.orlop/colour", "schedule.orlop/kep",
                   "schedule.orlop/keepmin");
    assert_string_equal(timetable_unknown_key(&arena, several)->text, "schedule.orlop/kep");
    claim.unknown_key = "schedule.orlop/colour";
    assert_int_equal(read_ok(claim, none).keep, 7);
    assert_contains(timetable_warning(&arena, &none, &claim), "of its class");
    assert_null(timetable_warning(&arena, &none, &none));
}

static void a_claim_may_leave_the_group_of_its_class(void **state)
{
    struct schedule_annotations none = {0}, class = {.group = "db"};
    assert_null(timetable_group(&none, NULL));
    assert_string_equal(timetable_group(&none, &class), "db");
    assert_string_equal(timetable_group(&(struct schedule_annotations){.group = "a"}, &class), "a");
    assert_null(timetable_group(&(struct schedule_annotations){.group = ""}, &class));
    assert_null(timetable_group(&(struct schedule_annotations){.interval = "off"}, &class));
}

static void a_group_gets_the_most_that_any_claim_asks_for_in_any_order(void **state)
{
    struct schedule_annotations none = {0};
    const struct timetable claims[] = {
        read_ok((struct schedule_annotations){"6h", "01:00", "3", "a", "3"}, none),
        read_ok((struct schedule_annotations){"6h", "02:00", "2", "b"}, none),
        read_ok((struct schedule_annotations){"1d", "05:00", "9", .keep_min = "1",
                                              .keep_periods[WEEKLY] = "4"},
                none),
        read_ok((struct schedule_annotations){.group = "db", .keep_periods[MONTHLY] = "2"}, none)};
    for (size_t first = 0; first < ARRAY_LEN(claims); first++) {
        struct timetable merged = {0};
        for (size_t i = 0; i < ARRAY_LEN(claims); i++)
            timetable_merge(&merged, &claims[(first + i) % ARRAY_LEN(claims)]);
        assert_int_equal(merged.interval_ns, 6 * HOUR_NS);
        assert_int_equal(merged.offset_ns, 2 * HOUR_NS);
        assert_true(merged.keep == 9 && merged.keep_min == 3 && merged.keep_periods[WEEKLY] == 4);
        assert_int_equal(merged.keep_periods[MONTHLY], 2);
        assert_string_equal(merged.snapshot_class, "b");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_claim_overrides_its_class_one_annotation_at_a_time),
        cmocka_unit_test(a_bad_value_is_named),
        cmocka_unit_test(keep_min_is_half_of_keep_unless_it_is_given),
        cmocka_unit_test(a_misspelt_keep_prunes_nothing_by_default),
        cmocka_unit_test(slots_align_to_the_time_of_day_even_in_1970),
        cmocka_unit_test(only_a_new_slot_or_a_long_step_back_is_due),
        cmocka_unit_test(names_are_valid_and_give_back_their_sequence),
        cmocka_unit_test(a_claim_may_leave_the_group_of_its_class),
        cmocka_unit_test(a_group_gets_the_most_that_any_claim_asks_for_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
