// Trimming text as it arrives, and parsing only what is looked at.
#include "unit.h"

#include "base/str.h"
#include "codec/json_trim.h"
#include "kube/cache/splitter.h"
#include "model/kinds.h"

// Single quotes stand for double ones.
static char *quoted(struct arena *arena, const char *text)
{
    char *copy = arena_strdup(arena, text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static void add_repeated(struct buf *text, const char *part, size_t count)
{
    while (count--)
        buf_add_text(text, part);
}

static void test_trimming_at_any_byte(void **state)
{
    static const char *const rows[][3] = {
        {"b", "{'a':[1,{'b':'],\\''}],'b':{'c':[2]},'c':'\\\\'}", "{'b':{'c':[2]}}"},
        {"a c", "{ 'a' : ' ' ,\n 'b': 2, 'ab': 3, 'c': null }", "{'a':' ','c':null}"},
        {"x", "{'a':1,'b':{}}", "{}"},
        {"a.b", "{'a':[{'b':1,'c':2},[{'c':3}],4,{'c':5,'b':6}]}",
         "{'a':[{'b':1},[{}],4,{'b':6}]}"},
        {"* -a.b", "{'b':1,'a':{'b':2,'c':{'b':3}},'c':{'b':4}}",
         "{'b':1,'a':{'c':{'b':3}},'c':{'b':4}}"},
        {"a a.b", "{'a':{'b':1,'c':2}}", "{'a':{'b':1,'c':2}}"},
        {"a[b.c/d]", "{'a':{'b':1,'b.c/d':2,'b.c\\/d':3}}", "{'a':{'b.c/d':2,'b.c\\/d':3}}"},
        {"*", "{'a':'\\u003c\\u003e\\u0026\\u0022\\\\u003c'}", "{'a':'<>&\\u0022\\\\u003c'}"},
        {"*", "{'a':{'\\u0000':1,'\\\\u0000':'\\u0000'}}", "{'a':{'\\\\u0000':'\\u0000'}}"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        auto_arena struct arena arena = {0};
        struct json_fields fields = {0};
        json_fields_add(&arena, &fields, rows[i][0]);
        const char *text = str_join(&arena, quoted(&arena, rows[i][1]), "{next", NULL);
        for (size_t cut = 0, length = strlen(rows[i][1]); cut <= length; cut++) {
            struct json_trimmer trimmer = {.fields = &fields};
            assert_int_equal(json_trim(&trimmer, text, cut), cut);
            assert_int_equal(json_trim(&trimmer, text + cut, strlen(text) - cut), length - cut);
            assert_true(trimmer.ended);
            assert_string_equal(trimmer.text.data, quoted(&arena, rows[i][2]));
            buf_free(&trimmer.text);
        }
    }
}

static void test_what_is_too_deep_is_emptied_and_the_rest_survives(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    buf_add_text(&text, "{\"deep\":");
    add_repeated(&text, "{\"a\":[1,", 5000);
    buf_add_text(&text, "2");
    add_repeated(&text, "],\"b\":3}", 5000);
    buf_add_text(&text, ",\"after\":4}");
    struct json_trimmer trimmer = {0};
    json_trim(&trimmer, text.data, text.length);
    auto_buf struct buf kept = trimmer.text;
    struct json *value;
    struct err err;
    assert_ok(json_parse(&arena, kept.data, kept.length, &value, &err), &err);
    assert_int_equal(json_get_int(value, "deep.b", 0), 3);
    assert_int_equal(json_get_int(value, "after", 0), 4);
}

static void test_a_lazy_tree_reads_like_any_other(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    buf_add_text(&text, "{\"many\":[");
    add_repeated(&text, "\"\\n\", -1.5e3,{ },[true ,null],", 5000);
    buf_add_text(&text, "0],\"few\":{\"a\":{\"b\":7}}}");
    struct json *lazy, *whole;
    struct err err;
    assert_ok(json_parse(&arena, text.data, text.length, &whole, &err), &err);
    assert_ok(json_parse_lazily(&arena, text.data, text.length, &lazy, &err), &err);
    assert_int_equal(json_get_int(lazy, "few.a.b", 0), 7);
    assert_int_equal(json_member(lazy, "many")->length, 20001);
    assert_null(json_member(lazy, "many")->first);
    assert_true(json_equal(whole, lazy));

    *strchr(text.data + text.length / 2, '.') = '_';
    assert_int_equal(json_parse_lazily(&arena, text.data, text.length, &lazy, &err), -EINVAL);
}

static bool decode_claim(void *context, const struct json *event)
{
    const struct json *object = json_member(event, "object");
    assert_null(json_get(object, "metadata.managedFields"));
    *(struct kube_object **)context = kube_object_decode(&claim_kind, object);
    return true;
}

static void test_fields_in_use_stay_whole_beside_any_bulk(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    buf_add_text(&text, "{'type':'ADDED','object':{'metadata':{'managedFields':['");
    add_repeated(&text, "\\u0001", SPLITTER_MAX_BYTES / 6 + 1);
    buf_add_text(&text, "'],'name':'data','finalizers':[");
    add_repeated(&text, "'a/b',", 20000);
    buf_add_text(&text, "'a/last'],'labels':{'a':'b'},'annotations':{'" SELECTED_NODE_ANNOTATION
                        "':'node'}},'spec':{'selector':{'matchLabels':{'a':'b'}},"
                        "'dataSource':{'name':'source'}}}}");
    auto_free struct claim *claim = NULL;
    struct splitter splitter = {.found = decode_claim, .context = &claim, .kind = &claim_kind};
    struct err err;
    assert_ok(splitter_feed(&splitter, quoted(&arena, text.data), text.length, &err), &err);
    assert_int_equal(strv_length(claim->meta.finalizers), 20001);
    assert_string_equal(claim->labels, "{\"a\":\"b\"}");
    assert_string_equal(claim->selected_node, "node");
    assert_string_equal(claim->source_name, "source");
    assert_true(claim->has_selector);
    assert_null(splitter.arena.newest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_trimming_at_any_byte),
        cmocka_unit_test(test_what_is_too_deep_is_emptied_and_the_rest_survives),
        cmocka_unit_test(test_a_lazy_tree_reads_like_any_other),
        cmocka_unit_test(test_fields_in_use_stay_whole_beside_any_bulk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
