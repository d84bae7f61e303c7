// Sets of cache keys, by group, so that finding an object's relatives takes no scan of all.
// A zeroed index is empty. Strings are copied.
#pragma once

#include "base/map.h"

struct index {
    struct map groups;
};

void index_add(struct index *index, const char *group, const char *key);
void index_remove(struct index *index, const char *group, const char *key);
// For MAP_FOREACH over `const char`; never NULL.
const struct map *index_keys(const struct index *index, const char *group);
void index_free(struct index *index);
