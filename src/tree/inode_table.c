#include "tree/inode_table.h"

struct key {
    char text[12]; // 64 bits, six to a digit
};

static struct key key_of(ino_t number)
{
    struct key key = {0};
    for (char *digit = key.text; number; number /= 64)
        *digit++ = (char)('0' + number % 64);
    return key;
}

void *inode_table_get(const struct inode_table *table, ino_t number)
{
    return map_get(&table->map, key_of(number).text);
}

void *inode_table_ensure(struct inode_table *table, ino_t number, size_t size)
{
    void *value = inode_table_get(table, number);
    if (!value) {
        value = arena_alloc(&table->arena, size);
        map_put(&table->map, arena_strdup(&table->arena, key_of(number).text), value);
    }
    return value;
}

bool inode_table_is_first(struct inode_table *table, const struct inode *file)
{
    if (file->links < 2)
        return true;
    // Nested btrfs subvolumes repeat each other's numbers.
    ino_t mixed = file->number ^ (ino_t)file->device << 40;
    bool *seen = inode_table_ensure(table, mixed, sizeof *seen);
    bool first = !*seen;
    *seen = true;
    return first;
}

void inode_table_free(struct inode_table *table)
{
    map_free(&table->map);
    arena_free(&table->arena);
}
