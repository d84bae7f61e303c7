#include "hex.h"

#include "comparison.h"
#include "crypto/poly1305.h"
#include "crypto/scrypt.h"

#define ZEROS "00000000000000000000000000000000"
#define ONES "ffffffffffffffffffffffffffffffff"
// One byte, as a little-endian block.
#define SMALL(byte) byte "000000000000000000000000000000"

// FIPS 180-4's examples.
static void sha256_gives_the_published_sums(void **state)
{
    enum { MILLION = 1000000 };
    auto_free char *letters = memset(xzalloc(MILLION + 1), 'a', MILLION);
    const char *const cases[][2] = {
        {"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
         "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
        {letters, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_string_equal(sha256_hex_of_text(cases[i][0]).text, cases[i][1]);
}

static void a_digest_is_read_only_as_it_is_written(void **state)
{
    const struct digest digest = sha256_of("abc", 3);
    struct digest read;
    assert_true(digest_parse(digest_hex(&digest).text, &read) && digest_equal(&read, &digest));
    read.bytes[31] ^= 1;
    assert_false(digest_equal(&read, &digest));
    static const char *const others[] = {
        NULL, "", ZEROS, ZEROS ZEROS "0", ZEROS ZEROS "\n", ZEROS SMALL("0A"), ZEROS SMALL("0g")};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(digest_parse(others[i], &read));
}

// RFC 4231, cases 2 and 6.
static void hmac_gives_the_published_tags(void **state)
{
    const char *text = "what do ya want for nothing?";
    struct digest tag = hmac_sha256("Jefe", 4, text, strlen(text));
    assert_hex(&tag, sizeof tag,
               "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    uint8_t key[131];
    text = "Test Using Larger Than Block-Size Key - Hash Key First";
    tag = hmac_sha256(memset(key, 0xaa, sizeof key), sizeof key, text, strlen(text));
    assert_hex(&tag, sizeof tag,
               "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

// NIST SP 800-38A, F.5.1 and F.5.5, cut at every length.
static void aes_gives_the_published_text(void **state)
{
    static const char *const cases[][2] = {
        {"2b7e151628aed2a6abf7158809cf4f3c",
         "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff"},
        {"603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
         "601ec313775789a5b7a7f504bbf3d228f443e3ca4d62b59aca84e990cacaf5c5"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint8_t key[32], counter[AES_BLOCK_BYTES], bytes[32], expected[32];
        auto_free struct aes *aes = aes_new(key, from_hex(cases[i][0], key));
        for (size_t size = 0; size <= sizeof bytes; size++) {
            from_hex("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff", counter);
            from_hex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51", bytes);
            from_hex(cases[i][1], expected);
            memcpy(expected + size, bytes + size, sizeof bytes - size);
            aes_ctr(aes, counter, bytes, size);
            assert_memory_equal(bytes, expected, sizeof bytes);
        }
    }
}

// The first block of a call takes the counter as it is given, so it shows what each should be.
static void the_counter_carries_through_all_its_bits(void **state)
{
    enum { BLOCKS = 11 };
    auto_free struct aes *aes = aes_new("a key that has thirty-two bytes.", 32);
    for (size_t ones = 1; ones <= AES_BLOCK_BYTES; ones++)
        for (int before = 0; before < BLOCKS; before++) {
            uint8_t counter[AES_BLOCK_BYTES] = {0}, model[AES_BLOCK_BYTES];
            uint8_t stream[BLOCKS][AES_BLOCK_BYTES] = {0};
            memset(counter + AES_BLOCK_BYTES - ones, 0xff, ones);
            counter[AES_BLOCK_BYTES - 1] -= before;
            memcpy(model, counter, sizeof model);
            aes_ctr(aes, counter, stream, sizeof stream);
            for (size_t i = 0; i < BLOCKS; i++) {
                uint8_t copy[AES_BLOCK_BYTES], block[AES_BLOCK_BYTES] = {0};
                aes_ctr(aes, memcpy(copy, model, sizeof copy), block, sizeof block);
                assert_memory_equal(stream[i], block, sizeof block);
                for (size_t at = AES_BLOCK_BYTES; at-- > 0 && ++model[at] == 0;)
                    continue;
            }
            assert_memory_equal(counter, model, sizeof model);
        }
}

static void tag_in_two(const uint8_t key[32], const uint8_t *bytes, size_t size, size_t split,
                       uint8_t ret_tag[POLY1305_BYTES])
{
    struct poly1305 mac = poly1305_start(key);
    poly1305_update(&mac, bytes, split);
    poly1305_update(&mac, bytes + split, size - split);
    poly1305_finish(&mac, key + POLY1305_BYTES, ret_tag);
}

// RFC 8439: section 2.5.2, and vectors 1 and 5 to 11 of A.3, whose sums lie near the prime.
static void poly1305_gives_the_published_tags(void **state)
{
#define CARRYING "e33594d7505e43b900000000000000003394d7505e4379cd0100000000000000" ZEROS
    static const char *const cases[][3] = {
        {"85d6be7857556d337f4452fe42d506a80103808afb0db2fd4abff6af4149f51b",
         "43727970746f6772617068696320466f72756d2052657365617263682047726f7570",
         "a8061dc1305136c6c22b8baf0c0127a9"},
        {ZEROS ZEROS, ZEROS ZEROS ZEROS ZEROS, ZEROS},
        {SMALL("02") ZEROS, ONES, SMALL("03")},
        {SMALL("02") ONES, SMALL("02"), SMALL("03")},
        {SMALL("01") ZEROS, ONES "f0ffffffffffffffffffffffffffffff" SMALL("11"), SMALL("05")},
        {SMALL("01") ZEROS, ONES "fbfefefefefefefefefefefefefefefe01010101010101010101010101010101",
         ZEROS},
        {SMALL("02") ZEROS, "fdffffffffffffffffffffffffffffff", "faffffffffffffffffffffffffffffff"},
        {"01000000000000000400000000000000" ZEROS, CARRYING SMALL("01"),
         "14000000000000005500000000000000"},
        {"01000000000000000400000000000000" ZEROS, CARRYING, SMALL("13")},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint8_t key[32], bytes[64], tag[POLY1305_BYTES];
        from_hex(cases[i][0], key);
        tag_in_two(key, bytes, from_hex(cases[i][1], bytes), 0, tag);
        assert_hex(tag, sizeof tag, cases[i][2]);
    }
}

// A number below the prime 2^130 - 5, in little-endian bytes.
struct number {
    uint8_t bytes[17];
};

static struct number add_modulo(struct number a, struct number b)
{
    struct number sum, less_prime;
    int carry = 0, borrow = 0;
    for (size_t i = 0; i < sizeof sum; i++) {
        carry += a.bytes[i] + b.bytes[i];
        sum.bytes[i] = (uint8_t)carry;
        carry >>= 8;
        int difference = sum.bytes[i] - borrow - (i == 0 ? 0xfb : i == 16 ? 0x03 : 0xff);
        less_prime.bytes[i] = (uint8_t)difference;
        borrow = difference < 0;
    }
    return borrow ? sum : less_prime;
}

static void plain_poly1305(const uint8_t key[32], const uint8_t *bytes, size_t size,
                           uint8_t ret_tag[POLY1305_BYTES])
{
    uint8_t mask[16];
    from_hex("ffffff0ffcffff0ffcffff0ffcffff0f", mask);
    struct number sum = {0};
    for (size_t at = 0; at < size; at += 16) {
        struct number block = {0}, product = {0};
        size_t length = size - at < 16 ? size - at : 16;
        memcpy(block.bytes, bytes + at, length);
        block.bytes[length] = 1;
        sum = add_modulo(sum, block);
        for (int bit = 127; bit >= 0; bit--) {
            product = add_modulo(product, product);
            if ((key[bit / 8] & mask[bit / 8]) >> bit % 8 & 1)
                product = add_modulo(product, sum);
        }
        sum = product;
    }
    for (unsigned i = 0, carry = 0; i < POLY1305_BYTES; i++, carry >>= 8)
        ret_tag[i] = (uint8_t)(carry += sum.bytes[i] + key[16 + i]);
}

// Random words almost never carry far, so most are near 0 or all ones.
static void fill_with_extremes(uint64_t *seed, uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t small = seeded_below(seed, 7), kind = seeded_below(seed, 5);
        words[i] = kind == 0   ? seeded_next(seed)
                   : kind == 1 ? small
                   : kind == 2 ? 0
                   : kind == 3 ? ~small
                               : ~UINT64_C(0);
    }
}

static void poly1305_agrees_with_plain_arithmetic(void **state)
{
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        uint64_t key[4], bytes[10];
        uint8_t expected[POLY1305_BYTES], found[POLY1305_BYTES];
        size_t size = round % 2 ? round / 2 % (sizeof bytes + 1) : round / 2 % 4 * 16;
        fill_with_extremes(&seed, key, ARRAY_LEN(key));
        fill_with_extremes(&seed, bytes, ARRAY_LEN(bytes));
        plain_poly1305((uint8_t *)key, (uint8_t *)bytes, size, expected);
        for (size_t split = 0; split <= size; split += POLY1305_BYTES) {
            tag_in_two((uint8_t *)key, (uint8_t *)bytes, size, split, found);
            assert_memory_equal(found, expected, sizeof found);
        }
    }
}

// RFC 7914, section 12.
static void scrypt_gives_the_published_keys(void **state)
{
    uint8_t key[64];
    scrypt("", "", 0, (struct scrypt_cost){16, 1, 1}, key, sizeof key);
    assert_hex(key, sizeof key,
               "77d6576238657b203b19ca42c18a0497f16b4844e3074ae8dfdffa3fede21442"
               "fcd0069ded0948f8326a753a0fc81f17e8d3e0fb2e0d3628cf35e20c38d18906");
    scrypt("password", "NaCl", 4, (struct scrypt_cost){1024, 8, 16}, key, sizeof key);
    assert_hex(key, sizeof key,
               "fdbabe1c9d3472007856e7190d01e9fe7c6ad7cbc8237830e77376634b373162"
               "2eaf30d92e22a3886ff109279d9830dac727afb94a83ee6d8360cbdfa2cc0640");
}

static void the_portable_code_gives_the_published_results(void **state)
{
    crypto_is_portable = true;
    assert_true(!processor_sha256() && !processor_aes());
    sha256_gives_the_published_sums(state);
    aes_gives_the_published_text(state);
    the_counter_carries_through_all_its_bits(state);
}

static int use_instructions(void **state)
{
    crypto_is_portable = false;
    return 0;
}

static void the_instructions_for_sha256_agree_with_the_portable_code(void **state)
{
    if (!processor_sha256())
        skip();
    auto_free struct sha256 *results = sha256_new();
    assert_int_equal(compare_sha256(results), 0);
}

static void the_instructions_for_aes_agree_with_the_portable_code(void **state)
{
    if (!processor_aes())
        skip();
    auto_free struct sha256 *results = sha256_new();
    assert_int_equal(compare_aes(results), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_gives_the_published_sums),
        cmocka_unit_test(a_digest_is_read_only_as_it_is_written),
        cmocka_unit_test(hmac_gives_the_published_tags),
        cmocka_unit_test(aes_gives_the_published_text),
        cmocka_unit_test(the_counter_carries_through_all_its_bits),
        cmocka_unit_test(poly1305_gives_the_published_tags),
        cmocka_unit_test(poly1305_agrees_with_plain_arithmetic),
        cmocka_unit_test(scrypt_gives_the_published_keys),
        cmocka_unit_test_teardown(the_portable_code_gives_the_published_results, use_instructions),
        cmocka_unit_test(the_instructions_for_sha256_agree_with_the_portable_code),
        cmocka_unit_test(the_instructions_for_aes_agree_with_the_portable_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
