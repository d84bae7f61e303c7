#include "unit.h"

#include "base/str.h"
#include "codec/json_cursor.h"

// Returns the object and, after a |, each element of its array "list"; NULL if one is refused.
static const char *read_all(struct arena *arena, const char *text)
{
    auto_spool struct spool spool = {.memory_bytes = 8};
    spool_add(&spool, text, strlen(text) / 2);
    spool_add_text(&spool, text + strlen(text) / 2);
    struct span cursor = spool_from(&spool, 0), list;
    struct json *object;
    if (json_cursor_object(&cursor, "list", arena, &object, &list) < 0)
        return NULL;
    assert_int_equal(cursor.size, 0);
    const char *result = json_text(arena, object);
    int r;
    while ((r = json_cursor_next(&list)) > 0) {
        if (json_cursor_object(&list, NULL, arena, &object, NULL) < 0)
            return NULL;
        result = str_join(arena, result, "|", json_text(arena, object), NULL);
    }
    return r < 0 ? NULL : result;
}

// The cases have ' for ".
static char *quoted(struct arena *arena, const char *text)
{
    char *copy = arena_strdup(arena, text);
    for (char *c = copy; c && (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static void an_object_is_read_apart_from_its_array(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "{}"},
        {"{'list':null}", "{'list':null}"},
        {" {\t'a' : 1 ,\r\n'list' : [ { } , {'b': [2 ]} ] , 'c' : ' ' }",
         "{'a':1,'list':[],'c':' '}|{}|{'b':[2]}"},
        {"{'list':[ ]}", "{'list':[]}"},
        {"{'list':[{'a':']}\\'\\\\'}]}", "{'list':[]}|{'a':']}\\'\\\\'}"},
        {"{'a':{'list':[1]},'a list':[2],'\\'list':[3]}",
         "{'a':{'list':[1]},'a list':[2],'\\'list':[3]}"},
        {""},
        {"[]"},
        {"{'a':1"},
        {"{'a':1]"},
        {"{'a':1 2}"},
        {"{'a':- 1}"},
        {"{'a':tr ue}"},
        {"{'list':[{}}}"},
        {"{'list':[{},]}"},
        {"{'list':[,{}]}"},
        {"{'list':[{}{}]}"},
        {"{'list':[{}[],{}]}"},
        {"{'list':[{}[{}]]}"},
        {"{'list':[],'list':[{}]}"},
        {"{'l\\u0069st':[{}]}"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *found = read_all(&arena, quoted(&arena, cases[i][0]));
        if (!str_eq(found, quoted(&arena, cases[i][1])))
            fail_msg("%s gave %s", cases[i][0], str_or(found, "a refusal"));
    }
}

static void a_key_or_an_escape_may_straddle_two_pieces(void **state)
{
    auto_arena struct arena arena = {0};
    for (int padding = 990; padding < 1030; padding++) {
        const char *text =
            arena_printf(&arena, "{%*s'a':'\\'','list':[{'b':'\\\\'}]}", padding, "");
        assert_true(str_eq(read_all(&arena, quoted(&arena, text)),
                           quoted(&arena, "{'a':'\\'','list':[]}|{'b':'\\\\'}")));
    }
}

static void only_the_array_may_pass_the_limit(void **state)
{
    auto_arena struct arena arena = {0};
    auto_spool struct spool spool = {0};
    spool_add_text(&spool, arena_printf(&arena, "{\"list\":[\"%*s\"]}",
                                        JSON_CURSOR_LARGEST_OBJECT + 2048, ""));
    struct span cursor = spool_from(&spool, 0), again = cursor, list;
    struct json *object;
    assert_int_equal(json_cursor_object(&cursor, "list", &arena, &object, &list), 0);
    assert_int_equal(json_cursor_object(&again, "other", &arena, &object, &list), -EBADMSG);
}

static void strings_of_one_length_are_read_from_where_the_array_starts(void **state)
{
    static const char *const others[] = {"'ab',", "'abcd'", "'a\\n'", "'a','", "'abc", "12345", ""};
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        auto_spool struct spool spool = {0};
        spool_add_text(&spool,
                       quoted(&arena, str_join(&arena, "{'list':[ 'abc' ,", others[i], NULL)));
        struct span cursor = spool_from(&spool, 0), list;
        char text[4];
        assert_int_equal(json_cursor_object(&cursor, "list", &arena, NULL, &list), 0);
        assert_int_equal(json_cursor_next(&list), 1);
        assert_int_equal(json_cursor_string(&list, text, sizeof text), 0);
        assert_string_equal(text, "abc");
        assert_int_equal(json_cursor_next(&list), 1);
        assert_int_equal(json_cursor_string(&list, text, sizeof text), -EBADMSG);
    }
}

// A server's list that passed for empty would make a repository look empty.
static void an_array_starts_with_its_bracket(void **state)
{
    static const char *const texts[] = {"", "]", ",{}]", "{}"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        auto_spool struct spool spool = {0};
        spool_add_text(&spool, texts[i]);
        struct span list = spool_from(&spool, 0);
        assert_int_equal(json_cursor_next(&list), -EBADMSG);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_object_is_read_apart_from_its_array),
        cmocka_unit_test(a_key_or_an_escape_may_straddle_two_pieces),
        cmocka_unit_test(only_the_array_may_pass_the_limit),
        cmocka_unit_test(strings_of_one_length_are_read_from_where_the_array_starts),
        cmocka_unit_test(an_array_starts_with_its_bracket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
