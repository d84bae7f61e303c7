// Opening a pool other than default at its path, and looking whether it is still there. These
// block, and touch nothing that belongs to the loop.
#pragma once

#include "config/config.h"
#include "store/store.h"
#include "volume/pool_file.h"

// Another of the node's pools.
struct neighbour {
    const char *name, *path;
    const char *id; // empty if it is not known
    bool is_known;  // it has been present
};

struct pool_place {
    const struct config_pool *settings;
    const char *store_path;
    struct pool_identity identity;
    const char *last_mount_point;       // NULL if it is not known
    const struct neighbour *neighbours; // ended by one without a name
    bool may_detach;                    // the mount of a disk that is gone
    dev_t default_device;               // of the pool default, whose mount is never detached
    struct file_host host;              // for a pool in a file
};

// Makes the pool unless it must exist. After a failure nothing of it is open.
int pool_place_open(const struct pool_place *place, struct store *ret, struct err *err);
// -ENOMEDIUM with the cause if the open pool's disk has been unmounted, unplugged or has stopped.
int pool_place_check(const struct pool_place *place, const struct store *store, struct err *err);
// That of the filesystem which holds its path, or NULL if the mounts cannot be read.
const char *pool_place_mount_point(const struct pool_place *place, struct arena *arena);
