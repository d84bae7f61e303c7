// Who may take how much of a pool's disk. On the loop, unless noted.
#pragma once

#include "tree/copy_control.h"
#include "volume/state.h"

enum space_purpose {
    SPACE_ORDINARY, // leaves the whole reserve free
    // Rollback and export, which are how a user gets out of trouble, may use a quarter of it.
    SPACE_RESCUE,
};

// What an operation's copy may write. A copy's size shows only as it runs, so nothing is set aside
// for it: it books each block as it writes it, against all other work.
struct space_budget {
    int64_t bytes;
    int64_t bytes_with_kept; // what it could be once the kept items had given way
    int64_t booked_more;     // by space_book_more
    enum space_purpose purpose;
    bool has_kept_items;
    struct shared_spending shared;
    int64_t least_free_bytes; // the filesystem must still have this much afterwards
};

struct operation;

// An operation's dealings with one pool.
struct booking {
    struct operation *operation;
    struct pool *pool;             // NULL if the operation has nothing to do with it
    _Atomic int64_t claimed_bytes; // space set aside for it while it runs
    struct space_budget budget;
    struct space_reading space_afterwards;
    bool has_read_space;
    // Kept items have been measured for it, or have given way. `begin` runs again after each.
    bool has_awaited_kept, has_made_room;
};

// -ENOSPC, with the figures and the remedy, unless an item like this one may take `bytes` more.
// What kept items hold counts as free here: the runner has them give way before the operation runs.
int space_admit(const struct pool *pool, const struct record *item, int64_t bytes,
                enum space_purpose purpose, struct err *err);
// For an operation's `begin`: sets its budget, and sets `bytes` aside until it ends.
void space_book(struct booking *booking, int64_t bytes, enum space_purpose purpose);
// On the worker: sets `bytes` aside out of the operation's budget. False if they do not fit.
bool space_book_more(struct booking *booking, int64_t bytes);
// For a worker that has taken part of what was set aside: at most `bytes` stay claimed.
void space_lower_claim(struct booking *booking, int64_t bytes);
// On the worker, before a copy: if the budget would hold `bytes` only without some kept items,
// sleeps until they have given way, and sets the budget anew.
void space_make_room(struct booking *booking, int64_t bytes);
// Takes back a space_book of `booked_bytes`, so that the operation can book again.
void space_withdraw(struct booking *booking, int64_t booked_bytes);
// When the operation ends: gives back what was set aside for it.
void space_release(struct booking *booking);
// On the worker, after a copy: -ENOSPC if pods or the host have taken its space meanwhile.
int space_check_afterwards(const struct booking *booking, struct err *err);
// Adds the item to the sums behind pool_space, with `sign` 1, or takes it out, with -1. Its
// record and its used_bytes may change only while it is out.
void space_count(const struct item *item, int sign);
// As pool_space, but for what is promised.
struct volumes_space disk_space(const struct disk *disk);
