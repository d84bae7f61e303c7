#include "store/ids.h"

#include "base/str.h"
#include "crypto/sha256.h"
#include "store/store.h"

#define HASHED_PREFIX "hashed-"
#define SAFE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
// With a store id appended, still within the 128 bytes that CSI allows.
enum { LONGEST_PLAIN_ID = 100 };

const char *hash_in_hex(struct arena *arena, const char *text)
{
    return arena_strdup(arena, sha256_hex_of_text(text).text);
}

const char *item_id_for(struct arena *arena, const char *name)
{
    size_t length = strlen(name);
    // A name that looks like a hash is hashed too, so that two names never share an id.
    if (length > 0 && length <= LONGEST_PLAIN_ID && strspn(name, SAFE_CHARACTERS) == length &&
        !strchr(".-", name[0]) && !str_after(name, HASHED_PREFIX))
        return arena_strdup(arena, name);
    return arena_printf(arena, HASHED_PREFIX "%.40s", hash_in_hex(arena, name));
}

bool store_id_is_valid(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == STORE_ID_DIGITS && !text[STORE_ID_DIGITS];
}
