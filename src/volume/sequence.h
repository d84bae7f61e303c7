// The order of a store's items. Edge clocks start in 1970 and step by years, so "newest" is never
// decided by a time: each item gets a number above that of every other.
#pragma once

#include "volume/state.h"

// Sets the record's `created_ns` to now, and gives it the next `sequence`. Any thread may call it.
void sequence_stamp(struct volumes *volumes, struct record *record);
// Before sequence_load: later numbers are to be above this one.
void sequence_note(struct volumes *volumes, int64_t sequence);
// Blocks. Reads what sequence_save_assumed has written.
void sequence_read_assumed(const struct store *store, struct buf *ret_text);
// Once the items have entered, and before any is stamped. It uses up the text.
void sequence_load(struct volumes *volumes, struct buf *assumed);
// Blocks. Must succeed before a new snapshot is stored, or the next start would take an older
// release's snapshots for newer than that one.
int sequence_save_assumed(struct volumes *volumes, struct err *err);
