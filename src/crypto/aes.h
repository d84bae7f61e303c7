// AES in counter mode, in which all 16 bytes count, as one big-endian number.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { AES_BLOCK_BYTES = 16 };

struct aes;

// The key has 16 or 32 bytes. The caller frees the result with free().
struct aes *aes_new(const void *key, size_t key_size);
// Encrypts or decrypts in place, and advances the counter. Only a stream's last piece may end
// within a block.
void aes_ctr(const struct aes *aes, uint8_t counter[AES_BLOCK_BYTES], void *bytes, size_t size);
