#include "controllers/index.h"

#include "base/memory.h"

struct group {
    char *name;
    struct map keys;
};

void index_add(struct index *index, const char *name, const char *key)
{
    struct group *group = map_get(&index->groups, name);
    if (!group) {
        group = xzalloc(sizeof(*group));
        group->name = xstrdup(name);
        map_put(&index->groups, group->name, group);
    }
    char *copy = xstrdup(key);
    free(map_put(&group->keys, copy, copy));
}

static void drop_group(struct index *index, struct group *group)
{
    map_remove(&index->groups, group->name);
    MAP_FOREACH (char, key, &group->keys)
        free(key);
    map_free(&group->keys);
    free(group->name);
    free(group);
}

void index_remove(struct index *index, const char *name, const char *key)
{
    struct group *group = map_get(&index->groups, name);
    if (!group)
        return;
    free(map_remove(&group->keys, key));
    if (group->keys.count == 0)
        drop_group(index, group);
}

const struct map *index_keys(const struct index *index, const char *name)
{
    static const struct map none;
    const struct group *group = map_get(&index->groups, name);
    return group ? &group->keys : &none;
}

void index_free(struct index *index)
{
    MAP_FOREACH (struct group, group, &index->groups)
        drop_group(index, group);
}
