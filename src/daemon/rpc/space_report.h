// The store's space, for `orlop status`. Needs admin->volumes.
#pragma once

#include "daemon/rpc/admin.h"

// Where space seems short, measures what holds it, and waits briefly for that. `done` runs once,
// perhaps inside this call. This one also takes a daemon without a store.
void space_report_refresh(const struct admin *admin, void (*done)(void *context), void *context);
// The figures that `orlop df` and the status share.
struct json *space_figures(const struct volumes_space *space, struct arena *arena);
// Adds the `Space` conditions, and returns the status's `space`.
struct json *space_report(const struct pool *pool, struct arena *arena, struct list *conditions);
