// The objects that a cache has seen and left out, in 16 bytes each: enough to tell that one exists,
// and whether a reply about it is up to date. A zeroed set is empty.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct omissions {
    struct buf *buckets;
    size_t count;
    char *missed; // see omissions_note_lookup
};

void omissions_put(struct omissions *omissions, const char *key, uint64_t version);
void omissions_remove(struct omissions *omissions, const char *key);
// The object's latest resource version, or 0 if it is not in the set. Takes a NULL key.
uint64_t omissions_version(const struct omissions *omissions, const char *key);
void omissions_free(struct omissions *omissions);

// For a key that the cache lacks. Remembers the first that is in the set. Takes NULL for both.
void omissions_note_lookup(struct omissions *omissions, const char *key);
// Returns that key, which the caller frees, or NULL. Takes NULL.
char *omissions_take_missed(struct omissions *omissions);
