// Opening and making a repository: its key files, which a password opens, and its config.
#include <stdio.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/str.h"
#include "codec/base64.h"
#include "codec/json_cursor.h"
#include "codec/times.h"
#include "crypto/scrypt.h"
#include "restic/repository.h"
#include "restic/target/pace.h"

enum { MOST_KEYS = 20, SALT_BYTES = 64, LARGEST_CONFIG = 64 * 1024, POLYNOMIAL_DEGREE = 53 };
// n * r, at 128 bytes each, and n * r * p. restic's own keys stay below a quarter of either.
enum { MOST_SCRYPT_MEMORY = 1 << 20, MOST_SCRYPT_WORK = 1 << 24, MOST_SCRYPT_LANES = 1 << 12 };

// 4 MiB, where restic takes 32. The lanes make up for most of the time.
static const struct scrypt_cost own_cost = {.n = 4096, .r = 8, .p = 16};

static struct seal_key derive(const char *password, const struct buf *salt, struct scrypt_cost cost)
{
    struct key_bytes bytes;
    scrypt(password, buf_text(salt), salt->length, cost, &bytes, sizeof bytes);
    return seal_key_new(&bytes);
}

static bool decode(const struct json *object, const char *path, struct buf *out)
{
    const char *text = json_get_string(object, path);
    return text && base64_decode(text, strlen(text), out);
}

static const char *encode(struct arena *arena, const void *bytes, size_t size)
{
    auto_buf struct buf text = {0};
    base64_encode(bytes, size, &text);
    return arena_strdup(arena, text.data);
}

// NULL unless it is a JSON object, sealed with this key.
static struct json *unseal_json(const struct seal_key *key, struct spool *sealed,
                                struct arena *arena)
{
    auto_spool struct spool text = {.memory_bytes = SIZE_MAX};
    struct json *object = NULL;
    if (unseal(key, spool_from(sealed, 0), &text))
        json_cursor_object(&(struct span){&text, 0, spool_size(&text)}, NULL, arena, &object, NULL);
    return object;
}

static bool try_key(const struct json *file, const char *password, struct seal_key *ret)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf salt = {0};
    auto_buf struct buf master = {0};
    auto_spool struct spool sealed = {0};
    int64_t n = json_get_int(file, "N", 0), r = json_get_int(file, "r", 0),
            p = json_get_int(file, "p", 0);
    if (!str_eq(json_get_string(file, "kdf"), "scrypt") || n < 2 || (n & (n - 1)) || r < 1 ||
        p < 1 || n > MOST_SCRYPT_MEMORY / r || p > MOST_SCRYPT_WORK / (n * r) ||
        p * r > MOST_SCRYPT_LANES || !decode(file, "salt", &salt) || salt.length > SALT_BYTES ||
        !decode(file, "data", &sealed.tail))
        return false;
    auto_seal_key struct seal_key key =
        derive(password, &salt, (struct scrypt_cost){(size_t)n, (size_t)r, (size_t)p});
    const struct json *parts = unseal_json(&key, &sealed, &arena);
    if (!decode(parts, "encrypt", &master) || !decode(parts, "mac.k", &master) ||
        !decode(parts, "mac.r", &master) || master.length != sizeof(struct key_bytes))
        return false;
    *ret = seal_key_new((const struct key_bytes *)master.data);
    return true;
}

// Of two `init`s at once, one leaves a key that the password opens and that is not the config's.
// With a NULL `config`, any key will do.
static int find_key(struct repository *repository, const char *password, struct spool *config,
                    struct arena *arena, struct json **ret_config, struct err *err)
{
    auto_spool struct spool files = {0};
    if (repository_list(repository, FILE_KEY, &files, err) < 0)
        return err_code(err);
    struct span rest = spool_from(&files, 0);
    struct listed_file listed;
    const char *damage = rest.size ? NULL : "it has no key file";
    for (int tried = 0; tried < MOST_KEYS && span_take_record(&rest, &listed, sizeof listed);
         tried++) {
        auto_arena struct arena scratch = {0};
        auto_spool struct spool text = {0};
        struct json *file = NULL;
        int r = repository_fetch(repository, &(struct file_name){FILE_KEY, listed.id}, &text, err);
        if ((r < 0 && r != -EBADMSG) || pace_check(err) < 0)
            return err_code(err);
        if (r < 0 || json_cursor_object(&(struct span){&text, 0, spool_size(&text)}, NULL, &scratch,
                                        &file, NULL) < 0)
            damage = "a key file is damaged";
        if (!try_key(file, password, &repository->key))
            continue;
        if (!config || (*ret_config = unseal_json(&repository->key, config, arena)))
            return 0;
        damage = "its file `config` is damaged";
        seal_key_free(&repository->key);
    }
    const char *address = repository->target->address;
    if (damage)
        return err_set(err, -EBADMSG,
                       "%.300s cannot be opened: %s, or the password is wrong; put that file back "
                       "from a copy, or make a new repository elsewhere",
                       address, damage);
    return err_set(err, -EKEYREJECTED,
                   "the password is wrong for %.300s; check the password file and the address",
                   address);
}

static int fetch_config(struct repository *repository, struct spool *out, struct err *err)
{
    struct target *target = repository->target;
    int r = target->type->get(target, &(struct file_name){.type = FILE_CONFIG}, -1, LARGEST_CONFIG,
                              out, err);
    if (r != -ENOENT)
        return r;
    return err_set(err, -ENOMEDIUM,
                   "there is no repository at %.300s; %s, or run `orlop backup init` to start one",
                   target->address,
                   target->directory_fd ? "mount the backup disk" : "check the address");
}

