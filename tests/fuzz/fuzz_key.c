// The lines are a master key, its key file and the config. No key file makes scrypt pass its
// limits, and a repository opens only with the key that sealed its config.
// wrap: scrypt
#include "fuzz.h"

#include "codec/base64.h"
#include "crypto/scrypt.h"
#include "memory_target.h"

const char *const fuzz_words[] = {"@0",   "@1",   "==",      "AAAA",       "0",
                                  "-1",   "1024", "1048576", "4294967296", "4611686018427387904",
                                  "null", NULL};

void __real_scrypt(const char *password, const void *salt, size_t salt_size,
                   struct scrypt_cost cost, void *out, size_t out_size);

// A cost that is allowed may still take seconds, so only small ones are paid.
void __wrap_scrypt(const char *password, const void *salt, size_t salt_size,
                   struct scrypt_cost cost, void *out, size_t out_size)
{
    double memory = 128.0 * (double)cost.n * (double)cost.r, work = memory * (double)cost.p;
    CHECK(cost.n >= 2 && !(cost.n & (cost.n - 1)) && cost.r && cost.p);
    CHECK(memory <= 128 << 20 && work <= 1u << 31 && cost.r * cost.p <= 4096);
    memset(out, 0, out_size);
    if (work <= 16384)
        __real_scrypt(password, salt, salt_size, cost, out, out_size);
}

static const char *encode(struct arena *arena, const void *bytes, size_t size)
{
    auto_buf struct buf text = {0};
    base64_encode(bytes, size, &text);
    return arena_strdup(arena, text.data);
}

static struct key_bytes user_key;

// In the key file, "@0" is the first line, sealed.
void fuzz_seeds(struct arena *arena)
{
    scrypt("password", "salt", 4, (struct scrypt_cost){2, 1, 1}, &user_key, sizeof user_key);
    fuzz_add_json_seed(
        arena_printf(arena,
                     "{'mac':{'k':'%s','r':'%s'},'encrypt':'%s'}\n"
                     "{'kdf':'scrypt','N':2,'r':1,'p':1,'salt':'c2FsdA==','data':'@0'}\n"
                     "{'version':2,'id':'0123','chunker_polynomial':'3da3358b4dc173'}",
                     encode(arena, memory_key.mac_k, 16), encode(arena, memory_key.mac_r, 16),
                     encode(arena, memory_key.cipher, 32)));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_repository struct repository repository = memory_repository();
    auto_seal_key struct seal_key key = seal_key_new(&user_key);
    auto_spool struct spool plain = {0}, sealed = {0};
    auto_buf struct buf line = {0};
    fuzz_take_part(&bytes, &size, '\n', NULL, &line);
    seal(&key, span_of(&plain, line.data, line.length), &sealed);
    fuzz_take_part(&bytes, &size, '\n',
                   (const char *[]){encode(arena, sealed.tail.data, sealed.tail.length), NULL},
                   &line);
    memory_put(&repository, FILE_KEY, line.data, line.length);
    memory_put_sealed(&repository, FILE_CONFIG, bytes, size);

    struct err err = {0};
    seal_key_free(&repository.key);
    int r = repository_open(&repository, "password", &err);
    CHECK(r == 0 || fuzz_is_explained(r, &err));
    if (r < 0)
        return false;
    auto_seal_key struct seal_key master = seal_key_new(&memory_key);
    spool_truncate(&sealed, 0);
    seal(&master, spool_from(&plain, 0), &sealed);
    CHECK(unseal(&repository.key, spool_from(&sealed, 0), &plain));
    return true;
}
