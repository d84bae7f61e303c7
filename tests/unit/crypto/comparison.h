// Compares the processor's instructions with the portable code. It needs no cmocka, so that
// tests/packages/compare_crypto.c can run it on other architectures.
#pragma once

#include <string.h>

#include "base/memory.h"
#include "crypto/aes.h"
#include "crypto/processor.h"
#include "crypto/sha256.h"
#include "seeded.h"

// More than four blocks of SHA-256, and than two rounds of the widest loop over AES's.
enum { LONGEST_COMPARED = 280 };

static inline struct digest hash_in_two(const uint8_t *bytes, size_t size, size_t split)
{
    auto_free struct sha256 *hash = sha256_new();
    sha256_update(hash, bytes, split);
    sha256_update(hash, bytes + split, size - split);
    return sha256_digest(hash);
}

// Both return the number of cases that differ, and add what the portable code gave to `results`.
static inline long compare_sha256(struct sha256 *results)
{
    long differences = 0;
    for (uint64_t seed = 1, size = 0; size <= LONGEST_COMPARED; size++) {
        auto_free uint8_t *bytes = xmalloc(size);
        seeded_fill(&seed, bytes, size);
        crypto_is_portable = true;
        const struct digest expected = sha256_of(bytes, size);
        crypto_is_portable = false;
        sha256_update(results, &expected, sizeof expected);
        for (size_t split = 0; split <= size; split++) {
            const struct digest found = hash_in_two(bytes, size, split);
            differences += !digest_equal(&found, &expected);
        }
    }
    return differences;
}

struct ctr_state {
    uint8_t counter[AES_BLOCK_BYTES], bytes[LONGEST_COMPARED];
};

// The counter soon carries out of its last `carrying_bytes`.
static inline long compare_aes_case(uint64_t *seed, size_t key_size, size_t size,
                                    size_t carrying_bytes, struct sha256 *results)
{
    uint8_t key[32];
    struct ctr_state start;
    seeded_fill(seed, key, sizeof key);
    seeded_fill(seed, &start, sizeof start);
    memset(start.counter + AES_BLOCK_BYTES - carrying_bytes, 0xff, carrying_bytes);
    start.counter[AES_BLOCK_BYTES - 1] -= (uint8_t)seeded_below(seed, size / AES_BLOCK_BYTES + 1);

    crypto_is_portable = true;
    auto_free struct aes *portable = aes_new(key, key_size);
    crypto_is_portable = false;
    auto_free struct aes *native = aes_new(key, key_size);
    struct ctr_state expected = start;
    aes_ctr(portable, expected.counter, expected.bytes, size);
    sha256_update(results, &expected, sizeof expected);

    long differences = 0;
    for (size_t split = 0; split <= size; split += AES_BLOCK_BYTES) {
        struct ctr_state found = start;
        aes_ctr(native, found.counter, found.bytes, split);
        aes_ctr(native, found.counter, found.bytes + split, size - split);
        differences += memcmp(&found, &expected, sizeof found) != 0;
    }
    return differences;
}

static inline long compare_aes(struct sha256 *results)
{
    long differences = 0;
    for (uint64_t seed = 2, size = 0; size <= LONGEST_COMPARED; size++)
        for (size_t key_size = 16; key_size <= 32; key_size += 16)
            for (size_t carrying_bytes = 0; carrying_bytes <= AES_BLOCK_BYTES; carrying_bytes += 4)
                differences += compare_aes_case(&seed, key_size, size, carrying_bytes, results);
    return differences;
}
