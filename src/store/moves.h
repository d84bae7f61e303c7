// Renames of several items that happen all together or not at all, and the exchange of a volume's
// directory for another. moves.c says how that survives a power cut. These block.
#pragma once

#include "store/store.h"

// Paths start at the store's directory.
struct move {
    const char *from, *to;
    // If set, `from` first changes places with this volume, whose old directory then goes to `to`,
    // or stays at `from` if that is NULL. The record in `from` must have the `exchange_id` below.
    const char *exchange_with;
    int64_t exchange_id;
    // Results. They hold after a failure too.
    bool is_done;  // the exchange or, without one, the rename
    bool is_at_to; // an exchanged directory may fail to get there
};

// "volumes/ID"
const char *store_item_path(struct arena *arena, enum item_kind kind, const char *id);
const char *draft_path(struct arena *arena, const struct draft *draft);
// A free name in the trash.
const char *store_trash_path(struct arena *arena);

// Durable on success. After a failure the moves have been taken back, except for those into the
// trash and those that the disk refused to undo.
int store_move(const struct store *store, struct move *moves, size_t count, struct err *err);
// For store_open: finishes the moves that a crash has interrupted.
int store_finish_moves(const struct store *store, struct err *err);
