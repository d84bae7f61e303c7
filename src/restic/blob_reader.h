// Reads blobs, with the index loaded. Each is checked against its tag and its hash.
#pragma once

#include "restic/index.h"

enum { LARGEST_DATA_BLOB = 16 * 1024 * 1024, LARGEST_TREE_BLOB = 1024 * 1024 * 1024 };

// These add the blob's plain bytes to `out`, and nothing if they fail.

// Tries every copy. A pack that fails is marked as damaged.
int blob_load(struct repository *repository, enum blob_type type, const struct digest *id,
              struct spool *out, struct err *err);
int blob_load_copy(struct repository *repository, const struct digest *id,
                   const struct blob_copy *copy, struct spool *out, struct err *err);
// From the sealed bytes of an entry.
bool blob_open(struct repository *repository, const struct pack_entry *entry, struct span sealed,
               struct spool *out);
