// Label selectors, and the description of a claim that its record keeps.
#include "unit.h"

#include "base/str.h"
#include "model/claim_description.h"
#include "model/node_selector.h"

static void a_selector_needs_all_that_it_asks_for(void **state)
{
    static const struct {
        const char *selector, *text;
        bool matches;
    } rows[] = {
        {"{}", "", true},
        {"{matchLabels: {app: db, tier: back}}", "app=db,tier=back", true},
        {"{matchLabels: {app: db, tier: front}}", "app=db,tier=front", false},
        {"{matchLabels: {zone: a}}", "zone=a", false},
        {"{matchExpressions: [{key: app, operator: In, values: [a, db]}]}", "app in (a,db)", true},
        {"{matchExpressions: [{key: zone, operator: In, values: [a]}]}", "zone in (a)", false},
        {"{matchExpressions: [{key: app, operator: NotIn, values: [db]}]}", "app notin (db)",
         false},
        {"{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}", "zone notin (a)", true},
        {"{matchExpressions: [{key: app, operator: Exists}]}", "app", true},
        {"{matchExpressions: [{key: app, operator: Like, values: [db]}]}", "app Like (db)", false},
        {"{matchLabels: {app: db}, matchExpressions: [{key: tier, operator: DoesNotExist}]}",
         "app=db,!tier", false},
    };
    auto_arena struct arena arena = {0};
    const struct json *labels = json_build(&arena, "{app: db, tier: back}");
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        const struct json *selector = json_build(&arena, rows[i].selector, NULL);
        assert_string_equal(label_selector_text(&arena, selector), rows[i].text);
        if (label_selector_matches(selector, labels) != rows[i].matches)
            fail_msg("\"%s\" is judged wrongly", rows[i].text);
    }
    assert_false(label_selector_matches(json_build(&arena, "{matchLabels: {app: db}}"), NULL));
}

static const char *describe(struct arena *arena, const char *labels, const struct json *annotations)
{
    const struct json *kept = claim_annotations_to_keep(arena, annotations);
    return claim_description_text(
        arena,
        &(struct claim){.labels = labels, .annotations = kept ? json_text(arena, kept) : NULL},
        NULL, NULL);
}

static void a_description_has_labels_and_portable_annotations(void **state)
{
    auto_arena struct arena arena = {0};
    const char *bound = "pv.kubernetes.io/bind-completed";
    assert_null(describe(&arena, NULL, json_build(&arena, "{%s: yes}", bound)));
    assert_string_equal(
        describe(&arena, "{\"app\":\"db\"}", json_build(&arena, "{%s: yes, note: a}", bound)),
        "{\"annotations\":{\"note\":\"a\"},\"labels\":{\"app\":\"db\"}}");
}

static void a_description_says_what_was_too_large_and_keeps_the_schedule(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(describe(&arena, arena_printf(&arena, "{\"a\":\"%020000d\"}", 0), NULL),
                        "{\"labelsOmitted\":true}");

    struct json *annotations = json_new(&arena, JSON_OBJECT);
    const char *bulk = arena_printf(&arena, "%04095d", 0);
    for (const char *const *key = (const char *[]){"a", "b", "c", "d", "e", NULL}; *key; key++)
        json_set(annotations, *key, json_build(&arena, "%s", bulk));
    json_set(annotations, "schedule.orlop/interval", json_build(&arena, "%s", "1h"));
    const struct json *description =
        json_parse_or_null(&arena, describe(&arena, NULL, annotations));
    assert_true(json_get_bool(description, "annotationsOmitted"));
    assert_string_equal(json_text(&arena, claim_description_schedule(&arena, description)),
                        "{\"schedule.orlop/interval\":\"1h\"}");

    // Each of these bytes takes six in JSON.
    memset((char *)bulk, 1, strlen(bulk));
    JSON_FOREACH (each, json_copy(&arena, annotations))
        json_set(annotations, each->key, json_build(&arena, "%s", bulk));
    assert_string_equal(describe(&arena, NULL, annotations),
                        "{\"annotationsOmitted\":true,\"labelsOmitted\":true}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_selector_needs_all_that_it_asks_for),
        cmocka_unit_test(a_description_has_labels_and_portable_annotations),
        cmocka_unit_test(a_description_says_what_was_too_large_and_keeps_the_schedule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
