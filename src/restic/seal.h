// restic's encryption: a random IV, AES-256 in counter mode, and a Poly1305-AES tag.
#pragma once

#include "base/spool.h"
#include "crypto/aes.h"
#include "crypto/poly1305.h"

enum { SEAL_OVERHEAD = AES_BLOCK_BYTES + POLY1305_BYTES };

// In the order in which scrypt yields them.
struct key_bytes {
    uint8_t cipher[32], mac_k[16], mac_r[16];
};

struct seal_key {
    struct aes *cipher, *mac_cipher;
    uint8_t mac_r[16];
};

struct seal_key seal_key_new(const struct key_bytes *bytes);
void seal_key_free(struct seal_key *key);
// Both add to `out`, which is not the span's spool.
void seal(const struct seal_key *key, struct span plain, struct spool *out);
// False, and adds nothing, if the bytes are damaged or were sealed with another key.
bool unseal(const struct seal_key *key, struct span sealed, struct spool *out);

#define auto_seal_key __attribute__((cleanup(seal_key_free)))
