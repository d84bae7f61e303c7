// Decoding objects, cutting responses into them, and their paths.
#include "unit.h"

#include "kube/cache/splitter.h"
#include "kube/client/client.h"
#include "kube/object.h"

struct sample {
    struct kube_object meta;
    const char *text, *label, *tree, *picked, *absent;
    const char *const *words;
    bool flag, quoted_flag, present, is_null;
    int64_t number, bytes, plain_bytes, when;
};

static const struct json *first_element(const struct json *array)
{
    return json_first(array);
}

#define FIELD(member, ...)                                                                         \
    {                                                                                              \
        offsetof(struct sample, member), __VA_ARGS__                                               \
    }
static const struct kube_field fields[] = {
    FIELD(text, KUBE_STRING, "spec.text"),
    FIELD(label, KUBE_STRING, "metadata.labels", "a.b/c"),
    FIELD(tree, KUBE_JSON, "spec.tree"),
    FIELD(picked, KUBE_STRING, "spec.words", NULL, first_element),
    FIELD(absent, KUBE_STRING, "spec.no.such", "member", first_element),
    FIELD(words, KUBE_STRINGS, "spec.words"),
    FIELD(flag, KUBE_BOOL, "spec.flag"),
    FIELD(quoted_flag, KUBE_BOOL, "spec.quoted"),
    FIELD(present, KUBE_PRESENT, "spec.tree"),
    FIELD(is_null, KUBE_PRESENT, "spec.nothing"),
    FIELD(number, KUBE_INT, "spec.number"),
    FIELD(bytes, KUBE_QUANTITY, "spec.size"),
    FIELD(plain_bytes, KUBE_QUANTITY, "spec.number"),
    FIELD(when, KUBE_TIME, "spec.when"),
};
static const struct kube_kind kind = {
    .size = sizeof(struct sample), .fields = fields, .field_count = ARRAY_LEN(fields)};

static struct json *full_source(struct arena *arena)
{
    return json_build(
        arena,
        "{metadata: {name: n, namespace: ns, uid: u, resourceVersion: '7', finalizers: [f],"
        " creationTimestamp: '1970-01-01T00:00:01Z', deletionTimestamp: '1970-01-01T00:00:02Z',"
        " labels: {'a.b/c': l}}, spec: {text: t, tree: {a: [b]}, words: [x, %ld, y], flag: %d,"
        " quoted: %s, number: %ld, size: '1Ki', when: '1970-01-01T00:00:03Z'}}",
        1L, true, "true", 42L);
}

