// scrypt, as in RFC 7914.
#pragma once

#include <stddef.h>
#include <stdint.h>

// `n` is a power of two. It takes 128 * n * r bytes, and time in proportion to n * r * p.
struct scrypt_cost {
    size_t n, r, p;
};

// `out_size` is a multiple of 32.
void scrypt(const char *password, const void *salt, size_t salt_size, struct scrypt_cost cost,
            void *out, size_t out_size);
