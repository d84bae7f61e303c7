// Kept items: volumes and snapshots that were deleted, and data that a rollback replaced, for as
// long as that can be undone. keeper.c decides when they are erased. On the loop.
#pragma once

#include "store/kept_files.h"
#include "volume/volume.h"

// Read-only outside volume/, and borrowed as records are.
struct kept_item {
    struct record *record; // without its description, which stays on disk
    struct pool *pool;
    enum kept_kind kind;
    struct deletion_stamp stamp;
    int64_t keep_ms;
    // What erasing it frees once the older ones have gone. Negative until it has been measured.
    int64_t held_bytes;
    int64_t held_inodes; // 0 until then
    bool needs_measuring;
    bool is_being_restored, is_being_erased; // never both
    bool is_doomed;                          // it is the keeper that erases it
    struct list_link link;
    char path[]; // in its pool's store; its stamp makes it unique among all pools
};

// Of struct kept_item, in the order of their deletion.
const struct list *volumes_kept(const struct volumes *volumes);
// How long the item would be kept; 0 if it is erased at once.
int64_t kept_duration_ms(const struct volumes *volumes, const struct record *record);
// The running time after which it is erased, unless its space is needed earlier.
int64_t kept_ms_left(const struct volumes *volumes, const struct kept_item *kept);
// The volume that was last deleted among those of claims with this name in this very namespace, or
// NULL.
const struct kept_item *volumes_kept_predecessor(const struct volumes *volumes,
                                                 const char *namespace_uid, const char *claim_name);
// What a rollback replaced in the volume and, unless `alone`, in the others that it covered.
// NULL-terminated. `steps` counts the volume's rollbacks from the last, which is 1.
const struct kept_item **volumes_kept_of_rollback(const struct volumes *volumes, const char *id,
                                                  int64_t steps, bool alone, struct arena *arena);
// Measures them all again, since what they share with other items changes.
void volumes_measure_kept(struct volumes *volumes);
// How many were erased early since the start.
int64_t volumes_kept_given_up(const struct volumes *volumes);

// -ENOSPC if these may take so much, once they are back, that other kept items would give way.
int kept_check_room_for(const struct volumes *volumes, const struct kept_item *const *items,
                        struct err *err);

// These are operations, as in volume.h. `items` is NULL-terminated, and not empty.

// Brings deleted volumes and snapshots back under their ids: in each pool, all or none. If `claim`
// has a name, the volumes are then that claim's.
void kept_undelete(struct volumes *volumes, const struct kept_item *const *items,
                   const struct record_owner *claim, struct volume_waiter waiter);
void kept_erase(struct volumes *volumes, const struct kept_item *const *items,
                struct volume_waiter waiter);
// Exchanges each of these with the present data of its volume, which is kept in turn. -EBUSY while
// one is mounted.
void volume_undo_rollback(struct volumes *volumes, const struct kept_item *const *replaced,
                          struct volume_waiter waiter);
