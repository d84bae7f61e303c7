#include "volume/groups.h"

#include "volume/state.h"

// NULL for an item that is in no group.
static const char *key_of(const struct item *item, enum grouping grouping)
{
    const struct record *record = item->record;
    if (grouping == BY_OWNER_NAME)
        return record->owner.name;
    return record->kind == ITEM_SNAPSHOT ? record->source_id : NULL;
}

void groups_add(struct volumes *volumes, struct item *item)
{
    for (int grouping = 0; grouping < GROUPINGS; grouping++) {
        const char *key = key_of(item, grouping);
        if (key)
            item->next_in_group[grouping] = map_put(&volumes->groups[grouping], key, item);
    }
}

void groups_remove(struct volumes *volumes, struct item *item)
{
    for (int grouping = 0; grouping < GROUPINGS; grouping++) {
        struct map *groups = &volumes->groups[grouping];
        struct item *first = map_remove(groups, key_of(item, grouping)), **place = &first;
        if (!first)
            continue;
        while (*place != item)
            place = &(*place)->next_in_group[grouping];
        *place = item->next_in_group[grouping];
        if (first)
            map_put(groups, key_of(first, grouping), first);
    }
}
