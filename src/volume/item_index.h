// Items that share a key, so that no operation has to pass over all of them. On the loop thread.
#pragma once

#include "base/map.h"

struct item;
struct volumes;

enum item_index {
    BY_OWNER_NAME, // volumes and snapshots of any namespace
    BY_SOURCE,     // snapshots, by their volume's id
    ITEM_INDEXES
};

// The item's record must stay the same between these two, since the keys are borrowed from it.
void item_index_add(struct volumes *volumes, struct item *item);
void item_index_remove(struct volumes *volumes, struct item *item);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INDEXED_ITEM_FOREACH(member, volumes, which, key)                                          \
    for (const struct item *member = map_get(&(volumes)->indexes[which], key); member;             \
         member = member->next_with_key[which])
// NOLINTEND(bugprone-macro-parentheses)
