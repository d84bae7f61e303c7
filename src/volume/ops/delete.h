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
