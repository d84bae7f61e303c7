// An index of cache keys by group. Cached objects are replaced at every change, so they cannot
// embed index entries; this makes one for each key. A zeroed one is empty. Strings are copied.
#pragma once

#include "base/index.h"

struct key_index {
    struct index by_group;
    struct map members; // by group and key together
};

// Both may be repeated.
void key_index_add(struct key_index *index, const char *group, const char *key);
void key_index_remove(struct key_index *index, const char *group, const char *key);
// Start with *cursor = NULL; returns NULL at the end. The index must not change meanwhile.
const char *key_index_next(const struct key_index *index, const char *group,
                           const struct index_entry **cursor);
size_t key_index_count(const struct key_index *index, const char *group);
void key_index_free(struct key_index *index);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEY_INDEX_FOREACH(key, index, group)                                                       \
    for (const struct index_entry *key##_cursor = NULL, *key##_once = &(struct index_entry){0};    \
         key##_once; key##_once = NULL)                                                            \
        for (const char *key; (key = key_index_next(index, group, &key##_cursor));)
// NOLINTEND(bugprone-macro-parentheses)
