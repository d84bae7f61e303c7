// From a request to the record of the item that it asks for. On the loop; touches no data.
#pragma once

#include "host/mount/mount_options.h"
#include "volume/parameters.h"
#include "volume/space.h"

struct item_plan {
    struct record record;
    bool exists; // as asked for: nothing is left to do, and only `record` is set
    struct parameters parameters;
    struct item *source;   // or NULL
    struct pool *pool;     // that it is made in; NULL for its source's, or else the operation's
    int64_t claimed_bytes; // to set aside while it is being made
    enum space_purpose purpose;
};

// The plan borrows from the spec, the arena and the items.
int item_plan_volume(const struct volumes *volumes, const struct volume_spec *spec,
                     enum parameters_of of, struct arena *arena, struct item_plan *ret,
                     struct err *err);
int item_plan_snapshot(const struct volumes *volumes, const struct snapshot_spec *spec,
                       struct arena *arena, struct item_plan *ret, struct err *err);

// Refuses the options that do not suit the volume.
int item_plan_mount_options(const struct record *volume, const char *const *options,
                            struct arena *arena, struct mount_options *ret, struct err *err);
