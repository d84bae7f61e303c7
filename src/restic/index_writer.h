// Writes index files of a size that small memory can read back.
#pragma once

#include "restic/index.h"

// The pack must be stored already, and its entries come one after another.
int index_writer_add(struct repository *repository, const struct digest *pack,
                     const struct pack_entry *entry, struct err *err);
// Stores what has been added, if anything.
int index_writer_flush(struct repository *repository, struct err *err);
