// What `status` and `pool list` say about each pool.
#pragma once

#include "daemon/rpc/admin.h"

// An array with each pool's state and figures. Appends the conditions of all.
struct json *pools_report(const struct admin *admin, struct arena *arena, struct list *conditions);
// The names of the pools that have been present and are not; NULL if there is none.
struct json *pools_absent(const struct volumes *volumes, struct arena *arena);

void admin_list_pools(void *admin, struct control_call *call, const struct json *params);
void admin_forget_pool(void *admin, struct control_call *call, const struct json *params);
