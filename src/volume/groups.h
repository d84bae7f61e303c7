// Items that share a key, so that no operation has to pass over all of them. On the loop thread.
#pragma once

#include "base/map.h"

struct item;
struct volumes;

enum grouping {
    BY_OWNER_NAME, // volumes and snapshots of any namespace
    BY_SOURCE,     // snapshots, by their volume's id
    GROUPINGS
};

// The item's record must stay the same between these two, since the keys are borrowed from it.
void groups_add(struct volumes *volumes, struct item *item);
void groups_remove(struct volumes *volumes, struct item *item);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GROUP_FOREACH(member, volumes, grouping, key)                                              \
    for (const struct item *member = map_get(&(volumes)->groups[grouping], key); member;           \
         member = member->next_in_group[grouping])
// NOLINTEND(bugprone-macro-parentheses)
