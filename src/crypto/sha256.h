// SHA-256 and its HMAC, with no library's types in their interface.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SHA256_HEX_DIGITS = 64 };

struct sha256;

struct digest {
    uint8_t bytes[SHA256_HEX_DIGITS / 2];
};

struct sha256_hex {
    char text[SHA256_HEX_DIGITS + 1];
};

// The caller frees it with free().
struct sha256 *sha256_new(void);
void sha256_update(struct sha256 *hash, const void *bytes, size_t size);
// The sum of the bytes so far.
struct digest sha256_digest(const struct sha256 *hash);
struct sha256_hex sha256_hex(const struct sha256 *hash);
struct digest sha256_of(const void *bytes, size_t size);
struct sha256_hex sha256_hex_of_text(const char *text);
struct digest hmac_sha256(const void *key, size_t key_size, const void *bytes, size_t size);

// In lower case, which is also all that digest_parse accepts. `text` may be NULL.
struct sha256_hex digest_hex(const struct digest *digest);
bool digest_parse(const char *text, struct digest *ret);
bool digest_equal(const struct digest *a, const struct digest *b);
