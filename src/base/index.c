#include "base/index.h"

void index_add(struct index *index, struct index_entry *entry, const char *key)
{
    if (!key)
        return;
    *entry = (struct index_entry){.key = key, .next = map_put(&index->first_by_key, key, entry)};
    if (entry->next)
        entry->next->previous = entry;
}

void index_remove(struct index *index, struct index_entry *entry)
{
    if (!entry->key)
        return;
    if (entry->next)
        entry->next->previous = entry->previous;
    // The map borrows its key from the first entry, so it has to take the next one's.
    if (entry->previous)
        entry->previous->next = entry->next;
    else if (entry->next)
        map_put(&index->first_by_key, entry->next->key, entry->next);
    else
        map_remove(&index->first_by_key, entry->key);
    *entry = (struct index_entry){0};
}

const struct index_entry *index_first(const struct index *index, const char *key)
{
    return map_get(&index->first_by_key, key);
}

void index_free(struct index *index)
{
    map_free(&index->first_by_key);
}