int repository_open(struct repository *repository, const char *password, struct err *err)
{
    auto_arena struct arena arena = {0};
    auto_spool struct spool sealed = {0};
    struct json *config = NULL;
    if (fetch_config(repository, &sealed, err) < 0 ||
        find_key(repository, password, &sealed, &arena, &config, err) < 0)
        return err_code(err);
    int64_t version = json_get_int(config, "version", 0);
    if (version != 1 && version != 2)
        return err_set(err, -EPROTONOSUPPORT,
                       "%.300s has version %ld of restic's format; Orlop knows 1 and 2",
                       repository->target->address, (long)version);
    repository->compresses = version == 2;
    snprintf(repository->id, sizeof repository->id, "%s",
             str_or(json_get_string(config, "id"), ""));
    return 0;
}

// Over GF(2), modulo `polynomial`.
static uint64_t square(uint64_t value, uint64_t polynomial)
{
    uint64_t product = 0;
    for (int bit = POLYNOMIAL_DEGREE - 1; bit >= 0; bit--) {
        product = product << 1 ^ (value >> bit & 1) * value;
        product ^= (product >> POLYNOMIAL_DEGREE) * polynomial;
    }
    return product;
}

// Only restic's chunker uses it, but restic refuses one that is reducible. As the degree is prime,
// it is irreducible if it has no root and divides x^(2^53) - x.
static uint64_t random_polynomial(void)
{
    const uint64_t top = UINT64_C(1) << POLYNOMIAL_DEGREE, x = 2;
    for (;;) {
        uint64_t polynomial = random_between(0, top - 1) | top | 1, power = x;
        for (int i = 0; i < POLYNOMIAL_DEGREE; i++)
            power = square(power, polynomial);
        if (power == x && __builtin_parityll(polynomial))
            return polynomial;
    }
}

static void seal_json(const struct seal_key *key, const struct json *object, struct spool *out)
{
    auto_spool struct spool text = {0};
    json_write(&text.tail, object);
    seal(key, spool_from(&text, 0), out);
}

static int make_key(struct repository *repository, const char *password, struct err *err)
{
    struct key_bytes master;
    random_bytes(&master, sizeof master);
    repository->key = seal_key_new(&master);
    auto_arena struct arena arena = {0};
    auto_buf struct buf salt = {0};
    auto_spool struct spool sealed = {0};
    auto_spool struct spool text = {0};
    random_bytes(buf_reserve(&salt, SALT_BYTES), SALT_BYTES);
    buf_commit(&salt, SALT_BYTES);
    auto_seal_key struct seal_key key = derive(password, &salt, own_cost);
    seal_json(&key,
              json_build(&arena, "{mac: {k: %s, r: %s}, encrypt: %s}",
                         encode(&arena, master.mac_k, sizeof master.mac_k),
                         encode(&arena, master.mac_r, sizeof master.mac_r),
                         encode(&arena, master.cipher, sizeof master.cipher)),
              &sealed);
    json_write(&text.tail,
               json_build(&arena,
                          "{created: %s, username: orlop, hostname: %s, kdf: scrypt, N: %ld, r: "
                          "%ld, p: %ld, salt: %s, data: %s}",
                          time_format(clock_wall_ns()).text, repository->holder,
                          (int64_t)own_cost.n, (int64_t)own_cost.r, (int64_t)own_cost.p,
                          encode(&arena, salt.data, salt.length),
                          encode(&arena, sealed.tail.data, sealed.tail.length)));
    return repository_put(repository, FILE_KEY, spool_from(&text, 0), &(struct digest){0}, err);
}

// The config comes last, so a repository is whole once it has one.
int repository_create(struct repository *repository, const char *password, struct err *err)
{
    struct target *target = repository->target;
    auto_spool struct spool config = {0};
    auto_spool struct spool snapshots = {0};
    int r = fetch_config(repository, &config, err);
    if (r == 0)
        return err_set(err, -EEXIST, "%.300s has a repository already", target->address);
    if (r != -ENOMEDIUM || target->type->create(target, err) < 0 ||
        repository_list(repository, FILE_SNAPSHOT, &snapshots, err) < 0)
        return err_code(err);
    if (spool_size(&snapshots))
        return err_set(err, -ENOTEMPTY,
                       "%.300s has backups, but has lost its file `config`; put that back from a "
                       "copy, or make a new repository elsewhere",
                       target->address);

    // The key of an interrupted `init` is used, since restic takes the first that the password
    // opens.
    r = find_key(repository, password, NULL, NULL, NULL, err);
    if (r == -EBADMSG || r == -EKEYREJECTED)
        r = make_key(repository, password, err);
    if (r < 0)
        return r;
    auto_arena struct arena arena = {0};
    repository->compresses = true;
    random_hex(repository->id, SHA256_HEX_DIGITS);
    seal_json(&repository->key,
              json_build(&arena, "{version: 2, id: %s, chunker_polynomial: %s}", repository->id,
                         arena_printf(&arena, "%llx", (unsigned long long)random_polynomial())),
              &config);
    r = target->type->put(target, &(struct file_name){.type = FILE_CONFIG}, spool_from(&config, 0),
                          err);
    if (r != -EEXIST)
        return r;
    // The answer to the upload was lost, or another `init` was faster.
    seal_key_free(&repository->key);
    return repository_open(repository, password, err);
}
