// A hash table from strings to pointers. A zeroed map is empty. Keys are borrowed: each must stay
// unchanged while it is in the map, which is easiest when it lies inside its value.
#pragma once

#include <stddef.h>

struct map {
    struct map_slot *slots;
    size_t capacity, count;
    size_t occupied; // entries plus the markers of removed ones
};

// A NULL key is never found.
void *map_get(const struct map *map, const char *key);
// Returns the value that was replaced, or NULL. `value` must not be NULL.
void *map_put(struct map *map, const char *key, void *value);
void *map_remove(struct map *map, const char *key);
// Start with *cursor = 0; returns NULL at the end. The body of a loop may remove any entry, but
// may not add one.
void *map_next(const struct map *map, size_t *cursor);
// Frees the table, not the values.
void map_free(struct map *map);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP_FOREACH(type, item, map)                                                               \
    for (size_t item##_cursor = 0, item##_once = 1; item##_once; item##_once = 0)                  \
        for (type * item; (item = map_next(map, &item##_cursor));)
// NOLINTEND(bugprone-macro-parentheses)
