#include "crypto/processor.h"

#include <string.h>

bool crypto_is_portable;

#if defined(__x86_64__) || defined(__aarch64__)
// The first 32 bits of the fractions of the cube roots of the first 64 primes.
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
#endif

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define LOAD(pointer) _mm_loadu_si128((const __m128i *)(pointer))

// The instructions want the state's words in two registers, as ABEF and CDGH.
__attribute__((target("sha,sse4.1"))) static void hash_blocks(uint32_t state[8],
                                                              const uint8_t *bytes, size_t count)
{
    const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
    __m128i cdab = _mm_shuffle_epi32(LOAD(state), 0xb1);
    __m128i efgh = _mm_shuffle_epi32(LOAD(state + 4), 0x1b);
    __m128i abef = _mm_alignr_epi8(cdab, efgh, 8), cdgh = _mm_blend_epi16(efgh, cdab, 0xf0);
    for (; count > 0; count--, bytes += 64) {
        __m128i abef_before = abef, cdgh_before = cdgh, words[4];
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; i++) {
            __m128i *word = &words[i % 4];
            if (i < 4) {
                *word = _mm_shuffle_epi8(LOAD(bytes + 16 * i), big_endian);
            } else {
                __m128i last = words[(i + 3) % 4];
                *word = _mm_add_epi32(_mm_sha256msg1_epu32(*word, words[(i + 1) % 4]),
                                      _mm_alignr_epi8(last, words[(i + 2) % 4], 4));
                *word = _mm_sha256msg2_epu32(*word, last);
            }
            __m128i sum = _mm_add_epi32(*word, LOAD(round_constants + 4 * i));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sum);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(sum, 0x0e));
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    __m128i feba = _mm_shuffle_epi32(abef, 0x1b), dchg = _mm_shuffle_epi32(cdgh, 0xb1);
    _mm_storeu_si128((__m128i *)state, _mm_blend_epi16(feba, dchg, 0xf0));
    _mm_storeu_si128((__m128i *)(state + 4), _mm_alignr_epi8(dchg, feba, 8));
}

// The answer is kept, since a virtual machine takes microseconds to give it.
sha256_blocks_fn *processor_sha256(void)
{
    static _Atomic int has_sha = -1;
    unsigned a, features, c, d;
    if (has_sha < 0)
        has_sha = __get_cpuid_count(7, 0, &a, &features, &c, &d) && (features & bit_SHA);
    return has_sha && !crypto_is_portable ? hash_blocks : NULL;
}

const br_block_ctrcbc_class *processor_aes(void)
{
    return crypto_is_portable ? NULL : br_aes_x86ni_ctrcbc_get_vtable();
}

#elif defined(__aarch64__)
#include <arm_neon.h>
#include <sys/auxv.h>

#define WITH_CRYPTO __attribute__((target("+crypto")))

WITH_CRYPTO static void hash_blocks(uint32_t state[8], const uint8_t *bytes, size_t count)
{
    uint32x4_t abcd = vld1q_u32(state), efgh = vld1q_u32(state + 4);
    for (; count > 0; count--, bytes += 64) {
        uint32x4_t abcd_before = abcd, efgh_before = efgh, words[4];
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; i++) {
            uint32x4_t *word = &words[i % 4];
            *word = i < 4 ? vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(bytes + 16 * i)))
                          : vsha256su1q_u32(vsha256su0q_u32(*word, words[(i + 1) % 4]),
                                            words[(i + 2) % 4], words[(i + 3) % 4]);
            uint32x4_t sum = vaddq_u32(*word, vld1q_u32(round_constants + 4 * i)), old_abcd = abcd;
            abcd = vsha256hq_u32(abcd, efgh, sum);
            efgh = vsha256h2q_u32(efgh, old_abcd, sum);
        }
        abcd = vaddq_u32(abcd, abcd_before);
        efgh = vaddq_u32(efgh, efgh_before);
    }
    vst1q_u32(state, abcd);
    vst1q_u32(state + 4, efgh);
}

