#include "csi/fields.h"

#include "base/str.h"

// nanopb gives each map its own type of entry, all with this layout.
struct __attribute__((may_alias)) map_entry {
    const char *key, *value;
};
_Static_assert(sizeof(struct map_entry) == sizeof(csi_v1_topology_segments_entry_t),
               "map entries are two strings");

void *csi_box(struct arena *arena, const void *value, size_t size)
{
    return memcpy(arena_alloc(arena, size), value, size);
}

struct json *csi_map(struct arena *arena, const void *entries, size_t count)
{
    const struct map_entry *entry = entries;
    struct json *map = json_new(arena, JSON_OBJECT);
    // json_append avoids the quadratic time of json_set on a huge map. In protobuf the last of
    // equal keys wins, but json_member finds the first, so the entries are added in reverse.
    for (size_t i = count; i-- > 0;) {
        const char *value = str_or(entry[i].value, "");
        struct json *member = json_new_string(arena, value, strlen(value));
        member->key = str_or(entry[i].key, "");
        json_append(map, member);
    }
    return map;
}

const char *csi_map_added(const struct json *map, const char *name)
{
    JSON_FOREACH (member, map)
        if (str_eq(str_after(member->key, CSI_KEY_PREFIX), name))
            return member->text;
    return NULL;
}

csi_v1_topology_t *csi_topology(struct arena *arena, const char *key, const char *value)
{
    return CSI_BOX(arena, csi_v1_topology_t, .segments_count = 1,
                   .segments = CSI_BOX(arena, csi_v1_topology_segments_entry_t, .key = (char *)key,
                                       .value = (char *)value));
}
