// Taking an item out of the store.
#pragma once

#include "volume/operation.h"

// On a worker: moves the operation's subject to the trash, or gives -EBUSY while it is mounted.
int delete_unless_mounted(struct operation *operation, struct err *err);
// Its first step, for a volume: -EBUSY while it is mounted, and else detaches its loop devices.
int delete_detach_devices(struct operation *operation, const struct record *volume,
                          struct err *err);

// On the loop: as volume_delete, but refuses a volume that is not inline.
void delete_inline_volume(struct volumes *volumes, const char *id, struct volume_waiter waiter);

struct move;
// Makes each pool's moves with store_move or, if it `discards`, store_discard: all of one pool's or
// none. It stops at the first failure, and sets `is_done` of those that were made.
int moves_make_by_pool(struct pool *const *pools, struct move *moves, size_t count, bool discards,
                       struct err *err);
