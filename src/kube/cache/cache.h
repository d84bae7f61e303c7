// All objects of one kind, kept current by a list and a watch. Belongs to the loop thread.
#pragma once

#include "base/map.h"
#include "kube/cache/omissions.h"
#include "kube/client/client.h"
#include "kube/object.h"

struct kube_cache;

struct kube_cache_options {
    const struct kube_kind *kind;
    const char *namespace, *field_selector, *label_selector; // each may be NULL; copied
    // An object appeared (no `old`), changed in a field that is kept, other than its version
    // alone, or went (no `current`). The cache already holds the new state.
    void (*changed)(void *context, const struct kube_object *old,
                    const struct kube_object *current);
    void (*state_changed)(void *context); // may be NULL
    // If set, an object that it turns down is left out, until a change makes it wanted or a reply
    // brings it in. One that is held stays until it is deleted.
    bool (*is_wanted)(void *context, const struct kube_object *object);
    void *context;
};

enum kube_cache_state {
    KUBE_CACHE_WAITING,    // not listed since the connection was made, or relisting
    KUBE_CACHE_CURRENT,    // listed whole, and watching
    KUBE_CACHE_NOT_SERVED, // 404: its CRD is not established; the cache is empty
    KUBE_CACHE_FORBIDDEN,
};

struct kube_cache *kube_cache_new(struct kube_client *client,
                                  const struct kube_cache_options *options);
// No callback runs afterwards. The memory goes when the handles have closed.
void kube_cache_stop(struct kube_cache *cache);

// Its lists wait until `first` is current or has failed, for an `is_wanted` that reads that one.
// The two are stopped together.
void kube_cache_list_after(struct kube_cache *cache, struct kube_cache *first);
// Lists again if anything was left out, for when `is_wanted` has changed its mind.
void kube_cache_reconsider(struct kube_cache *cache);
struct omissions *kube_cache_omissions(struct kube_cache *cache);

const struct kube_kind *kube_cache_kind(const struct kube_cache *cache);
enum kube_cache_state kube_cache_state(const struct kube_cache *cache);
// Why it is not current, or NULL.
const char *kube_cache_problem(const struct kube_cache *cache);
// Cuts the backoff after a 403 or a 404 short, when there is reason to think that it is cured.
void kube_cache_retry_now(struct kube_cache *cache);

// Objects are borrowed, and valid until the cache next changes. A NULL name is never found.
const void *kube_cache_get(const struct kube_cache *cache, const char *namespace, const char *name);
// By key, for MAP_FOREACH.
const struct map *kube_cache_objects(const struct kube_cache *cache);

// Takes in the object from a reply, so that the next decision sees the write. A reply that the
// watch has overtaken is ignored, and so are the older events that then arrive. An object that is
// terminating with no finalizer left counts as gone. False if the object was left out and
// has changed since the reply, so that the cache still lacks it.
bool kube_cache_absorb(struct kube_cache *cache, const struct json *object);
// The same for a reply that says that the object with this UID, which the cache has held, is gone.
void kube_cache_forget(struct kube_cache *cache, const char *key, const char *uid);
