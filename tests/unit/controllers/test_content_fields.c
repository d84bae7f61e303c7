// What the snapshot controller works out for a new content: its Secret and its node.
#include "controllers/snapshot/secret_template.h"
#include "model/node_selector.h"
#include "unit.h"

static int resolve(struct arena *arena, const char *name, const char *namespace,
                   struct secret_reference *ret, struct err *err)
{
    static const struct secret_subject subject = {"team", "nightly", "snapcontent-1"};
    struct json *parameters =
        json_build(arena, "{%s: %s, %s: %s}", "csi.storage.k8s.io/snapshotter-secret-name", name,
                   "csi.storage.k8s.io/snapshotter-secret-namespace", namespace);
    return secret_template_resolve(arena, parameters, &subject, ret, err);
}

static void secret_templates_are_expanded(void **state)
{
    auto_arena struct arena arena = {0};
    struct secret_reference secret;
    struct err err;
    assert_ok(resolve(&arena, NULL, NULL, &secret, &err), &err);
    assert_null(secret.name);
    assert_ok(resolve(&arena, "${volumesnapshot.name}.${volumesnapshotcontent.name}",
                      "keys-${volumesnapshot.namespace}", &secret, &err),
              &err);
    assert_string_equal(secret.name, "nightly.snapcontent-1");
    assert_string_equal(secret.namespace, "keys-team");
}

static void a_tenant_cannot_pick_the_namespace_and_bad_templates_fail(void **state)
{
    static const char *const cases[][2] = {
        {"key", "${volumesnapshot.name}"},
        {"${pvc.name}", "keys"},
        {"key", NULL},
        {NULL, "keys"},
        {"", "keys"},
        {"key", "a.b"},
        {"Key", "keys"},
        {"key..x", "keys"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_arena struct arena arena = {0};
        struct secret_reference secret;
        struct err err;
        assert_int_equal(resolve(&arena, cases[i][0], cases[i][1], &secret, &err), -EINVAL);
        assert_contains(err.msg, "snapshotter-secret-");
    }
}

static void node_selectors_follow_kubernetes(void **state)
{
    static const struct {
        const char *list, *key, *relation, *value;
        bool matches;
    } cases[] = {
        {"matchExpressions", "zone", "In", "a", true},
        {"matchExpressions", "zone", "In", "b", false},
        {"matchExpressions", "rack", "In", "", false},
        {"matchExpressions", "rack", "NotIn", "a", true},
        {"matchExpressions", "zone", "NotIn", "a", false},
        {"matchExpressions", "zone", "Exists", NULL, true},
        {"matchExpressions", "zone", "DoesNotExist", NULL, false},
        {"matchExpressions", "disks", "Gt", "3", true},
        {"matchExpressions", "disks", "Lt", "4", false},
        {"matchExpressions", "zone", "Lt", "4", false},
        {"matchFields", "metadata.name", "In", "edge", true},
        {"matchLabelExpressions", "zone", NULL, "a", true},
    };
    auto_arena struct arena arena = {0};
    const struct json *labels = json_build(&arena, "{zone: a, disks: '4'}");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct json *terms =
            json_build(&arena, "[{}, {%s: [{key: %s, operator: %s, values: [%s]}]}]", cases[i].list,
                       cases[i].key, cases[i].relation, cases[i].value);
        if (node_selector_matches(terms, "edge", labels) != cases[i].matches)
            fail_msg("%s", json_text(&arena, terms));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secret_templates_are_expanded),
        cmocka_unit_test(a_tenant_cannot_pick_the_namespace_and_bad_templates_fail),
        cmocka_unit_test(node_selectors_follow_kubernetes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
