#include "unit.h"

#include "base/memory.h"
#include "codec/quantity.h"
#include "seeded.h"

static void quantities_have_their_kubernetes_values(void **state)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        {"0", 0},
        {"+5", 5},
        {"1Ki", 1024},
        {"1k", 1000},
        {"1.5Gi", 1610612736},
        {"1.5G", 1500000000},
        {".5Ki", 512},
        {"5.", 5},
        {"1e6", 1000000},
        {"12E+2", 1200},
        {"15e-1", 2},
        {"1E", 1000000000000000000},
        {"7Ei", INT64_C(7) << 60},
        {"100m", 1},
        {"1n", 1},
        {"1288490188800m", 1288490189}, // 1.2Gi, as the API server stores it
        {"0e999", 0},
        {"9223372036854775807", INT64_MAX},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t bytes = -1;
        if (!quantity_parse(cases[i].text, &bytes) || bytes != cases[i].bytes)
            fail_msg("%s gave %ld", cases[i].text, bytes);
    }
}

static void malformed_and_excessive_quantities_are_refused(void **state)
{
    static const char *const cases[] = {NULL,
                                        "",
                                        ".",
                                        "Gi",
                                        "-1",
                                        "1K",
                                        "1GB",
                                        "1gi",
                                        "1 Gi",
                                        " 1",
                                        "1 ",
                                        "1,5",
                                        "1e",
                                        "1e+",
                                        "1e 3",
                                        "8Ei",
                                        "1e19",
                                        "10E",
                                        "1.2.3",
                                        "0x10",
                                        "1Gi ",
                                        "1e1.5",
                                        "9223372036854775808",
                                        "999999999999999999999999999999999999999999Ei"};
    int64_t bytes;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (quantity_parse(cases[i], &bytes))
            fail_msg("accepted \"%s\"", cases[i]);
}

static void sizes_are_formatted(void **state)
{
    static const struct {
        int64_t bytes;
        const char *exact, *human;
    } cases[] = {
        {0, "0", "0 B"},
        {1023, "1023", "1023 B"},
        {1024, "1Ki", "1.0 KiB"},
        {(1 << 20) - 1, "1048575", "1.0 MiB"},
        {1536 << 20, "1536Mi", "1.5 GiB"},
        {INT64_C(10) << 30, "10Gi", "10 GiB"},
        {INT64_MAX, "9223372036854775807", "8.0 EiB"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_string_equal(quantity_format(cases[i].bytes).text, cases[i].exact);
        assert_string_equal(quantity_human(cases[i].bytes).text, cases[i].human);
    }
}

static void any_size_survives_formatting(void **state)
{
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        unsigned zeros = seeded_below(&seed, 63);
        int64_t bytes = (int64_t)(seeded_next(&seed) >> 1 >> zeros << zeros), read = -1;
        assert_true(quantity_parse(quantity_format(bytes).text, &read));
        assert_int_equal(read, bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_have_their_kubernetes_values),
        cmocka_unit_test(malformed_and_excessive_quantities_are_refused),
        cmocka_unit_test(sizes_are_formatted),
        cmocka_unit_test(any_size_survives_formatting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
