// Bringing a pool's records into the catalog, and taking them out again.
#pragma once

#include "volume/pool.h"

// What a pool's store holds.
struct pool_contents {
    struct list entries;
    struct buf damaged; // of strings in the arena
    struct arena arena;
};

// Blocks; for any thread. Free `ret` after a failure too.
int pool_contents_read(const struct store *store, struct pool_contents *ret, struct err *err);
void pool_contents_free(struct pool_contents *contents);
// On the loop, once the pool has its disk. Empties `contents`.
void pool_contents_enter(struct pool *pool, struct pool_contents *contents);
// On the loop, once the pool has no users.
void pool_contents_forget(struct pool *pool);
