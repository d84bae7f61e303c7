// The end of a pack: a sealed list of its blobs, and the length of that.
#pragma once

#include "restic/index.h"

// What a pack takes besides its blobs and their entries.
enum { PACK_OVERHEAD = SEAL_OVERHEAD + sizeof(uint32_t) };

size_t pack_header_entry_size(const struct pack_entry *entry);
void pack_header_add(struct spool *header, const struct pack_entry *entry);
// Start with a zeroed entry, from which the next one's offset follows. Returns 1, 0 at the end, or
// -EBADMSG.
int pack_header_next(struct span *header, struct pack_entry *entry);

// These add the unsealed header, once it is found to account for every byte of the pack.
// `end` is at least the header's part of a pack of `size` bytes.
bool pack_header_open(const struct repository *repository, struct span end, int64_t size,
                      struct spool *out);
// A negative `size` is asked of the target.
int pack_header_fetch(struct repository *repository, const struct digest *id, int64_t size,
                      struct spool *out, struct err *err);
