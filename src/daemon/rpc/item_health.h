// The faults of volumes and snapshots, in words, and the volumes that are filling up. These need
// admin->volumes.
#pragma once

#include "daemon/rpc/admin.h"
#include "volume/health.h"

// Adds one `Volumes` or `Snapshots` condition for each fault that some item has.
void item_health_report(const struct admin *admin, struct arena *arena, struct list *conditions);
// {reason, level, message}, or NULL for an item without a fault.
struct json *item_health_describe(const struct admin *admin, const struct record *record,
                                  struct arena *arena);
// Sets the members usedBytes, usableBytes, availableBytes, usedInodes and availableInodes.
void item_health_add_room(struct json *object, const struct volume_room *room, struct arena *arena);
// The status's `nearLimit`.
struct json *item_health_near_limit(const struct admin *admin, struct arena *arena);
