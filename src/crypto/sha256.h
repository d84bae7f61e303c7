// SHA-256, with no library's types in its interface.
#pragma once

#include <stddef.h>

enum { SHA256_HEX_DIGITS = 64 };

struct sha256;

struct sha256_hex {
    char text[SHA256_HEX_DIGITS + 1];
};

// The caller frees it with free().
struct sha256 *sha256_new(void);
void sha256_update(struct sha256 *hash, const void *bytes, size_t size);
// The sum of the bytes so far, in lower case.
struct sha256_hex sha256_hex(const struct sha256 *hash);
struct sha256_hex sha256_hex_of_text(const char *text);
