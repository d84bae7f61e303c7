// Plain Poly1305, as in RFC 8439. BearSSL has it only as a part of ChaCha20-Poly1305.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { POLY1305_BYTES = 16 };

struct poly1305 {
    uint64_t r[2], sum[3];
};

// `r` is the first half of the key.
struct poly1305 poly1305_start(const uint8_t r[POLY1305_BYTES]);
// Only the last piece may end within a block of 16 bytes.
void poly1305_update(struct poly1305 *mac, const void *bytes, size_t size);
// `s` is the second half of the key.
void poly1305_finish(const struct poly1305 *mac, const uint8_t s[POLY1305_BYTES],
                     uint8_t ret_tag[POLY1305_BYTES]);
