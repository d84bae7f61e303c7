#include "crypto/sha256.h"

#include <bearssl.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct sha256 {
    br_sha256_context context;
};

struct sha256 *sha256_new(void)
{
    struct sha256 *hash = xmalloc(sizeof *hash);
    br_sha256_init(&hash->context);
    return hash;
}

void sha256_update(struct sha256 *hash, const void *bytes, size_t size)
{
    br_sha256_update(&hash->context, bytes, size);
}

struct sha256_hex sha256_hex(const struct sha256 *hash)
{
    unsigned char sum[br_sha256_SIZE];
    br_sha256_out(&hash->context, sum);
    struct sha256_hex hex;
    for (size_t i = 0; i < sizeof sum; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", sum[i]);
    return hex;
}

struct sha256_hex sha256_hex_of_text(const char *text)
{
    auto_free struct sha256 *hash = sha256_new();
    sha256_update(hash, text, strlen(text));
    return sha256_hex(hash);
}
