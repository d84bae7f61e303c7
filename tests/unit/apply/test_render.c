#include "working_dir.h"

#include "apply/install/diff.h"
#include "apply/render/render.h"
#include "apply/render/template.h"
#include "base/str.h"
#include "codec/yaml.h"

#define MAP(name) "{apiVersion: v1, kind: ConfigMap, metadata: {name: " name "}}\n"

static struct json *parse_all(struct arena *arena, const char *text)
{
    struct json *documents;
    struct err err;
    assert_ok(yaml_read(arena, "text", text, strlen(text), &documents, &err), &err);
    return documents;
}

static struct json *parse(struct arena *arena, const char *text)
{
    return parse_all(arena, text)->first;
}

static void templates_fill_in_values_and_never_structure(void **state)
{
    static const char *const rows[][2] = {
        {"['${count}', 'n=${count}', '${text}', 'x${text}']", "[3, n=3, 'a: ${b}', 'xa: ${b}']"},
        {"{a: '${unset}', b: ['-x=${unset}', 1], c: ['${unset}'], d: []}", "{b: [1], d: []}"},
        {"['$${count}', '$(POD)', '${']", "['${count}', '$(POD)', '${']"},
        {"[{$if: count, a: 1}, {$if: unset, a: 2}, {$if: '!unset', a: 3}]", "[{a: 1}, {a: 3}]"},
        {"[{$if: [count=3, text!=b], $then: 1}, {$if: disabled, $then: 2, $else: 3}]", "[1, 3]"},
        {"[{$each: groups.members, name: '${item}'}]", "[{name: a}, {name: b}, {name: c}]"},
        {"{a: {$json: {all: '${groups.members}'}}}", "{a: '{\"all\":[\"a\",\"b\",\"c\"]}'}"},
    };
    auto_arena struct arena arena = {0};
    const struct json *scope =
        parse(&arena, "{count: 3, text: 'a: ${b}', unset: null, disabled: false,"
                      " groups: [{members: [a, b]}, {}, {members: [c]}]}");
    struct json *result;
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        assert_ok(template_expand(&arena, scope, parse_all(&arena, rows[i][0]), &result, &err),
                  &err);
        assert_string_equal(json_text(&arena, result->first),
                            json_text(&arena, parse(&arena, rows[i][1])));
    }
    assert_int_equal(
        template_expand(&arena, scope, parse_all(&arena, "a: 1\nb: ${cuont}"), &result, &err),
        -EINVAL);
    assert_string_equal(err.msg, "2: there is no value \"cuont\"");
}

// The bundles' names, then the problems, then the own objects.
static const char *describe(struct arena *arena, const char *settings, const char *file,
                            const char *facts)
{
    struct config config;
    struct err err;
    put_file("config.yaml", arena_printf(arena, "manifestDirs: []\n%s", settings));
    assert_ok(config_load(arena, "config.yaml", &config, &err), &err);
    const struct render_request request = {&config, .files = (const char *[]){file, NULL}};
    struct apply_plan plan = {0};
    render(&request, parse(arena, facts), &plan);
    auto_buf struct buf text = {0};
    LIST_FOREACH (struct bundle, bundle, &plan.bundles) {
        buf_printf(&text, "%s;", bundle->name);
        JSON_FOREACH (problem, bundle->problems)
            buf_printf(&text, "%s;", problem->text);
    }
    LIST_FOREACH (struct manifest, manifest, &plan.manifests)
        if (!manifest->bundle->embedded)
            buf_printf(&text, "%s;", manifest_title(arena, manifest));
    arena_free(&plan.arena);
    return arena_strdup(arena, buf_text(&text));
}

