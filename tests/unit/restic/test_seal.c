#include "hex.h"

#include "memory_target.h"
#include "seeded.h"

// Made with OpenSSL's AES and Poly1305.
static const char *const foreign = "000102030405060708090a0b0c0d0e0f"
                                   "e50c041700091845b8804f2c42f92df31f"
                                   "28b505c47eb9ebf242832c67b59ed51d";

static void what_another_program_has_sealed_opens(void **state)
{
    auto_seal_key struct seal_key key = seal_key_new(&memory_key);
    auto_spool struct spool sealed = {0}, plain = {0};
    uint8_t bytes[64];
    assert_true(unseal(&key, span_of(&sealed, bytes, from_hex(foreign, bytes)), &plain));
    assert_string_equal(plain.tail.data, "sealed by OpenSSL");
}

static void any_length_comes_back_and_is_never_sealed_the_same_twice(void **state)
{
    static const size_t sizes[] = {0, 1, 15, 16, 17, 32767, 32768, 32769, 100001};
    static char bytes[100001];
    auto_seal_key struct seal_key key = seal_key_new(&memory_key);
    seeded_fill(&(uint64_t){1}, bytes, sizeof bytes);
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        auto_spool struct spool plain = {0}, sealed = {.memory_bytes = 1000},
                                opened = {.memory_bytes = 1000};
        int64_t size = (int64_t)sizes[i] + SEAL_OVERHEAD;
        uint8_t first_iv[AES_BLOCK_BYTES];
        seal(&key, span_of(&plain, bytes, sizes[i]), &sealed);
        memcpy(first_iv, spool_view(&sealed, 0, sizeof first_iv), sizeof first_iv);
        seal(&key, spool_from(&plain, 0), &sealed);
        assert_int_equal(spool_size(&sealed), 2 * size);
        assert_memory_not_equal(spool_view(&sealed, size, sizeof first_iv), first_iv,
                                sizeof first_iv);
        assert_true(unseal(&key, spool_from(&sealed, size), &opened));
        assert_int_equal(spool_size(&opened), sizes[i]);
        assert_memory_equal(spool_view(&opened, 0, sizes[i]), bytes, sizes[i]);
    }
}

static void a_changed_bit_a_cut_or_another_key_gives_nothing(void **state)
{
    auto_seal_key struct seal_key key = seal_key_new(&memory_key);
    auto_seal_key struct seal_key other = seal_key_new(&(struct key_bytes){.mac_r = {1}});
    auto_spool struct spool sealed = {0}, plain = {0};
    uint8_t bytes[64];
    size_t size = from_hex(foreign, bytes);
    assert_false(unseal(&other, span_of(&sealed, bytes, size), &plain));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        assert_false(unseal(&key, span_of(&sealed, bytes, bit / 8), &plain));
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_false(unseal(&key, span_of(&sealed, bytes, size), &plain));
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    assert_int_equal(spool_size(&plain), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_another_program_has_sealed_opens),
        cmocka_unit_test(any_length_comes_back_and_is_never_sealed_the_same_twice),
        cmocka_unit_test(a_changed_bit_a_cut_or_another_key_gives_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
