// From the size that is asked for to that of the volume and of its allocation, by the rules of its
// back end. A filesystem's overhead comes on top, and counts against the pool, not the claim.
#pragma once

#include "store/record.h"

// Preallocated volumes take whole numbers of these.
enum { DISK_BLOCK_BYTES = 4096 };

// A size too close to INT64_MAX stays as it is.
int64_t size_round_up(int64_t bytes, int64_t unit);
// Sizes of volumes like this one are whole numbers of this.
int64_t size_unit(const struct record *volume);
// The size that a volume like this one gets when `bytes` is asked for.
int64_t size_rounded(const struct record *volume, int64_t bytes);
// Gives the volume that size, and an allocation that holds it, which never shrinks.
void size_set(struct record *volume, int64_t bytes);
// Whether a claim of `bytes` is large enough for a copy of the item.
bool size_holds_copy(int64_t bytes, const struct record *source);
// The largest volume like this one that takes no more of the store than `room_bytes`; 0 if none.
int64_t size_largest(const struct record *volume, int64_t room_bytes);
