#include "base/map.h"

#include "base/str.h"

// Open addressing. A removed entry keeps a marker as its key, so nothing moves during a loop.
struct map_slot {
    const char *key;
    void *value;
};

static const char removed_marker[] = "";

// The slot that holds the key, or else the unused one that ends its probe sequence.
static struct map_slot *find(const struct map *map, const char *key)
{
    for (size_t i = str_hash(key);; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->key || (slot->value && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static void rebuild(struct map *map)
{
    struct map old = *map;
    *map = (struct map){.capacity = 8, .count = old.count, .occupied = old.count};
    while (map->capacity < old.count * 2 + 2)
        map->capacity *= 2;
    map->slots = xzalloc(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, const char *key)
{
    return key && map->count ? find(map, key)->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    if (map->occupied * 4 >= map->capacity * 3)
        rebuild(map);
    struct map_slot *slot = find(map, key);
    void *replaced = slot->value;
    map->count += !replaced;
    map->occupied += !replaced;
    *slot = (struct map_slot){key, value};
    return replaced;
}

void *map_remove(struct map *map, const char *key)
{
    void *value = map_get(map, key);
    if (!value)
        return NULL;
    *find(map, key) = (struct map_slot){.key = removed_marker};
    if (--map->count == 0)
        map_free(map);
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
