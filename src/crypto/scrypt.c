#include "crypto/scrypt.h"

#include <endian.h>
#include <string.h>

#include "base/buf.h"
#include "crypto/sha256.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are read as they lie in memory");

enum { SALSA_WORDS = 16 };

struct block {
    uint32_t words[SALSA_WORDS];
};

// PBKDF2 with one iteration.
static void stretch(const char *password, const void *salt, size_t salt_size, void *out,
                    size_t out_size)
{
    auto_buf struct buf message = {0};
    for (size_t done = 0; done < out_size; done += sizeof(struct digest)) {
        uint32_t number = htobe32((uint32_t)(done / sizeof(struct digest) + 1));
        message.length = 0;
        buf_add(&message, salt, salt_size);
        buf_add(&message, &number, sizeof number);
        struct digest part = hmac_sha256(password, strlen(password), message.data, message.length);
        memcpy((char *)out + done, &part, sizeof part);
    }
}

static inline uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

#define QUARTER_ROUND(a, b, c, d)                                                                  \
    (x[b] ^= rotate(x[a] + x[d], 7), x[c] ^= rotate(x[b] + x[a], 9),                               \
     x[d] ^= rotate(x[c] + x[b], 13), x[a] ^= rotate(x[d] + x[c], 18))

static void salsa20_8(struct block *block)
{
    struct block mixed = *block;
    uint32_t *x = mixed.words;
    for (int round = 0; round < 8; round += 2) {
        QUARTER_ROUND(0, 4, 8, 12), QUARTER_ROUND(5, 9, 13, 1);
        QUARTER_ROUND(10, 14, 2, 6), QUARTER_ROUND(15, 3, 7, 11);
        QUARTER_ROUND(0, 1, 2, 3), QUARTER_ROUND(5, 6, 7, 4);
        QUARTER_ROUND(10, 11, 8, 9), QUARTER_ROUND(15, 12, 13, 14);
    }
    for (size_t i = 0; i < SALSA_WORDS; i++)
        block->words[i] += x[i];
}

static void xor_into(struct block *target, const struct block *other)
{
    for (size_t i = 0; i < SALSA_WORDS; i++)
        target->words[i] ^= other->words[i];
}

static void mix_blocks(const struct block *in, struct block *out, size_t r)
{
    struct block running = in[2 * r - 1];
    for (size_t i = 0; i < 2 * r; i++) {
        xor_into(&running, &in[i]);
        salsa20_8(&running);
        out[i / 2 + i % 2 * r] = running;
    }
}

// `table` has n + 1 rows of 2 * r blocks.
static void mix_lane(struct block *lane, struct block *table, struct scrypt_cost cost)
{
    size_t row = 2 * cost.r;
    struct block *spare = table + cost.n * row;
    memcpy(table, lane, row * sizeof *lane);
    for (size_t i = 0; i < cost.n; i++)
        mix_blocks(table + i * row, i + 1 < cost.n ? table + (i + 1) * row : lane, cost.r);
    for (size_t i = 0; i < cost.n; i++) {
        memcpy(spare, table + (lane[row - 1].words[0] & (cost.n - 1)) * row, row * sizeof *lane);
        for (size_t k = 0; k < row; k++)
            xor_into(&spare[k], &lane[k]);
        mix_blocks(spare, lane, cost.r);
    }
}

void scrypt(const char *password, const void *salt, size_t salt_size, struct scrypt_cost cost,
            void *out, size_t out_size)
{
    size_t row_bytes = 2 * cost.r * sizeof(struct block);
    auto_free struct block *lanes = xzalloc(cost.p * row_bytes);
    auto_free struct block *table = xmalloc((cost.n + 1) * row_bytes);
    stretch(password, salt, salt_size, lanes, cost.p * row_bytes);
    for (size_t i = 0; i < cost.p; i++)
        mix_lane(lanes + i * 2 * cost.r, table, cost);
    stretch(password, lanes, cost.p * row_bytes, out, out_size);
}
