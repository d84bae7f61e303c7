// Renames of items that happen all together or not at all. moves.c says how that survives a power
// cut and a failing disk. These block, unless they say otherwise.
#pragma once

#include "store/store.h"

// Paths start at the store's directory. A draft that a move names is no longer the caller's: if it
// is in incoming/ in the end, it goes to the trash.
struct move {
    const char *from;
    const char *to; // NULL erases it
    // Unless this is 0, the two change places. The record in `from` must have this `exchange_id`.
    int64_t exchange_id;
    bool is_done; // the result of store_discard
};

// "volumes/ID"
const char *store_item_path(struct arena *arena, enum item_kind kind, const char *id);
// Gives up the draft, for a move.
const char *draft_take_path(struct arena *arena, struct draft *draft);

// Durable on success. After a failure none of the moves counts, but some may be unsettled.
int store_move(const struct store *store, const struct move *moves, size_t count, struct err *err);
// For deletions, which have to work on a full disk and with items that were removed by hand. Only
// then do the items go one by one, and `to` is cleared for any that could not be kept.
int store_discard(const struct store *store, struct move *moves, size_t count, struct err *err);

// Moves are unsettled while the disk refuses to have them taken back or struck off. Call this
// before using an item, and leave the item alone if it fails. An empty id stands for all items.
int store_settle_moves(const struct store *store, const char *id, struct err *err);
// Returns at once.
bool store_has_unsettled_moves(const struct store *store);

// For store_open and store_close.

struct journal *journal_new(void);
void journal_free(struct journal *journal);
// Finishes the moves that a crash has interrupted. If the disk refuses that, they are unsettled
// until the next start. Fails only if it cannot tell whether there are any.
int store_finish_moves(const struct store *store, struct err *err);
