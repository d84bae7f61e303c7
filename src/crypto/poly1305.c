// The sum has three limbs of 64 bits, and stays a little above 2^130 at most. No branch depends on
// a secret.
#include "crypto/poly1305.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are read as they lie in memory");

struct poly1305 poly1305_start(const uint8_t r[POLY1305_BYTES])
{
    struct poly1305 mac = {0};
    memcpy(mac.r, r, sizeof mac.r);
    mac.r[0] &= UINT64_C(0x0ffffffc0fffffff);
    mac.r[1] &= UINT64_C(0x0ffffffc0ffffffc);
    return mac;
}

static void add_blocks(struct poly1305 *mac, const uint8_t *bytes, size_t count, uint64_t top_bit)
{
    // 2^130 is 5 modulo the prime, and r1 is a multiple of 4, so r1 * 2^128 is r1 * 5 / 4.
    const uint64_t r0 = mac->r[0], r1 = mac->r[1], r1_wrapped = r1 + (r1 >> 2);
    uint64_t h0 = mac->sum[0], h1 = mac->sum[1], h2 = mac->sum[2];
    for (; count > 0; count--, bytes += POLY1305_BYTES) {
        __uint128_t block, low = (__uint128_t)h1 << 64 | h0;
        memcpy(&block, bytes, sizeof block);
        h2 += __builtin_add_overflow(low, block, &low) + top_bit;
        h0 = (uint64_t)low;
        h1 = (uint64_t)(low >> 64);

        __uint128_t d0 = (__uint128_t)h0 * r0 + (__uint128_t)h1 * r1_wrapped;
        __uint128_t d1 = (__uint128_t)h0 * r1 + (__uint128_t)h1 * r0 + (uint64_t)(h2 * r1_wrapped) +
                         (uint64_t)(d0 >> 64);
        h2 = h2 * r0 + (uint64_t)(d1 >> 64);
        uint64_t wrapped = (h2 >> 2) * 5;
        h2 = (h2 & 3) + __builtin_add_overflow(d1 << 64 | (uint64_t)d0, wrapped, &low);
        h0 = (uint64_t)low;
        h1 = (uint64_t)(low >> 64);
    }
    mac->sum[0] = h0;
    mac->sum[1] = h1;
    mac->sum[2] = h2;
}

void poly1305_update(struct poly1305 *mac, const void *bytes, size_t size)
{
    size_t rest = size % POLY1305_BYTES;
    add_blocks(mac, bytes, size / POLY1305_BYTES, 1);
    if (!rest)
        return;
    uint8_t last[POLY1305_BYTES] = {0};
    memcpy(last, (const uint8_t *)bytes + size - rest, rest);
    last[rest] = 1;
    add_blocks(mac, last, 1, 0);
}

void poly1305_finish(const struct poly1305 *mac, const uint8_t s[POLY1305_BYTES],
                     uint8_t ret_tag[POLY1305_BYTES])
{
    __uint128_t sum = (__uint128_t)mac->sum[1] << 64 | mac->sum[0], tag, unused;
    // The sum has reached the prime, 2^130 - 5, if adding 5 carries into bit 130.
    uint64_t has_reached = (mac->sum[2] + __builtin_add_overflow(sum, 5, &unused)) >> 2;
    memcpy(&tag, s, sizeof tag);
    tag += sum + (uint64_t)(5 * has_reached);
    memcpy(ret_tag, &tag, sizeof tag);
}