static void test_every_type_outlives_its_source(void **state)
{
    struct arena arena = {0};
    struct json *source = full_source(&arena);
    json_set(json_get(source, "spec"), "nothing", json_new(&arena, JSON_NULL));
    auto_free struct sample *sample = (struct sample *)kube_object_decode(&kind, source);
    assert_int_equal(kube_version_of(source), 7);
    arena_free(&arena);

    const char *texts[][2] = {
        {sample->meta.key, "ns/n"}, {sample->meta.name, "n"},
        {sample->meta.uid, "u"},    {sample->meta.namespace, "ns"},
        {sample->text, "t"},        {sample->meta.resource_version, "7"},
        {sample->label, "l"},       {sample->meta.finalizers[0], "f"},
        {sample->picked, "x"},      {sample->tree, "{\"a\":[\"b\"]}"},
        {sample->words[0], "x"},    {sample->words[1], "y"},
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        assert_string_equal(texts[i][0], texts[i][1]);
    assert_true(!sample->words[2] && !sample->meta.finalizers[1] && !sample->absent);
    assert_true(sample->meta.terminating && sample->flag && sample->quoted_flag && sample->present);
    assert_false(sample->is_null);
    assert_int_equal(sample->meta.created_ns, 1000000000);
    assert_int_equal(sample->when, 3000000000);
    assert_int_equal(sample->number, 42);
    assert_int_equal(sample->plain_bytes, 42);
    assert_int_equal(sample->bytes, 1024);
}

static void test_wrong_types_count_as_absent(void **state)
{
    auto_arena struct arena arena = {0};
    auto_free struct sample *sample = (struct sample *)kube_object_decode(
        &kind,
        json_build(&arena, "{metadata: {name: n, finalizers: f, labels: []}, spec: {text: [],"
                           " words: w, flag: {}, number: n, size: {}, when: soon}}"));
    assert_string_equal(sample->meta.key, "n");
    assert_true(!sample->meta.namespace && !sample->meta.finalizers[0] && !sample->text &&
                !sample->words && !sample->flag && !sample->number && !sample->bytes &&
                !sample->when && !sample->label);
    assert_null(kube_object_decode(&kind, json_build(&arena, "{metadata: {uid: u}}")));
    assert_null(kube_object_decode(&kind, NULL));
}

static void test_all_but_the_version_counts_as_a_change(void **state)
{
    auto_arena struct arena arena = {0};
    auto_free struct kube_object *whole = kube_object_decode(&kind, full_source(&arena));
    JSON_FOREACH (section, full_source(&arena)) {
        JSON_FOREACH (member, section) {
            struct json *source = full_source(&arena);
            json_set(json_member(source, section->key), member->key,
                     json_build(&arena, "%s", "other"));
            if (!strcmp(member->key, "deletionTimestamp"))
                json_set(json_member(source, section->key), member->key, NULL);
            auto_free struct kube_object *changed = kube_object_decode(&kind, source);
            if (kube_object_equal(&kind, whole, changed) != !strcmp(member->key, "resourceVersion"))
                fail_msg("wrong about %s", member->key);
        }
    }
}

static bool collect(void *found, const struct json *object)
{
    json_write(found, object);
    return true;
}

static void test_splitting_at_any_byte(void **state)
{
#define FIRST "{\"a\":\"}]\\\\\",\"items\":[{}]}"
#define SECOND "{\"b\":\"\\\"{[\"}"
    static const struct {
        const char *text, *envelope;
    } rows[] = {
        {FIRST "\n" SECOND "\n", NULL},
        {"{\"metadata\":{\"items\":[1]},\"items\":[" FIRST "," SECOND "]}",
         "{\"metadata\":{\"items\":[1]},\"items\":[]}"},
        {"{ \"x\": [{}], \"items\" : [\n " FIRST " ,\n" SECOND
         " ], \"k\": \"a \\\"items\\\":[\"}\n",
         "{\"x\":[{}],\"items\":[],\"k\":\"a \\\"items\\\":[\"}"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        for (size_t cut = 0, length = strlen(rows[i].text); cut <= length; cut++) {
            auto_arena struct arena arena = {0};
            auto_buf struct buf found = {0};
            struct splitter splitter = {rows[i].envelope != NULL, collect, &found};
            struct json *envelope;
            struct err err;
            assert_ok(splitter_feed(&splitter, rows[i].text, cut, &err), &err);
            assert_ok(splitter_feed(&splitter, rows[i].text + cut, length - cut, &err), &err);
            assert_string_equal(buf_text(&found), FIRST SECOND);
            if (splitter.is_list) {
                assert_ok(splitter_envelope(&splitter, &arena, &envelope, &err), &err);
                assert_string_equal(json_text(&arena, envelope), rows[i].envelope);
            }
            splitter_free(&splitter);
        }
    }
}

static void test_a_list_cut_short_is_never_whole(void **state)
{
    const char *text = "{\"metadata\":{},\"items\":[" FIRST "," SECOND "]}";
    for (size_t cut = 0; cut < strlen(text); cut++) {
        auto_arena struct arena arena = {0};
        auto_buf struct buf found = {0};
        struct splitter splitter = {true, collect, &found};
        struct json *envelope;
        struct err err;
        assert_ok(splitter_feed(&splitter, text, cut, &err), &err);
        assert_int_equal(splitter_envelope(&splitter, &arena, &envelope, &err), -EINVAL);
        splitter_free(&splitter);
    }
}

static void test_garbage_and_endless_objects_are_refused(void **state)
{
    static const struct {
        const char *start;
        bool is_list;
        char filler;
        int code;
    } rows[] = {
        {"<html>", false, ' ', -EINVAL},         {"{\"a\" 1}", false, ' ', -EINVAL},
        {"{\"items\":[1]}", true, ' ', -EINVAL}, {"{\"a\":\"", false, 'x', -EFBIG},
        {"{\"items\":[{", true, '1', -EFBIG},    {"{\"kind\":\"", true, 'x', -EFBIG},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        char chunk[4096];
        memset(chunk, rows[i].filler, sizeof chunk);
        struct splitter splitter = {rows[i].is_list};
        struct err err;
        int r = splitter_feed(&splitter, rows[i].start, strlen(rows[i].start), &err);
        for (size_t fed = 0; r == 0 && fed <= SPLITTER_MAX_BYTES; fed += sizeof chunk)
            r = splitter_feed(&splitter, chunk, sizeof chunk, &err);
        assert_int_equal(r, rows[i].code);
        splitter_free(&splitter);
    }
}

static void test_names_stay_text_in_paths(void **state)
{
    auto_arena struct arena arena = {0};
    assert_string_equal(kube_path(&arena, "v1", "nodes", NULL, NULL), "/api/v1/nodes");
    assert_string_equal(kube_path(&arena, "a.b/v1", "things", "..", "x/y?z=\xc3\xa9 %"),
                        "/apis/a.b/v1/namespaces/%2E%2E/things/x%2Fy%3Fz%3D%C3%A9%20%25");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_type_outlives_its_source),
        cmocka_unit_test(test_wrong_types_count_as_absent),
        cmocka_unit_test(test_all_but_the_version_counts_as_a_change),
        cmocka_unit_test(test_splitting_at_any_byte),
        cmocka_unit_test(test_a_list_cut_short_is_never_whole),
        cmocka_unit_test(test_garbage_and_endless_objects_are_refused),
        cmocka_unit_test(test_names_stay_text_in_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