sha256_blocks_fn *processor_sha256(void)
{
    return getauxval(AT_HWCAP) & HWCAP_SHA2 && !crypto_is_portable ? hash_blocks : NULL;
}

struct arm_aes {
    const br_block_ctrcbc_class *vtable;
    size_t rounds;
    uint32_t round_keys[15 * 4];
};
_Static_assert(sizeof(struct arm_aes) <= sizeof(br_aes_gen_ctrcbc_keys), "callers provide that");

// With the word in all four columns, the instruction's shifting of rows changes nothing.
WITH_CRYPTO static uint32_t substitute(uint32_t word)
{
    uint8x16_t columns = vreinterpretq_u8_u32(vdupq_n_u32(word));
    return vgetq_lane_u32(vreinterpretq_u32_u8(vaeseq_u8(columns, vdupq_n_u8(0))), 0);
}

static void expand_key(const br_block_ctrcbc_class **context, const void *key, size_t size)
{
    struct arm_aes *aes = (struct arm_aes *)context;
    size_t key_words = size / 4;
    aes->rounds = key_words + 6;
    memcpy(aes->round_keys, key, size);
    uint32_t constant = 1;
    for (size_t i = key_words; i < 4 * (aes->rounds + 1); i++) {
        uint32_t word = aes->round_keys[i - 1];
        if (i % key_words == 0) {
            word = substitute(word >> 8 | word << 24) ^ constant;
            constant = constant << 1 ^ (constant >> 7) * 0x11b;
        } else if (key_words == 8 && i % key_words == 4) {
            word = substitute(word);
        }
        aes->round_keys[i] = aes->round_keys[i - key_words] ^ word;
    }
}

// Works on four blocks at once, since each instruction waits several cycles for the one before.
WITH_CRYPTO static void run_counter(const br_block_ctrcbc_class *const *context, void *counter,
                                    void *bytes, size_t size)
{
    enum { LANES = 4 };
    const struct arm_aes *aes = (const struct arm_aes *)context;
    const uint8_t *keys = (const uint8_t *)aes->round_keys;
    uint64_t halves[2];
    memcpy(halves, counter, sizeof halves);
    __uint128_t first =
        (__uint128_t)__builtin_bswap64(halves[0]) << 64 | __builtin_bswap64(halves[1]);
    for (size_t done = 0; done < size / 16; done += LANES) {
        uint8x16_t blocks[LANES];
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++) {
            __uint128_t number = first + done + i;
            blocks[i] = vrev64q_u8(
                vcombine_u8(vcreate_u8((uint64_t)(number >> 64)), vcreate_u8((uint64_t)number)));
        }
        for (size_t round = 0; round + 1 < aes->rounds; round++)
#pragma GCC unroll 4
            for (size_t i = 0; i < LANES; i++)
                blocks[i] = vaesmcq_u8(vaeseq_u8(blocks[i], vld1q_u8(keys + 16 * round)));
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++) {
            uint8_t *block = (uint8_t *)bytes + 16 * (done + i);
            uint8x16_t stream =
                veorq_u8(vaeseq_u8(blocks[i], vld1q_u8(keys + 16 * (aes->rounds - 1))),
                         vld1q_u8(keys + 16 * aes->rounds));
            if (done + i < size / 16)
                vst1q_u8(block, veorq_u8(vld1q_u8(block), stream));
        }
    }
    __uint128_t next = first + size / 16;
    halves[0] = __builtin_bswap64((uint64_t)(next >> 64));
    halves[1] = __builtin_bswap64((uint64_t)next);
    memcpy(counter, halves, sizeof halves);
}

const br_block_ctrcbc_class *processor_aes(void)
{
    static const br_block_ctrcbc_class arm_aes = {.init = expand_key, .ctr = run_counter};
    return getauxval(AT_HWCAP) & HWCAP_AES && !crypto_is_portable ? &arm_aes : NULL;
}

#else
sha256_blocks_fn *processor_sha256(void)
{
    return NULL;
}

const br_block_ctrcbc_class *processor_aes(void)
{
    return NULL;
}
#endif
