#include "crypto/sha256.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "crypto/processor.h"

enum { BLOCK_BYTES = 64, STATE_WORDS = 8 };

static const char hex_digits[] = "0123456789abcdef";

struct sha256 {
    br_sha256_context context;
    uint64_t size;
};

struct sha256 *sha256_new(void)
{
    struct sha256 *hash = xzalloc(sizeof *hash);
    br_sha256_init(&hash->context);
    return hash;
}

// BearSSL keeps the state between calls, and takes what is less than a block.
void sha256_update(struct sha256 *hash, const void *bytes, size_t size)
{
    const uint8_t *rest = bytes;
    size_t head = MIN(size, -hash->size % BLOCK_BYTES), blocks = (size - head) / BLOCK_BYTES;
    sha256_blocks_fn *hash_blocks = blocks ? processor_sha256() : NULL;
    hash->size += size;
    if (hash_blocks) {
        uint32_t state[STATE_WORDS];
        br_sha256_update(&hash->context, rest, head);
        uint64_t count = br_sha256_state(&hash->context, state);
        for (size_t i = 0; i < STATE_WORDS; i++)
            state[i] = be32toh(state[i]);
        hash_blocks(state, rest + head, blocks);
        for (size_t i = 0; i < STATE_WORDS; i++)
            state[i] = htobe32(state[i]);
        br_sha256_set_state(&hash->context, state, count + blocks * BLOCK_BYTES);
        rest += head + blocks * BLOCK_BYTES;
        size -= head + blocks * BLOCK_BYTES;
    }
    br_sha256_update(&hash->context, rest, size);
}

struct digest sha256_digest(const struct sha256 *hash)
{
    struct digest digest;
    br_sha256_out(&hash->context, digest.bytes);
    return digest;
}

struct sha256_hex sha256_hex(const struct sha256 *hash)
{
    struct digest digest = sha256_digest(hash);
    return digest_hex(&digest);
}

struct digest sha256_of(const void *bytes, size_t size)
{
    struct sha256 hash = {.size = 0};
    br_sha256_init(&hash.context);
    sha256_update(&hash, bytes, size);
    return sha256_digest(&hash);
}

struct sha256_hex sha256_hex_of_text(const char *text)
{
    struct digest digest = sha256_of(text, strlen(text));
    return digest_hex(&digest);
}

struct digest hmac_sha256(const void *key, size_t key_size, const void *bytes, size_t size)
{
    br_hmac_key_context keyed;
    br_hmac_context hmac;
    struct digest digest;
    br_hmac_key_init(&keyed, &br_sha256_vtable, key, key_size);
    br_hmac_init(&hmac, &keyed, 0);
    br_hmac_update(&hmac, bytes, size);
    br_hmac_out(&hmac, digest.bytes);
    return digest;
}

struct sha256_hex digest_hex(const struct digest *digest)
{
    struct sha256_hex hex = {0};
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        hex.text[2 * i] = hex_digits[digest->bytes[i] >> 4];
        hex.text[2 * i + 1] = hex_digits[digest->bytes[i] & 15];
    }
    return hex;
}

bool digest_parse(const char *text, struct digest *ret)
{
    if (!text || strspn(text, hex_digits) != SHA256_HEX_DIGITS || text[SHA256_HEX_DIGITS])
        return false;
    *ret = (struct digest){0};
    for (size_t i = 0; i < SHA256_HEX_DIGITS; i++)
        ret->bytes[i / 2] |= (text[i] - (text[i] > '9' ? 'a' - 10 : '0')) << (i % 2 ? 0 : 4);
    return true;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}
