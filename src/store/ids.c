#include "store/ids.h"

#include <bearssl.h>
#include <stdio.h>

#include "base/str.h"
#include "store/store.h"

#define HASHED_PREFIX "hashed-"
#define SAFE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
// With a store id appended, still within the 128 bytes that CSI allows.
enum { LONGEST_PLAIN_ID = 100 };

const char *digest_hex(struct arena *arena, const char *text)
{
    br_sha256_context context;
    unsigned char digest[br_sha256_SIZE];
    br_sha256_init(&context);
    br_sha256_update(&context, text, strlen(text));
    br_sha256_out(&context, digest);
    char *hex = arena_alloc(arena, 2 * sizeof digest + 1);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

const char *item_id_for(struct arena *arena, const char *name)
{
    size_t length = strlen(name);
    // A name that looks like a hash is hashed too, so that two names never share an id.
    if (length > 0 && length <= LONGEST_PLAIN_ID && strspn(name, SAFE_CHARACTERS) == length &&
        !strchr(".-", name[0]) && !str_after(name, HASHED_PREFIX))
        return arena_strdup(arena, name);
    return arena_printf(arena, HASHED_PREFIX "%.40s", digest_hex(arena, name));
}

bool store_id_is_valid(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == STORE_ID_DIGITS && !text[STORE_ID_DIGITS];
}
