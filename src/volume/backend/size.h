// From the size that is asked for to that of the volume, and of its image. An image has room for
// its filesystem's overhead on top, which counts against the store and never against the claim.
#pragma once

#include "store/record.h"

// The size that a volume like this one gets when `bytes` is asked for: only raw block is rounded.
int64_t size_rounded(const struct record *volume, int64_t bytes);
// Gives the volume that size, and an image that holds it. An image never shrinks.
void size_set(struct record *volume, int64_t bytes);
// Whether a claim of `bytes` is large enough for a copy of the item.
bool size_holds_copy(int64_t bytes, const struct record *source);
// The largest volume like this one that takes no more of the store than `room_bytes`; 0 if none.
int64_t size_largest(const struct record *volume, int64_t room_bytes);
