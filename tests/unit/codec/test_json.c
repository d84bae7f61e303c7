#include "unit.h"

#include "codec/json.h"
#include "seeded.h"

static struct json *parse(struct arena *arena, const char *text)
{
    struct err err = {0};
    struct json *value = NULL;
    assert_ok(json_parse(arena, text, strlen(text), &value, &err), &err);
    return value;
}

static void valid_texts_are_written_back_compactly(void **state)
{
    static const char *const cases[][2] = {
        {" { \"a\" : [ 1 , true , null ] ,\r\n\t\"b\" : { } } ", "{\"a\":[1,true,null],\"b\":{}}"},
        {"-0.5e+10", "-0.5e+10"},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
        {"\"\\/\\b\\n\\\"\\\\\"", "\"/\\u0008\\n\\\"\\\\\""},
        {"\"\\u00e9\\u20ac\\ud83d\\ude00\"", "\"é€😀\""},
        {"\"\\ud83d x \\ude00\"", "\"\xef\xbf\xbd x \xef\xbf\xbd\""},
        {"\"a\\u0000b\"", "\"a\\u0000b\""},
        {"\"\xff \xc0\x80 \xe2\x82\"", "\"\\ufffd \\ufffd\\ufffd \\ufffd\\ufffd\""},
        {"\"\\u0085\\u2028\\u007f\"", "\"\\u0085\\u2028\\u007f\""},
        {"\"\\ufffe\\uffff\"", "\"\\ufffe\\uffff\""},
        {"{\"\":\"\"}", "{\"\":\"\"}"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_string_equal(json_text(&arena, parse(&arena, cases[i][0])), cases[i][1]);
}

static void invalid_texts_are_refused(void **state)
{
    static const char *const cases[] = {
        "",         " ",         "{",     "[1,]",  "[,1]",       "[1 2]",   "{\"a\"}",
        "{\"a\":}", "{\"a\" 1}", "{a:1}", "{1:1}", "{\"a\":1,}", "[1}",     "1 2",
        "{}x",      "01",        "1.",    ".5",    "+1",         "1e",      "-",
        "tru",      "nulls",     "NaN",   "'a'",   "\"a",        "\"\\x\"", "\"\\u12\"",
        "\"a\nb\"", "[1:2]",     "\"\\",  "]",     "[\"a\":1]",  "1,",      "{\"a\\u0000\":1}"};
    auto_arena struct arena arena = {0};
    struct json *value;
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (json_parse(&arena, cases[i], strlen(cases[i]), &value, &err) != -EINVAL)
            fail_msg("accepted %s", cases[i]);
    assert_int_equal(json_parse(&arena, "[1]\0x", 5, &value, &err), -EINVAL);
}

static int parse_nested(size_t depth, struct err *err)
{
    auto_arena struct arena arena = {0};
    char *text = arena_alloc(&arena, 2 * depth);
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    struct json *value;
    return json_parse(&arena, text, 2 * depth, &value, err);
}

static void nesting_has_a_limit(void **state)
{
    struct err err = {0};
    assert_ok(parse_nested(JSON_MAX_DEPTH, &err), &err);
    assert_int_equal(parse_nested(JSON_MAX_DEPTH + 1, &err), -EINVAL);
    assert_int_equal(parse_nested(100000, &err), -EINVAL);
    assert_contains(err.msg, "nested more than 100");
    // Refused near the start, and not after all of it has been cut into tokens.
    assert_in_range(atoi(strrchr(err.msg, ' ')), JSON_MAX_DEPTH + 1, 1000);
}

static void readers_take_another_type_as_absent(void **state)
{
    auto_arena struct arena arena = {0};
    const struct json *value =
        parse(&arena, "{\"a\":{\"n\":-7,\"s\":\"x\",\"t\":true,\"f\":1.5},\"a.b\":1,\"a\":2,"
                      "\"big\":9223372036854775808,\"list\":[\"p\",3,\"q\"]}");
    assert_int_equal(json_get_int(value, "a.n", 0), -7);
    assert_int_equal(json_get_int(value, "a.s", 5), 5);
    assert_int_equal(json_get_int(value, "a.f", 5), 5);
    assert_int_equal(json_get_int(value, "big", 5), 5);
    assert_string_equal(json_get_string(value, "a.s"), "x");
    assert_null(json_get_string(value, "a.n"));
    assert_null(json_get(value, "a.s.deeper"));
    assert_null(json_get(NULL, "a"));
    assert_null(json_get(value, "a.b"));
    assert_non_null(json_member(value, "a.b"));
    assert_true(json_get_bool(value, "a.t"));
    assert_false(json_get_bool(value, "a.s"));
    const char **strings = json_get_strings(&arena, value, "list");
    assert_string_equal(strings[1], "q");
    assert_null(strings[2]);
    assert_null(json_get_strings(&arena, value, "a")[0]);
}

static void templates_never_parse_their_arguments(void **state)
{
    auto_arena struct arena arena = {0};
    const char *absent = json_get_string(NULL, "absent");
    const struct json *value = json_build(
        &arena, "{kind: Event, 'a b': 'c, d', %s: %s, gone: %s, n: [%ld, 7, %d, null, %p]}", "k}",
        "\", x: 1", absent, INT64_MIN, 0, parse(&arena, "{}"));
    assert_string_equal(json_text(&arena, value),
                        "{\"kind\":\"Event\",\"a b\":\"c, d\",\"k}\":\"\\\", x: 1\","
                        "\"n\":[-9223372036854775808,7,false,null,{}]}");
}

static void members_are_replaced_in_place_and_removed(void **state)
{
    auto_arena struct arena arena = {0};
    struct json *object = json_build(&arena, "{a: 1, b: 2, c: 3}");
    json_set(object, "b", json_build(&arena, "two"));
    json_set(object, "c", NULL);
    json_set(object, "missing", NULL);
    json_set(object, "d", json_build(&arena, "4"));
    json_set(object, "a", NULL);
    assert_string_equal(json_text(&arena, object), "{\"b\":\"two\",\"d\":4}");
    assert_int_equal(object->length, 2);
    assert_string_equal(object->last->key, "d");

    object = parse(&arena, "{\"a\":1,\"b\":2,\"a\":3,\"c\":4,\"b\":5}");
    json_set(object, "a", NULL);
    json_set(object, "b", json_build(&arena, "6"));
    assert_string_equal(json_text(&arena, object), "{\"b\":6,\"c\":4}");
    assert_int_equal(object->length, 2);
    assert_string_equal(object->last->key, "c");
}

static void equality_ignores_only_the_order_of_members(void **state)
{
    static const struct {
        const char *a, *b;
        bool equal;
    } cases[] = {
        {"{\"a\":1,\"b\":[]}", "{\"b\":[],\"a\":1}", true},
        {"[1,2]", "[2,1]", false},
        {"1", "\"1\"", false},
        {"{\"a\":null}", "{\"b\":null}", false},
        {"\"a\\u0000b\"", "\"a\\u0000c\"", false},
        {"{\"a\":1,\"a\":1}", "{\"a\":1,\"b\":2}", false},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct json *a = parse(&arena, cases[i].a), *b = parse(&arena, cases[i].b);
        assert_int_equal(json_equal(a, b), cases[i].equal);
        assert_int_equal(json_equal(b, a), cases[i].equal);
    }
}

static struct json *random_string(struct arena *arena, uint64_t *seed)
{
    static const char *const pieces[] = {"a", "\"", "\\", "\n", "\x01", "é", "€", "😀", "/", "\\u"};
    auto_buf struct buf text = {0};
    for (uint64_t n = seeded_below(seed, 6); n > 0; n--)
        buf_add_text(&text, pieces[seeded_below(seed, ARRAY_LEN(pieces))]);
    return json_new_string(arena, buf_text(&text), text.length);
}

static struct json *random_tree(struct arena *arena, uint64_t *seed, int depth)
{
    enum json_type type = seeded_below(seed, depth > 0 ? 9 : 4);
    if (type == JSON_NULL)
        return json_new(arena, type);
    if (type == JSON_BOOL)
        return json_build(arena, "%d", (int)seeded_below(seed, 2));
    if (type == JSON_NUMBER)
        return json_build(arena, "%ld", (int64_t)seeded_next(seed));
    if (type == JSON_STRING)
        return random_string(arena, seed);
    struct json *container = json_new(arena, type % 2 ? JSON_OBJECT : JSON_ARRAY);
    for (uint64_t n = seeded_below(seed, 5); n > 0; n--) {
        struct json *child = random_tree(arena, seed, depth - 1);
        if (container->type == JSON_OBJECT)
            json_set(container, random_string(arena, seed)->text, child);
        else
            json_append(container, child);
    }
    return container;
}

static void any_tree_survives_writing_and_copying(void **state)
{
    for (uint64_t seed = 1, round = 0; round < 1000; round++) {
        auto_arena struct arena arena = {0};
        auto_buf struct buf pretty = {0};
        const struct json *tree = random_tree(&arena, &seed, 4);
        json_write_pretty(&pretty, tree);
        assert_true(json_equal(tree, parse(&arena, pretty.data)));
        assert_true(json_equal(tree, parse(&arena, json_text(&arena, tree))));
        assert_true(json_equal(tree, json_copy(&arena, tree)));
    }
}

static void damaged_text_is_refused_or_read_stably(void **state)
{
    static const char noise[] = "{}[]\",:\\u0d8e-. \0\xff";
    unsigned refused = 0;
    for (uint64_t seed = 2, round = 0; round < 5000; round++) {
        auto_arena struct arena arena = {0};
        const char *whole = json_text(&arena, random_tree(&arena, &seed, 3));
        size_t length = strlen(whole);
        if (round % 4 == 0)
            length = 1 + seeded_below(&seed, length);
        // On the heap and without a NUL, so that the sanitizer sees any read past the end.
        auto_free char *text = memcpy(xmalloc(length), whole, length);
        text[seeded_below(&seed, length)] = noise[seeded_below(&seed, sizeof noise - 1)];
        struct json *value;
        struct err err;
        if (json_parse(&arena, text, length, &value, &err) < 0) {
            refused++;
            continue;
        }
        const struct json *again = parse(&arena, json_text(&arena, value));
        const char *settled = json_text(&arena, again);
        assert_string_equal(json_text(&arena, parse(&arena, settled)), settled);
    }
    assert_in_range(refused, 2500, 4900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_texts_are_written_back_compactly),
        cmocka_unit_test(invalid_texts_are_refused),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(readers_take_another_type_as_absent),
        cmocka_unit_test(templates_never_parse_their_arguments),
        cmocka_unit_test(members_are_replaced_in_place_and_removed),
        cmocka_unit_test(equality_ignores_only_the_order_of_members),
        cmocka_unit_test(any_tree_survives_writing_and_copying),
        cmocka_unit_test(damaged_text_is_refused_or_read_stably),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
