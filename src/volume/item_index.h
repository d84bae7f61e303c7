// Items that share a key, so that no operation has to pass over all of them. On the loop thread.
#pragma once

#include "base/index.h"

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
// NULL for NULL.
const struct item *item_of_index_entry(const struct index_entry *entry, enum item_index which);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INDEXED_ITEM_FOREACH(member, volumes, which, key)                                          \
    for (const struct item *member =                                                               \
             item_of_index_entry(index_first(&(volumes)->indexes[which], key), which);             \
         member; member = item_of_index_entry(member->index_entries[which].next, which))
// NOLINTEND(bugprone-macro-parentheses)
