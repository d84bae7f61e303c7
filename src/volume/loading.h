// Reading the records of the pool default at start-up. A mount needs only its own volume's, so
// mounts need not wait for the rest. Nothing else may be asked of `volumes` until all are in. These
// belong to the loop thread.
#pragma once

#include "base/jobs.h"
#include "volume/pool_contents.h"

struct volumes;

struct loading {
    bool is_whole; // every record is in the catalog
    bool is_running;
    struct job job;
    struct pool_contents contents;
    int64_t running_time_ms;
    struct buf assumed_order;
    struct err failure;
    struct list waiters;
};

void loading_start(struct volumes *volumes);

// Turns the loop until all records are in, or `volumes` has been stopped.
int volumes_finish_loading(struct volumes *volumes, uv_loop_t *loop, struct err *err);
bool volumes_are_loading(const struct volumes *volumes);
// `mounted_id` is the volume of a mount or an unmount, and NULL for anything else.
bool volumes_can_serve(const struct volumes *volumes, const char *mounted_id);
// Only while loading. `done` runs once that is true, or once loading has failed or been stopped.
void volumes_await_loading(struct volumes *volumes, const char *mounted_id,
                           void (*done)(void *context), void *context);
