// Getting space back: emptying the trash, and the ballast that makes room to fill it. These block.
#pragma once

#include "store/store.h"

// Moves an entry of the store's folder `dir_fd` to the trash. Flushes nothing.
int trash_put(const struct store *store, int dir_fd, const char *name, struct err *err);
// Whether store_pin holds the item's folder.
bool trash_must_spare(int item_fd);
// Removes what is in the trash and is not pinned, with its quotas. An entry that resists does not
// keep the others. One call at a time.
int trash_empty(const struct store *store, const atomic_bool *cancel, struct err *err);

// Allocates the ballast, unless it is whole or the filesystem is still nearly full.
void reserve_file_restore(const struct store *store);
// If `code` says that space ran out, gives up the ballast and returns true: try once more.
bool reserve_file_give_up(const struct store *store, int code);
