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

ino_t inode_table_number_of(const struct inode *file)
{
    return file->number ^ (ino_t)file->device << 40;
}

// Filesystems hand numbers out in runs, so a set keeps one bit for each of a group of neighbours.
enum { GROUP = 256 };

bool inode_table_has_seen(const struct inode_table *table, const struct inode *file)
{
    ino_t number = inode_table_number_of(file);
    const uint8_t *bits = inode_table_get(table, number / GROUP);
    return bits && bits[number % GROUP / 8] & 1 << number % 8;
}

bool inode_table_is_first(struct inode_table *table, const struct inode *file)
{
    if (file->links < 2)
        return true;
    if (inode_table_has_seen(table, file))
        return false;
    ino_t number = inode_table_number_of(file);
    uint8_t *bits = inode_table_ensure(table, number / GROUP, GROUP / 8);
    bits[number % GROUP / 8] |= 1 << number % 8;
    return true;
}

void inode_table_free(struct inode_table *table)
{
    map_free(&table->map);
    arena_free(&table->arena);
}
