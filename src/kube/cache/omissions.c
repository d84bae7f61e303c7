#include "kube/cache/omissions.h"

#include <string.h>

#include "crypto/sha256.h"

enum { BUCKETS = 256 };

struct omission {
    uint64_t hash, version;
};

// Tenants choose the names, and must not be able to make one stand for another's.
static uint64_t hash_of(const char *key)
{
    const struct digest digest = sha256_of(key, strlen(key));
    uint64_t hash;
    memcpy(&hash, &digest, sizeof hash);
    return hash;
}

static struct omission *find(const struct omissions *omissions, uint64_t hash)
{
    const struct buf *bucket = &omissions->buckets[hash % BUCKETS];
    struct omission *each = (struct omission *)bucket->data;
    for (size_t i = 0; i < bucket->length / sizeof *each; i++)
        if (each[i].hash == hash)
            return &each[i];
    return NULL;
}

void omissions_put(struct omissions *omissions, const char *key, uint64_t version)
{
    if (!omissions->buckets)
        omissions->buckets = xzalloc(BUCKETS * sizeof *omissions->buckets);
    const struct omission latest = {hash_of(key), version};
    struct omission *known = find(omissions, latest.hash);
    if (known)
        *known = latest;
    else
        buf_add(&omissions->buckets[latest.hash % BUCKETS], &latest, sizeof latest);
    omissions->count += !known;
}

void omissions_remove(struct omissions *omissions, const char *key)
{
    struct omission *known = omissions->count ? find(omissions, hash_of(key)) : NULL;
    if (!known)
        return;
    struct buf *bucket = &omissions->buckets[known->hash % BUCKETS];
    bucket->length -= sizeof *known;
    memmove(known, bucket->data + bucket->length, sizeof *known);
    omissions->count--;
}

uint64_t omissions_version(const struct omissions *omissions, const char *key)
{
    const struct omission *known = key && omissions->count ? find(omissions, hash_of(key)) : NULL;
    return known ? known->version : 0;
}

void omissions_free(struct omissions *omissions)
{
    for (size_t i = 0; omissions->buckets && i < BUCKETS; i++)
        buf_free(&omissions->buckets[i]);
    free(omissions->buckets);
    free(omissions->missed);
    *omissions = (struct omissions){0};
}

void omissions_note_lookup(struct omissions *omissions, const char *key)
{
    if (omissions && !omissions->missed && omissions_version(omissions, key))
        omissions->missed = xstrdup(key);
}

char *omissions_take_missed(struct omissions *omissions)
{
    char *missed = omissions ? omissions->missed : NULL;
    if (missed)
        omissions->missed = NULL;
    return missed;
}
