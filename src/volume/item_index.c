#include "volume/item_index.h"

#include "volume/state.h"

// NULL for an item that this index leaves out.
static const char *key_of(const struct item *item, enum item_index which)
{
    const struct record *record = item->record;
    if (which == BY_OWNER_NAME)
        return record->owner.name;
    return record->kind == ITEM_SNAPSHOT ? record->source_id : NULL;
}

void item_index_add(struct volumes *volumes, struct item *item)
{
    for (int which = 0; which < ITEM_INDEXES; which++) {
        const char *key = key_of(item, which);
        if (key)
            item->next_with_key[which] = map_put(&volumes->indexes[which], key, item);
    }
}

void item_index_remove(struct volumes *volumes, struct item *item)
{
    for (int which = 0; which < ITEM_INDEXES; which++) {
        struct map *indexes = &volumes->indexes[which];
        struct item *first = map_remove(indexes, key_of(item, which)), **place = &first;
        if (!first)
            continue;
        while (*place != item)
            place = &(*place)->next_with_key[which];
        *place = item->next_with_key[which];
        if (first)
            map_put(indexes, key_of(first, which), first);
    }
}
