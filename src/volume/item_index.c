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
    for (int which = 0; which < ITEM_INDEXES; which++)
        index_add(&volumes->indexes[which], &item->index_entries[which], key_of(item, which));
}

void item_index_remove(struct volumes *volumes, struct item *item)
{
    for (int which = 0; which < ITEM_INDEXES; which++)
        index_remove(&volumes->indexes[which], &item->index_entries[which]);
}

const struct item *item_of_index_entry(const struct index_entry *entry, enum item_index which)
{
    return entry ? CONTAINER_OF(entry - which, const struct item, index_entries) : NULL;
}
