// The Secrets and ConfigMaps that mounts need. Each is watched by name, so nothing else in its
// namespace is ever seen, and permission to read that one object is enough.
#pragma once

#include "kube/cache/cache.h"
#include "share/content.h"

// Zero it, and set the first three members.
struct backings {
    struct kube_client *client;
    void (*wake)(void *context);
    void *context;
    struct map by_key;
    uint64_t last_serial;
};

struct backing {
    struct backings *backings;
    char *key;
    unsigned holders;
    uint32_t origin;
    uint64_t serial; // changes with the object; no two backings ever have the same
    struct kube_cache *cache;
    struct share_content *content; // decoded on demand
    char *flaw;                    // why this version cannot be decoded
};

// The object that a valid share refers to.
struct backing *backing_hold(struct backings *backings, enum share_type type,
                             const struct share *share);
// Takes NULL.
void backing_drop(struct backing *backing);
// NULL if the cache does not have it.
const struct backing_object *backing_object(const struct backing *backing);
// Sets `content`. Only while there is an object.
int backing_decode(struct backing *backing, struct err *err);
// Forgets decoded contents, which live on while somebody holds them.
void backings_trim(struct backings *backings);