static void settings_and_facts_choose_the_bundles(void **state)
{
    static const char *const rows[][3] = {
        {"", "{}", "hostpath;"},
        {"bundles: [cinder]", "{}", "cinder;snapshot;"},
        {"", "node: {providerID: 'aws:///a/i-1'}", "aws-ebs;hostpath;"},
        {"", "node: {providerID: 'k3s://aws'}", "hostpath;"},
        {"", "{node: {providerID: 'aws://'}, infrastructure: {platformStatus: {type: OpenStack}}}",
         "cinder;hostpath;"},
        {"platform: none", "node: {providerID: 'aws://'}", "hostpath;"},
        {"platform: kubevirt", "{}", "kubevirt;the value infraNamespace is needed"},
        {"values: {kubevirt: {classMapping: all}}", "{}",
         "settings;config.yaml:2: values.kubevirt.classMapping: there is no choice \"all\""},
        {"values:\n kubevirt:\n  classGroups:\n  - storageClasses:\n    - guest: a\n", "{}",
         "settings;config.yaml:6: values.kubevirt.classGroups: infra is missing"},
        {"values: {aws-ebs: {region: 1}}", "{}",
         "settings;config.yaml:2: values.aws-ebs.region: expected text"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        const char *found = describe(&arena, rows[i][0], NULL, rows[i][1]);
        assert_string_equal(arena_strndup(&arena, found, strnlen(found, strlen(rows[i][2]))),
                            rows[i][2]);
    }
    assert_null(strstr(describe(&arena, "hostpath: false", NULL, "{}"), "hostpath"));
}

static void flaws_of_own_manifests_are_placed(void **state)
{
    static const char *const rows[][3] = {
        {"a.yaml", "- 1\n---\n" MAP("a"),
         "a.yaml:1: expected an object with apiVersion, kind and metadata;ConfigMap a;"},
        {"a.yaml", "\napiVersion: v1\nkind: Pod\n", "a.yaml:2: metadata.name is missing"},
        {"a.yaml", MAP("no"), "a.yaml:1: metadata.name must be text; quote it"},
        {"a.yaml", MAP("../x"), "a.yaml:1: metadata.name may not be"},
        {"a.yaml", "{apiVersion: ../v1, kind: A, metadata: {name: a}}",
         "apiVersion must look like"},
        {"a.yaml", MAP("a") "---\n" MAP("a, labels: {b: c}"),
         "a.yaml:3: ConfigMap a is already defined in a.yaml:1"},
        {"a.yaml", MAP("a") "---\n" MAP("a"), "files;ConfigMap a;"},
        {"a.yaml", "{apiVersion: v1, kind: PodList, items: [{metadata: {name: p}}]}",
         "files;Pod p;"},
        {"kustomization.yaml", "resources: []\nvars: [{name: A}]",
         ":2: the field vars is not supported"},
        {"kustomization.yaml", "images:\n- {name: a, newTag: 1.10}",
         ":2: images.newTag must be text"},
        {"kustomization.yaml", "resources: ['https://example.com/a']", "no remote resource"},
        {"kustomization.yaml", "resources: [absent.yaml]", "absent.yaml"},
        {"kustomization.yaml", "resources: [., ., ., .]", "is there a loop?"},
        {"a.yaml", "# nothing\n", "a.yaml: holds no objects"},
        {"kustomization.yaml", "", "the kustomization is empty"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        put_file(rows[i][0], rows[i][1]);
        assert_contains(describe(&arena, "", rows[i][0], "{}"), rows[i][2]);
    }
}

static void too_many_objects_are_refused(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    for (int i = 0; i <= 5000; i++)
        buf_printf(&text, "---\n" MAP("m%d"), i);
    put_file("many.yaml", text.data);
    assert_string_equal(
        describe(&arena, "", "many.yaml", "{}"),
        "files;many.yaml: the manifests exceed 16 MiB, 5000 files or 5000 objects in "
        "all; apply them in parts;");
}

static void diffs_name_each_changed_field(void **state)
{
    static const char *const rows[][3] = {
        {"{status: 1, metadata: {resourceVersion: a}}",
         "{status: 2, metadata: {resourceVersion: b}}", "[]"},
        {"{a: [1, 2], b: {c.d: x}}", "{a: [1], b: {c.d: z}, e: {}}",
         "['- a[1]: 2', '- b[c.d]: \"x\"', '+ b[c.d]: \"z\"', '+ e: {}']"},
        {"{a: {b: 1}}", "{a: 1}", "['- a: {\"b\":1}', '+ a: 1']"},
        {"", "{kind: Secret, type: t, stringData: {a: b}, metadata: {annotations: {c: d}}}",
         "['+ type: \"t\"', '+ stringData.a: (hidden)', '+ metadata.annotations.c: (hidden)']"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_string_equal(json_text(&arena, diff_objects(&arena, parse(&arena, rows[i][0]),
                                                           parse(&arena, rows[i][1]))),
                            json_text(&arena, parse(&arena, rows[i][2])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_fill_in_values_and_never_structure),
        IN_WORKING_DIR(settings_and_facts_choose_the_bundles),
        IN_WORKING_DIR(flaws_of_own_manifests_are_placed),
        IN_WORKING_DIR(too_many_objects_are_refused),
        cmocka_unit_test(diffs_name_each_changed_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
