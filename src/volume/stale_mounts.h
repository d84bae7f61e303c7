// Mounts that have outlived their pool's disk. When the disk returns it is a new filesystem, and a
// pod that ran through the loss still has the dead one. So it is after a pool has been copied to a
// new path. These block.
#pragma once

#include "host/mount/mount_table.h"
#include "store/store.h"

// The ids of the store's volumes that have such a mount, NULL-terminated. It also detaches the loop
// devices of the dead filesystem that nothing uses any more.
const char **stale_mounts_find(const struct store *store, struct arena *arena);
// Whether the mount is of a loop device whose file bears this volume's id.
bool stale_mount_is_of(const struct mount_entry *mount, const char *volume_id);
