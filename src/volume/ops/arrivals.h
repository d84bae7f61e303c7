// Changes that span two pools, and so cannot be one store's renames: a move, and a group snapshot
// of volumes in several pools. arrivals.c says how they survive a power cut.
#pragma once

#include "store/arriving.h"
#include "volume/operation.h"

// An item that is, or is about to be, in a pool's directory of arrivals.
struct arrival {
    struct pool *pool;
    struct record *record;
    enum arrival_kind kind;
    struct list_link link;
};

// On the loop.

void arrivals_note(struct pool *pool, const struct record *record, enum arrival_kind kind);
// In `pool`, or in any if that is NULL. A group's id finds its members.
struct arrival *arrivals_find(const struct volumes *volumes, const struct pool *pool,
                              enum item_kind kind, const char *id);
// The item has been put in place in that pool.
void arrivals_strike(struct pool *pool, const struct record *record);
void arrivals_forget(struct pool *pool);
// Starts to put in place, or to drop, the arrivals whose fate is known.
void arrivals_settle(struct volumes *volumes);

// On the worker: notes the arrivals, and waits until the rosters of the operation's pools are
// saved.
int arrivals_announce(struct operation *operation, const struct arrival *arrivals, size_t count,
                      struct err *err);
// On the worker: puts a pool's arrivals in place, all or none, and reports them as stored.
int arrivals_place(struct operation *operation, const struct arrival *arrivals, size_t count,
                   struct err *err);
