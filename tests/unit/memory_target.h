// A repository's files in memory, and ways to put in what no writer of Orlop's would.
#pragma once

#include "restic/index.h"

// The master key of every such repository.
extern const struct key_bytes memory_key;

// Open and empty, with no lock. repository_close frees its files too.
struct repository memory_repository(void);
#define auto_repository __attribute__((cleanup(repository_close)))

// Stores the bytes as they are, and returns their name.
struct digest memory_put(struct repository *repository, enum file_type type, const void *bytes,
                         size_t size);
// Seals them first.
struct digest memory_put_sealed(struct repository *repository, enum file_type type,
                                const void *bytes, size_t size);
// Stores a pack of one blob, and adds it to the index, which must be loaded. Returns the blob's id.
struct digest memory_put_blob(struct repository *repository, enum blob_type type, const void *bytes,
                              size_t size);
// Adds the header, sealed, and its length.
void memory_end_pack(const struct repository *repository, struct span header, struct spool *pack);
// Replaces what the spool held.
struct span span_of(struct spool *spool, const void *bytes, size_t size);
