// The objects of a cache. They come from lists, watch events and the replies to Orlop's own
// requests; the head of mirror.c explains how those are put in order. It does no I/O.
#pragma once

#include "base/map.h"
#include "kube/cache/omissions.h"
#include "kube/object.h"

// Zero it, and set the first four members.
struct mirror {
    const struct kube_kind *kind;
    void (*changed)(void *context, const struct kube_object *old,
                    const struct kube_object *current); // may be NULL
    void *context;
    bool (*is_wanted)(void *context, const struct kube_object *object); // may be NULL

    struct map objects;
    struct omissions omissions; // those that were not wanted
    uint64_t version;           // all changes up to this one are in; 0 until a list is complete
    struct map unlisted;        // during a list, the objects that it has not confirmed yet
    struct map reply_notes;     // by key, what replies have told and the watch has not
};

// A list starts afresh: versions from before it mean nothing, since etcd may have been restored.
void mirror_begin_list(struct mirror *mirror);
void mirror_list_item(struct mirror *mirror, const struct json *source);
// After the last page only. Drops what the list did not hold.
void mirror_end_list(struct mirror *mirror, uint64_t version);

void mirror_event(struct mirror *mirror, const struct json *source, bool deleted);
void mirror_bookmark(struct mirror *mirror, uint64_t version);

// As kube_cache_absorb and kube_cache_forget.
bool mirror_absorb(struct mirror *mirror, const struct json *source);
void mirror_forget(struct mirror *mirror, const char *key, const char *uid);

void mirror_free(struct mirror *mirror);
