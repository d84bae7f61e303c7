#include "unit.h"

#include "base/str.h"
#include "net/http/url.h"

static void addresses_are_taken_apart_or_refused(void **state)
{
    static const char *const cases[][2] = {
        {"https://a.example", "tls - a.example a.example 443 "},
        {"http://a:8000//", "plain - a:8000 a 8000 "},
        {"http://[::1]/x%20y/z@/", "plain - [::1] ::1 80 /x y/z@"},
        {"https://[fe80::1]:9/b", "tls - [fe80::1]:9 fe80::1 9 /b"},
        {"http://me:p%40s@s@proxy:3128", "plain me:p@s@s proxy:3128 proxy 3128 "},
        {""},
        {"a.example"},
        {"ftp://a"},
        {"http://"},
        {"http://:80"},
        {"http://a:"},
        {"http://a:8x"},
        {"http://a b"},
        {"http://a\r\nX: y"},
        {"http://[::1"},
        {"http://[::1]x"},
        {"http://::1"},
        {"http://a/?q"},
        {"http://a#@b"},
        {"http://a/%"},
        {"http://a/%4"},
        {"http://a/%00"},
        {"http://%zz@a"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct url url;
        const char *found =
            url_parse(&arena, cases[i][0], &url)
                ? arena_printf(&arena, "%s %s %s %s %s %s", url.uses_tls ? "tls" : "plain",
                               str_or(url.login, "-"), url.authority, url.host, url.port, url.path)
                : "";
        if (!str_eq(found, cases[i][1]))
            fail_msg("%s gave \"%s\"", cases[i][0], found);
    }
}

static void every_byte_survives_escaping(void **state)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf text = {0};
    url_add_escaped(&text, "aZ0-._~/ +=%\xe9", "");
    assert_string_equal(text.data, "aZ0-._~%2F%20%2B%3D%25%E9");
    char path[256] = {0};
    for (int i = 0; i < 255; i++)
        path[i] = (char)(i + 1);
    buf_free(&text);
    buf_add_text(&text, "http://a/");
    url_add_escaped(&text, path, "/");
    struct url url;
    assert_true(url_parse(&arena, text.data, &url));
    assert_string_equal(url.path + 1, path);
}

static struct url url_of(struct arena *arena, const char *authority)
{
    struct url url;
    assert_true(url_parse(arena, str_join(arena, "http://", authority, NULL), &url));
    return url;
}

static void a_name_that_only_looks_local_is_not_loopback(void **state)
{
    static const char *const local[] = {"localhost", "127.0.0.1:80", "127.9.9.9", "[::1]", NULL};
    static const char *const others[] = {"localhost.example", "127.0.0.1.example", "127.0.0.1@a",
                                         "128.0.0.1",         "[7f00::1]",         NULL};
    auto_arena struct arena arena = {0};
    for (const char *const *host = local; *host; host++)
        assert_true(url_is_loopback((struct url[]){url_of(&arena, *host)}));
    for (const char *const *host = others; *host; host++)
        assert_false(url_is_loopback((struct url[]){url_of(&arena, *host)}));
}

static void no_proxy_matches_whole_labels(void **state)
{
    static const char *const matching[] = {
        "*", "s3.example.com", "a, .example.com", "*.EXAMPLE.com", "com", "s3.example.com:9000"};
    static const char *const others[] = {
        NULL, "", ",.", "ample.com", "s3", "a.s3.example.com", "s3.example.com:1"};
    auto_arena struct arena arena = {0};
    const struct url url = url_of(&arena, "s3.example.com:9000");
    for (size_t i = 0; i < ARRAY_LEN(matching); i++)
        assert_true(url_is_listed(&url, matching[i]));
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(url_is_listed(&url, others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_taken_apart_or_refused),
        cmocka_unit_test(every_byte_survives_escaping),
        cmocka_unit_test(a_name_that_only_looks_local_is_not_loopback),
        cmocka_unit_test(no_proxy_matches_whole_labels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
