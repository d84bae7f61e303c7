// The order of a store's items. Edge clocks start in 1970 and step by years, so "newest" is never
// decided by a time: each item gets a number above that of every other.
#pragma once

#include "volume/state.h"

// Sets the record's `created_ns` to now, and gives it the next `sequence`. Any thread may call it.
void sequence_stamp(struct volumes *volumes, struct record *record);
// For an item that was read from disk, before any is stamped.
void sequence_note(struct volumes *volumes, const struct record *record);
