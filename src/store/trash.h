// Getting space back: emptying the trash, and the reserve file that is given up when a full disk
// leaves no room for a deletion. These block.
#pragma once

#include "store/store.h"

// Moves an entry of the store's directory `dir_fd` to the trash. Flushes nothing.
int trash_put(const struct store *store, int dir_fd, const char *name, struct err *err);
// Whether store_pin holds the item's directory.
bool trash_must_spare(int item_fd);
// Removes what is in the trash and is not pinned, with its quotas. An entry that resists does not
// keep the others. One call at a time.
int trash_empty(const struct store *store, const atomic_bool *cancel, struct err *err);

// Allocates the reserve file, unless it is whole or the filesystem is still nearly full.
void reserve_file_restore(const struct store *store);
// If `code` says that space ran out, gives up the reserve file and returns true: try once more.
bool reserve_file_give_up(const struct store *store, int code);
