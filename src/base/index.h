// Finds all the things that share a key, with no scan of the rest. Each thing embeds one entry for
// each index that it is in, so indexing it allocates nothing. A zeroed index is empty.
#pragma once

#include "base/map.h"

struct index_entry {
    const char *key;                     // NULL while it is in no index
    struct index_entry *next, *previous; // with the same key
};

struct index {
    struct map first_by_key;
};

// Borrows the key until the entry is removed. A NULL key leaves the entry out.
void index_add(struct index *index, struct index_entry *entry, const char *key);
// Does nothing for an entry that is in no index.
void index_remove(struct index *index, struct index_entry *entry);
// The entry that was added last with this key, or NULL. Follow `next` for the others.
const struct index_entry *index_first(const struct index *index, const char *key);
// Frees the table, not the entries.
void index_free(struct index *index);
