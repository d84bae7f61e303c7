#include "restic/seal.h"

#include <string.h>

#include "base/random.h"

enum { PIECE_BYTES = 32 * 1024 };

struct seal_key seal_key_new(const struct key_bytes *bytes)
{
    struct seal_key key = {.cipher = aes_new(bytes->cipher, sizeof bytes->cipher),
                           .mac_cipher = aes_new(bytes->mac_k, sizeof bytes->mac_k)};
    memcpy(key.mac_r, bytes->mac_r, sizeof key.mac_r);
    return key;
}

void seal_key_free(struct seal_key *key)
{
    free(key->cipher);
    free(key->mac_cipher);
    *key = (struct seal_key){0};
}

static void finish_tag(const struct seal_key *key, const struct poly1305 *mac,
                       const uint8_t iv[AES_BLOCK_BYTES], uint8_t ret_tag[POLY1305_BYTES])
{
    uint8_t counter[AES_BLOCK_BYTES], encrypted_iv[AES_BLOCK_BYTES] = {0};
    memcpy(counter, iv, sizeof counter);
    aes_ctr(key->mac_cipher, counter, encrypted_iv, sizeof encrypted_iv);
    poly1305_finish(mac, encrypted_iv, ret_tag);
}

// `mac` takes what comes out, and may be NULL.
static void run_cipher(const struct seal_key *key, const uint8_t iv[AES_BLOCK_BYTES],
                       struct span in, struct poly1305 *mac, struct spool *out)
{
    uint8_t counter[AES_BLOCK_BYTES];
    memcpy(counter, iv, sizeof counter);
    size_t size;
    for (const void *piece; (piece = span_take(&in, PIECE_BYTES, &size));) {
        void *room = memcpy(spool_reserve(out, size), piece, size);
        aes_ctr(key->cipher, counter, room, size);
        if (mac)
            poly1305_update(mac, room, size);
        spool_commit(out, size);
    }
}

void seal(const struct seal_key *key, struct span plain, struct spool *out)
{
    uint8_t iv[AES_BLOCK_BYTES], tag[POLY1305_BYTES];
    random_bytes(iv, sizeof iv);
    spool_add(out, iv, sizeof iv);
    struct poly1305 mac = poly1305_start(key->mac_r);
    run_cipher(key, iv, plain, &mac, out);
    finish_tag(key, &mac, iv, tag);
    spool_add(out, tag, sizeof tag);
}

bool unseal(const struct seal_key *key, struct span sealed, struct spool *out)
{
    uint8_t iv[AES_BLOCK_BYTES], tag[POLY1305_BYTES], difference = 0;
    if (sealed.size < SEAL_OVERHEAD || !span_take_record(&sealed, iv, sizeof iv))
        return false;
    sealed.size -= POLY1305_BYTES;
    struct poly1305 mac = poly1305_start(key->mac_r);
    struct span rest = sealed;
    size_t size;
    for (const void *piece; (piece = span_take(&rest, PIECE_BYTES, &size));)
        poly1305_update(&mac, piece, size);
    finish_tag(key, &mac, iv, tag);
    const uint8_t *stored = spool_view(rest.spool, rest.offset, sizeof tag);
    for (size_t i = 0; i < sizeof tag; i++)
        difference |= tag[i] ^ stored[i];
    if (difference == 0)
        run_cipher(key, iv, sealed, NULL, out);
    return difference == 0;
}
