#include "unit.h"

#include "base/str.h"
#include "model/backup_policy.h"
#include "model/claim_description.h"
#include "model/names.h"

#define SKIP(value) "'" BACKUP_SKIP_ANNOTATION "': '" value "'"
#define CONSISTENCY(value) "'" BACKUP_CONSISTENCY_ANNOTATION "': '" value "'"
#define BOTH(claim, class) "{annotations: {" claim "}, class: {annotations: {" class "}}}"
#define NO_PAUSE(claim)                                                                            \
    "{annotations: {" claim "}, class: {parameters: {consistency: 'best-effort'}}}"

static void the_claim_overrides_its_class_and_a_mistake_never_leaves_a_claim_out(void **state)
{
    static const struct {
        const char *description;
        bool is_disposable;
        const char *expected;
    } cases[] = {
        {"null", false, ""},
        {"null", true, "skipped "},
        {BOTH("", SKIP("true")), false, "skipped "},
        {BOTH(SKIP("false"), SKIP("true")), false, ""},
        {BOTH("", SKIP("false")), true, ""},
        {BOTH(SKIP("yes"), ""), false, "mistake "},
        {BOTH(SKIP("no"), ""), true, "skipped mistake "},
        {BOTH(SKIP("yes"), SKIP("true")), false, "mistake "},
        {BOTH("", "'backup.orlop/skp': 'true'"), false, "mistake "},
        {BOTH("'backup.other/skip': 'true'", ""), false, ""},
        {BOTH("", CONSISTENCY("best-effort")), false, "best-effort "},
        {BOTH(CONSISTENCY("crash"), CONSISTENCY("best-effort")), false, ""},
        {BOTH(CONSISTENCY("none"), ""), false, "mistake "},
        {NO_PAUSE(""), false, "best-effort no-pause "},
        {NO_PAUSE(CONSISTENCY("crash")), false, ""},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct backup_policy policy = backup_policy_of(
            &arena, json_build(&arena, cases[i].description, NULL), cases[i].is_disposable);
        const char *found = str_join(&arena, policy.why_skipped ? "skipped " : "",
                                     policy.takes_best_effort ? "best-effort " : "",
                                     policy.never_pauses ? "no-pause " : "",
                                     policy.mistake ? "mistake " : "", NULL);
        if (!str_eq(found, cases[i].expected))
            fail_msg("%s gave \"%s\"", cases[i].description, found);
        assert_null(*policy.excluded);
    }
    const struct backup_policy policy = backup_policy_of(
        &arena, json_build(&arena, "{group: db, class: {parameters: {maxPause: '3s'}}}"), false);
    assert_true(str_eq(policy.group, "db") && str_eq(policy.max_pause, "3s"));
}

static struct backup_policy excluding(struct arena *arena, const char *patterns)
{
    return backup_policy_of(
        arena, json_build(arena, "{annotations: {%s: %s}}", BACKUP_EXCLUDE_ANNOTATION, patterns),
        false);
}

static void patterns_are_names_or_paths_from_the_root(void **state)
{
    auto_arena struct arena arena = {0};
    struct backup_policy policy =
        excluding(&arena, " cache/ ,*.tmp\r\n\t/logs/old,,a b/c\n./here, / ,./");
    assert_string_equal(json_text(&arena, json_new_strings(&arena, policy.excluded)),
                        "[\"cache\",\"*.tmp\",\"/logs/old\",\"/a b/c\",\"/here\",\".\"]");
    assert_null(policy.mistake);
    assert_contains(excluding(&arena, "a/**/b").mistake, "**");

    const char *patterns = "";
    for (size_t count = 1; count <= 101; count++) {
        policy = excluding(&arena, patterns = str_join(&arena, patterns, "a,", NULL));
        assert_int_equal(strv_length(policy.excluded), count > 100 ? 100 : count);
        assert_int_equal(policy.mistake != NULL, count > 100);
    }
}

// Keys come in the order of the API server, which sorts them.
static void other_annotations_do_not_crowd_out_those_of_backups(void **state)
{
    auto_arena struct arena arena = {0};
    struct json *annotations = json_new(&arena, JSON_OBJECT);
    for (int size = 4000; size >= 0; size -= size > 200 ? 200 : 1)
        json_set(annotations, arena_printf(&arena, "a%04d", 4000 - size),
                 json_build(&arena, "%s", arena_printf(&arena, "%*s", size, "")));
    json_set(annotations, BACKUP_EXCLUDE_ANNOTATION,
             json_build(&arena, "%s", arena_printf(&arena, "%4096s", "cache")));
    json_set(annotations, BACKUP_SKIP_ANNOTATION, json_build(&arena, "'true'"));
    const struct json *of_claim = claim_annotations_to_keep(&arena, annotations);
    const struct json *of_class = class_annotations_to_keep(&arena, annotations);
    assert_true(json_get_bool(of_claim, "annotationsOmitted"));
    assert_int_equal(of_class->length, 2);
    const struct json *descriptions[] = {
        of_claim, json_build(&arena, "{class: {annotations: %p}}", of_class)};
    for (size_t i = 0; i < ARRAY_LEN(descriptions); i++) {
        const struct backup_policy policy = backup_policy_of(&arena, descriptions[i], false);
        assert_true(policy.why_skipped && str_eq(*policy.excluded, "cache"));
    }
}

static void one_huge_annotation_of_a_class_does_not_take_the_next_along(void **state)
{
    auto_arena struct arena arena = {0};
    const struct json *kept = class_annotations_to_keep(
        &arena, json_build(&arena, "{%s: %s, " SKIP("true") "}", BACKUP_EXCLUDE_ANNOTATION,
                           arena_printf(&arena, "%9000s", "")));
    assert_string_equal(json_text(&arena, kept), "{\"" BACKUP_SKIP_ANNOTATION "\":\"true\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_claim_overrides_its_class_and_a_mistake_never_leaves_a_claim_out),
        cmocka_unit_test(patterns_are_names_or_paths_from_the_root),
        cmocka_unit_test(other_annotations_do_not_crowd_out_those_of_backups),
        cmocka_unit_test(one_huge_annotation_of_a_class_does_not_take_the_next_along),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
