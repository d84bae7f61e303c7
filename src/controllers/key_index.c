#include "controllers/key_index.h"

#include <string.h>

#include "base/memory.h"

struct member {
    struct index_entry entry;
    char *group, *group_and_key;
};

// No name of an object holds a newline.
static char *join(const char *group, const char *key)
{
    return xprintf("%s\n%s", group, key);
}

void key_index_add(struct key_index *index, const char *group, const char *key)
{
    auto_free char *both = join(group, key);
    if (map_get(&index->members, both))
        return;
    struct member *member = xmalloc(sizeof *member);
    *member = (struct member){.group = xstrdup(group), .group_and_key = xstrdup(both)};
    map_put(&index->members, member->group_and_key, member);
    index_add(&index->by_group, &member->entry, member->group);
}

static void drop(struct key_index *index, struct member *member)
{
    map_remove(&index->members, member->group_and_key);
    index_remove(&index->by_group, &member->entry);
    free(member->group);
    free(member->group_and_key);
    free(member);
}

void key_index_remove(struct key_index *index, const char *group, const char *key)
{
    auto_free char *both = group ? join(group, key) : NULL;
    struct member *member = map_get(&index->members, both);
    if (member)
        drop(index, member);
}

const char *key_index_next(const struct key_index *index, const char *group,
                           const struct index_entry **cursor)
{
    const struct index_entry *next =
        *cursor ? (*cursor)->next : index_first(&index->by_group, group);
    if (!next)
        return NULL;
    *cursor = next;
    return CONTAINER_OF(next, const struct member, entry)->group_and_key + strlen(next->key) + 1;
}

size_t key_index_count(const struct key_index *index, const char *group)
{
    size_t count = 0;
    KEY_INDEX_FOREACH (key, index, group)
        count++;
    return count;
}

void key_index_free(struct key_index *index)
{
    MAP_FOREACH (struct member, member, &index->members)
        drop(index, member);
    map_free(&index->members);
    index_free(&index->by_group);
}
