#include "unit.h"

#include "base/str.h"
#include "codec/yaml.h"

static const char *as_json(struct arena *arena, const char *text, size_t length)
{
    struct json *documents;
    struct err err;
    if (yaml_read(arena, "f", text, length, &documents, &err) < 0)
        return arena_strdup(arena, err.msg);
    return json_text(arena, documents);
}

static void documents_are_read_as_kubectl_reads_them(void **state)
{
    static const char *const rows[][2] = {
        {"", "[]"},
        {"# nothing\n---\n---\n~\n", "[]"},
        {"\xef\xbb\xbf"
         "a: 1\r\n---\r\nb: |\r\n  x\r\n  y\r\n",
         "[{\"a\":1},{\"b\":\"x\\ny\\n\"}]"},
        {"%YAML 1.1\n---\na: 1\n...\n%YAML 1.1\n---\nb: 2", "[{\"a\":1},{\"b\":2}]"},
        {"[yes, Off, n, ~, yEs, 'yes', !!str no]",
         "[[true,false,false,null,\"yEs\",\"yes\",\"no\"]]"},
        {"[0755, 089, 0x1F, 0b11, -1_0, 1e3, 1.50, .5]", "[[493,89,31,3,-10,1000,1.5,0.5]]"},
        {"[1:30, 2001-12-14, 1.2.3, 1e999]", "[[\"1:30\",\"2001-12-14\",\"1.2.3\",\"1e999\"]]"},
        {"{\"a\": 1.0}{\"b\": 1e3}", "[{\"a\":1},{\"b\":1000}]"},
        {"{on: 1, 010: 2}", "[{\"true\":1,\"8\":2}]"},
        {"[&x {a: 1, b: 1}, {<<: *x, b: 2}, {b: 2, <<: *x}]",
         "[[{\"a\":1,\"b\":1},{\"a\":1,\"b\":2},{\"b\":1,\"a\":1}]]"},
        {"{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}", "[{\"a\":1,\"b\":2,\"<<\":3}]"},
        {"{a: &x [1], <<: {a: 2}, b: *x}", "[{\"a\":2,\"b\":[1]}]"},
        {"{\"a\": \"\\ud83d\\ude00\"}\n{\"b\": \"}\"}\n",
         "[{\"a\":\"\xf0\x9f\x98\x80\"},{\"b\":\"}\"}]"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_string_equal(as_json(&arena, rows[i][0], strlen(rows[i][0])), rows[i][1]);
}

static void errors_have_a_line_and_no_value(void **state)
{
    static const char *const rows[][2] = {
        {"a: 1\n---\nb: 1\nb: hunter2\n", "f:4: key \"b\" appears twice"},
        {"a:\n\tb: hunter2\n", "f:2: found character that cannot start any token"},
        {"a:\n\tb: hunter2\n", "indent with spaces"},
        {"a: \"hunter2\n\n", "that starts in line 1"},
        {"a: &x 1\n---\nb: *hunter2\n", "f:3: no anchor"},
        {"a: &x [*x]\n", "f:1: no anchor"},
        {"a: 1\nb: hunter2\xff\n", "f:2: invalid leading UTF-8 octet; save the file as UTF-8"},
        {"a: .inf", "f:1: JSON has no infinity"},
        {"a: !!int hunter2", "f:1: the value does not have the type"},
        {"a: {{ hunter2 }}", "f:1: a key must be text"},
        {"<<: hunter2", "f:1: \"<<\" takes a mapping"},
        {"{a: 1} hunter2", "f:1: "},
        {"{\"a\": \"hunter2\", \"a\": 2}", "f:1: key \"a\" appears twice"},
        {"{\"a\": \"hunter2\xe9\"}", "save the file as UTF-8"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        const char *message = as_json(&arena, rows[i][0], strlen(rows[i][0]));
        assert_contains(message, rows[i][1]);
        assert_null(strstr(message, "hunter2"));
    }
}

static void a_bad_document_spoils_no_other(void **state)
{
    static const char text[] = "a: 1\n---\nb: [\n---\n\nc:\n  d: 2\n";
    auto_arena struct arena arena = {0};
    struct json *problems = json_new(&arena, JSON_ARRAY);
    const struct json *documents = yaml_read_leniently(&arena, "f", text, strlen(text), problems);
    assert_string_equal(json_text(&arena, documents), "[{\"a\":1},{\"c\":{\"d\":2}}]");
    assert_int_equal(problems->length, 1);
    assert_int_equal(json_get(documents->last, "c")->line, 6);
    assert_int_equal(json_get(documents->last, "c.d")->line, 7);
}

static const char *nested(struct arena *arena, int depth, const char *core)
{
    for (; depth > 0; depth--)
        core = arena_printf(arena, "[%s]", core);
    return core;
}

static void limits_hold_with_aliases_expanded(void **state)
{
    auto_arena struct arena arena = {0};
    const char *text = nested(&arena, JSON_MAX_DEPTH, "1");
    assert_int_equal(*as_json(&arena, text, strlen(text)), '[');
    text = nested(&arena, JSON_MAX_DEPTH + 1, "1");
    assert_contains(as_json(&arena, text, strlen(text)), "100 levels");
    text = arena_printf(&arena, "[&x %s, %s]", nested(&arena, 60, "1"), nested(&arena, 60, "*x"));
    assert_contains(as_json(&arena, text, strlen(text)), "100 levels");

    auto_buf struct buf many = {0}, large = {0};
    buf_add_text(&many, "- &a0 [x, x]\n");
    for (int i = 1; i < 40; i++)
        buf_printf(&many, "- &a%d [*a%d, *a%d]\n", i, i - 1, i - 1);
    assert_contains(as_json(&arena, many.data, many.length), "200000 values");
    buf_printf(&large, "[&x '%*s', *x, *x, *x, *x, *x, *x, *x, *x]", 1 << 20, "");
    assert_contains(as_json(&arena, large.data, large.length), "8 MiB");
    buf_printf(&large, "%*s", YAML_MAX_BYTES, "");
    assert_contains(as_json(&arena, large.data, large.length), "larger than 4 MiB");
}

static void what_is_written_reads_back_the_same(void **state)
{
    static const char *const pieces[] = {
        "",    "a",  " ",        "\n",       "\t", "\r", "-",  "--", ":",    "#",
        "'",   "\"", "\\",       "1",        "e",  ".",  "no", "<<", "~",    "---",
        "0x1", "{",  "\xc3\xa9", "\xc2\x85", "|",  "*",  "/",  "%",  "\x7f", "_"};
    enum { PIECES = ARRAY_LEN(pieces) };
    for (int n = 0; n < PIECES * PIECES * PIECES; n++) {
        auto_arena struct arena arena = {0};
        const char *text = arena_printf(&arena, "%s%s%s", pieces[n % PIECES],
                                        pieces[n / PIECES % PIECES], pieces[n / PIECES / PIECES]);
        const char *lines = arena_printf(&arena, "a\n%s\n", text);
        const struct json *tree = json_build(&arena, "{%s: [%s, [%s], {key: %s}, [], {}, null, 1]}",
                                             text, text, lines, lines);
        auto_buf struct buf written = {0};
        yaml_write(&written, tree);
        assert_string_equal(as_json(&arena, written.data, written.length),
                            arena_printf(&arena, "[%s]", json_text(&arena, tree)));
    }
}

static void a_long_key_reads_back(void **state)
{
    auto_arena struct arena arena = {0};
    const char *key = arena_printf(&arena, "k%02000d", 0);
    const struct json *tree = json_build(&arena, "{%s: [{%s: {a: 1}, b: 2}]}", key, key);
    auto_buf struct buf written = {0};
    yaml_write(&written, tree);
    assert_string_equal(as_json(&arena, written.data, written.length),
                        arena_printf(&arena, "[%s]", json_text(&arena, tree)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(documents_are_read_as_kubectl_reads_them),
        cmocka_unit_test(errors_have_a_line_and_no_value),
        cmocka_unit_test(a_bad_document_spoils_no_other),
        cmocka_unit_test(limits_hold_with_aliases_expanded),
        cmocka_unit_test(what_is_written_reads_back_the_same),
        cmocka_unit_test(a_long_key_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
