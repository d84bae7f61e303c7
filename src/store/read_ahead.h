// After a boot each record is a few reads from the disk, of which each waits for the one before.
// Several threads keep the disk busy with many records at once.
#pragma once

#include "store/store.h"

// Brings these items' records into the page cache, unless they seem to be there. Blocks. Nothing
// here can fail: whoever reads the records meets the same error.
void store_read_ahead(const struct store *store, enum item_kind kind, const char *const *ids);
