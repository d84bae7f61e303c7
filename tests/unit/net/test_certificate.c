#include "unit.h"

#include "net/tls/certificate.h"
#include "sample_pki.h"

static const char *const names[] = {"api.example", "*.nodes.example", "f*.example", "abcd",
                                    "10.0.0.1",    "fd00::1",         NULL};

static struct certificate read_sample(struct arena *arena, const char *const *hosts, int purpose)
{
    struct der der = sample_certificate(arena, 1, hosts, purpose);
    struct certificate certificate;
    assert_true(certificate_read(der.bytes, der.length, &certificate));
    return certificate;
}

static void test_names(void **state)
{
    static const char *const named[] = {"api.example",     "API.Example", "api.example.",
                                        "a.nodes.example", "10.0.0.1",    "fd00:0:0::1"};
    // 97.98.99.100 has the bytes of "abcd".
    static const char *const others[] = {
        "",        "api",          "api.example.org", "xapi.example",      "nodes.example",
        "common",  "foo.example",  ".nodes.example",  "a.b.nodes.example", "10.0.0.2",
        "fd00::2", "97.98.99.100", "a00:1::",         "10.0.0.1.example"};
    auto_arena struct arena arena = {0};
    struct certificate certificate = read_sample(&arena, names, 0);
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        if (!certificate_names_host(&certificate, named[i]))
            fail_msg("refused %s", named[i]);
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        if (certificate_names_host(&certificate, others[i]))
            fail_msg("accepted %s", others[i]);

    auto_buf struct buf list = {0};
    certificate_list_names(&certificate, &list);
    assert_string_equal(list.data,
                        "api.example, *.nodes.example, f*.example, abcd, 10.0.0.1, fd00::1");
    certificate = read_sample(&arena, NULL, 1);
    assert_false(certificate_names_host(&certificate, "common"));
}

static void test_purpose(void **state)
{
    auto_arena struct arena arena = {0};
    for (int purpose = 0; purpose <= 2; purpose++) {
        struct certificate certificate = read_sample(&arena, names, purpose);
        assert_int_equal(certificate_is_for_servers(&certificate), purpose != 2);
    }
}

static void test_dates(void **state)
{
    auto_arena struct arena arena = {0};
    struct certificate certificate = read_sample(&arena, names, 0);
    struct err err;
    assert_ok(certificate_check_dates(&certificate, 915148800, &err), &err);
    assert_ok(certificate_check_dates(&certificate, 2524608000, &err), &err);
    assert_int_equal(certificate_check_dates(&certificate, 0, &err), -EKEYEXPIRED);
    assert_string_equal(err.msg, "is not valid before 1999-01-01T00:00:00Z, and this machine's "
                                 "clock says 1970-01-01T00:00:00Z");
    assert_int_equal(certificate_check_dates(&certificate, 2524608001, &err), -EKEYEXPIRED);
    assert_contains(err.msg, "expired at 2050-01-01T00:00:00Z");
}

// Each copy has its exact size, so that the sanitizer sees any read past it.
static void test_damage_is_read_within_bounds(void **state)
{
    auto_arena struct arena arena = {0};
    struct der whole = sample_certificate(&arena, 1, names, 1);
    struct certificate certificate;
    for (size_t i = 1; i < whole.length; i++) {
        auto_free void *start = memcpy(xmalloc(i), whole.bytes, i);
        assert_false(certificate_read(start, i, &certificate));
        for (int byte = 0; byte < 256; byte++) {
            auto_free unsigned char *copy =
                memcpy(xmalloc(whole.length), whole.bytes, whole.length);
            auto_buf struct buf list = {0};
            copy[i] = byte;
            if (!certificate_read(copy, whole.length, &certificate))
                continue;
            assert_false(certificate_names_host(&certificate, "far.from.any.name"));
            certificate_is_for_servers(&certificate);
            certificate_list_names(&certificate, &list);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_purpose),
        cmocka_unit_test(test_dates),
        cmocka_unit_test(test_damage_is_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
