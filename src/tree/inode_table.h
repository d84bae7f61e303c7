// Values by inode number. A zeroed table is empty. Values never move, and last as long as it does.
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "tree/inode.h"

struct inode_table {
    struct map map;
    struct arena arena;
};

void *inode_table_get(const struct inode_table *table, ino_t number);
// Returns the number's value, adding a zeroed one of `size` bytes if it has none.
void *inode_table_ensure(struct inode_table *table, ino_t number, size_t size)
    __attribute__((returns_nonnull));
// Tells files apart even in nested btrfs subvolumes, which repeat each other's numbers.
ino_t inode_table_number_of(const struct inode *file);
// Uses the table as a set: false if the file has been asked about before, under another name.
bool inode_table_is_first(struct inode_table *table, const struct inode *file);
// Looks into such a set, which holds only files with several names, and adds nothing.
bool inode_table_has_seen(const struct inode_table *table, const struct inode *file);
void inode_table_free(struct inode_table *table);

#define auto_inode_table __attribute__((cleanup(inode_table_free)))
