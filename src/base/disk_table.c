// Open addressing with linear probing. A slot's number is the top bits of the hash, so doubling the
// table reads and writes in order.
#include "base/disk_table.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/scratch.h"

enum { FIRST_BITS = 8, MOST_MEMORY_BYTES = 256 * 1024, SLOTS_AT_ONCE = 16 };

static uint64_t capacity_of(const struct disk_table *table)
{
    return table->bits ? UINT64_C(1) << table->bits : 0;
}

static bool is_empty(const struct disk_table *table, const char *slot)
{
    static const char zeros[DISK_TABLE_LARGEST_RECORD];
    return memcmp(slot, zeros, table->key_size) == 0;
}

// Returns how many it has read, from `first` on.
static size_t read_slots(struct disk_table *table, uint64_t first, size_t most, char *slots)
{
    size_t count = MIN(most, capacity_of(table) - first), size = count * table->record_size;
    int64_t offset = (int64_t)(first * table->record_size);
    if (table->memory) {
        memcpy(slots, table->memory + offset, size);
    } else if (!table->name) {
        scratch_read(table->fd, slots, size, offset);
    } else if (table->has_failed || pread(table->fd, slots, size, offset) != (ssize_t)size) {
        table->has_failed = true;
        memset(slots, 0, size);
    }
    return count;
}

// The seed keeps a tenant from making files whose keys crowd into one place.
static uint64_t home_of(const struct disk_table *table, const char *key)
{
    uint64_t hash = table->seed;
    for (size_t at = 0; at + sizeof hash <= table->key_size; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, key + at, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash = (hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash >> (64 - table->bits);
}

// Finds the key's slot, or the empty one where it belongs. `ret_record` may be NULL.
static bool probe(struct disk_table *table, const void *key, uint64_t *ret_slot, void *ret_record)
{
    char slots[SLOTS_AT_ONCE * DISK_TABLE_LARGEST_RECORD];
    for (uint64_t at = home_of(table, key);; at &= capacity_of(table) - 1) {
        const char *slot = slots;
        for (size_t left = read_slots(table, at, SLOTS_AT_ONCE, slots); left > 0;
             left--, at++, slot += table->record_size) {
            *ret_slot = at;
            if (is_empty(table, slot))
                return false;
            if (memcmp(slot, key, table->key_size) != 0)
                continue;
            if (ret_record)
                memcpy(ret_record, slot, table->record_size);
            return true;
        }
    }
}

bool disk_table_get(struct disk_table *table, void *record)
{
    return table->bits && probe(table, record, &(uint64_t){0}, record);
}

static void store(struct disk_table *table, const void *record)
{
    uint64_t slot;
    table->count += !probe(table, record, &slot, NULL);
    int64_t offset = (int64_t)(slot * table->record_size);
    if (table->memory)
        memcpy(table->memory + offset, record, table->record_size);
    else if (!table->name)
        scratch_write(table->fd, record, table->record_size, offset);
    else if (!table->has_failed)
        table->has_failed = file_write_at(table->fd, record, table->record_size, offset) < 0;
}

// Counts the records, and copies them unless `into` is NULL.
static uint64_t scan(struct disk_table *table, struct disk_table *into)
{
    enum { SLOTS = 64 };
    char slots[SLOTS * DISK_TABLE_LARGEST_RECORD];
    uint64_t count = 0;
    for (uint64_t at = 0; at < capacity_of(table); at += SLOTS) {
        size_t read = read_slots(table, at, SLOTS, slots);
        for (const char *slot = slots; read-- > 0; slot += table->record_size) {
            if (is_empty(table, slot))
                continue;
            count++;
            if (into)
                store(into, slot);
        }
    }
    return count;
}

static void grow(struct disk_table *table)
{
    struct disk_table larger = *table;
    larger.bits = table->bits ? table->bits + 1 : FIRST_BITS;
    larger.count = 0;
    larger.memory = NULL;
    size_t bytes = table->record_size << larger.bits;
    if (table->name) {
        unlinkat(table->dir_fd, table->name, 0);
        larger.fd = openat(table->dir_fd, table->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        larger.has_failed = larger.fd < 0 || ftruncate(larger.fd, (off_t)bytes) < 0;
    } else {
        random_bytes(&larger.seed, table->bits ? 0 : sizeof larger.seed);
        larger.memory = bytes <= MOST_MEMORY_BYTES ? xzalloc(bytes) : NULL;
        larger.fd = larger.memory ? 0 : scratch_open();
    }
    scan(table, &larger);
    disk_table_free(table);
    *table = larger;
}

void disk_table_put(struct disk_table *table, const void *record)
{
    if (table->has_failed)
        return;
    // Replacing a record must not move the others, since disk_table_next may be going through them.
    if (table->count >= capacity_of(table) / 4 * 3 &&
        !(table->bits && probe(table, record, &(uint64_t){0}, NULL)))
        grow(table);
    store(table, record);
}

bool disk_table_next(struct disk_table *table, uint64_t *cursor, void *ret_record)
{
    while (*cursor < capacity_of(table)) {
        read_slots(table, (*cursor)++, 1, ret_record);
        if (!is_empty(table, ret_record))
            return true;
    }
    return false;
}

void disk_table_attach(struct disk_table *table, int dir_fd, const char *name)
{
    table->dir_fd = dir_fd;
    table->name = name;
    table->fd = openat(dir_fd, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    off_t slots = table->fd < 0 ? 0 : lseek(table->fd, 0, SEEK_END) / (off_t)table->record_size;
    table->bits = slots >> FIRST_BITS > 0 ? (unsigned)__builtin_ctzll((uint64_t)slots) : 0;
    table->count = scan(table, NULL);
    // Only a file that something else has written is this full, and a search of it might not end.
    if (table->bits < FIRST_BITS || table->count > capacity_of(table) / 4 * 3)
        table->count = table->bits = 0;
}

void disk_table_free(struct disk_table *table)
{
    free(table->memory);
    if (table->fd > 0)
        close(table->fd);
    *table = (struct disk_table){.key_size = table->key_size, .record_size = table->record_size};
}
