// A hash table of records of one size, in a scratch file (scratch.h) once it is no longer small.
// Each record starts with its key, of at least 8 bytes, which are not all zeros. Nothing is ever
// removed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DISK_TABLE_LARGEST_RECORD = 64 };

// Set the two sizes, and leave the rest zeroed.
struct disk_table {
    size_t key_size, record_size;
    uint64_t count;
    unsigned bits; // it has 2^bits slots, or none
    uint64_t seed;
    char *memory;
    int fd;
    // See disk_table_attach.
    int dir_fd;
    const char *name;
    bool has_failed;
};

#define DISK_TABLE_OF(type, key_bytes)                                                             \
    ((struct disk_table){.key_size = (key_bytes), .record_size = sizeof(type)})

// Makes an empty table a cache that lasts in this file, and borrows both arguments. It is never
// flushed, so it holds until the machine stops. If the disk fails or fills up, records are lost and
// the process goes on. The records' size must divide 4096, so that each is written whole.
void disk_table_attach(struct disk_table *table, int dir_fd, const char *name);
// Completes the record whose key the caller has set. False, with the record unchanged, if there is
// none.
bool disk_table_get(struct disk_table *table, void *record);
void disk_table_put(struct disk_table *table, const void *record);
// Start with *cursor = 0. The body of a loop may replace records, but may not add one.
bool disk_table_next(struct disk_table *table, uint64_t *cursor, void *ret_record);
// Leaves it empty and usable.
void disk_table_free(struct disk_table *table);

#define auto_disk_table __attribute__((cleanup(disk_table_free)))
