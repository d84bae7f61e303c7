#include "hex.h"

#include "memory_target.h"
#include "restic/compression.h"
#include "seeded.h"

static void text_and_noise_come_back_within_exactly_their_size(void **state)
{
    enum { FRAME = 512 * 1024 };
    static const size_t sizes[] = {1, 1000, FRAME, FRAME + 1, 3 * FRAME - 1};
    static char bytes[3 * FRAME];
    for (int is_noise = 0; is_noise <= 1; is_noise++) {
        seeded_fill(&(uint64_t){1}, bytes, is_noise ? sizeof bytes : 100);
        for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
            auto_spool struct spool plain = {0}, packed = {0}, out = {0};
            int64_t size = (int64_t)sizes[i];
            compress_span(span_of(&plain, bytes, sizes[i]), &packed);
            assert_true(spool_size(&packed) < (is_noise ? size : 0) + 500);
            assert_false(decompress_span(spool_from(&packed, 0), size - 1, &out));
            assert_true(spool_size(&out) < size);
            spool_truncate(&out, 0);
            assert_true(decompress_span(spool_from(&packed, 0), size, &out));
            assert_int_equal(spool_size(&out), size);
            assert_int_equal(memcmp(spool_view(&out, 0, sizes[i]), bytes, sizes[i]), 0);
        }
    }
}

static void a_frame_that_is_cut_short_or_followed_by_junk_is_refused(void **state)
{
    auto_spool struct spool plain = {0}, packed = {0}, out = {0};
    compress_span(span_of(&plain, "abcabcabcabcabcabcabcabcabcabc", 30), &packed);
    for (int64_t size = 0; size < spool_size(&packed); size++)
        assert_false(decompress_span((struct span){&packed, 0, size}, 100, &out));
    assert_true(decompress_span(spool_from(&packed, 0), 100, &out));
    spool_add_text(&packed, "x");
    assert_false(decompress_span(spool_from(&packed, 0), 100, &out));
}

// After RFC 8878: no stated size, the window, and a last block that repeats "a" five times.
static void a_frame_may_not_ask_for_a_window_above_16_mib(void **state)
{
    auto_spool struct spool packed = {0}, out = {0};
    uint8_t bytes[16];
    assert_false(
        decompress_span(span_of(&packed, bytes, from_hex("28b52ffd00782b000061", bytes)), 5, &out));
    assert_true(
        decompress_span(span_of(&packed, bytes, from_hex("28b52ffd00702b000061", bytes)), 5, &out));
    assert_string_equal(out.tail.data, "aaaaa");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_and_noise_come_back_within_exactly_their_size),
        cmocka_unit_test(a_frame_that_is_cut_short_or_followed_by_junk_is_refused),
        cmocka_unit_test(a_frame_may_not_ask_for_a_window_above_16_mib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
