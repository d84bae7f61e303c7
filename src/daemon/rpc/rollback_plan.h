// Which volumes a rollback, or its undoing, will change. On the loop; needs no API server.
#pragma once

#include "daemon/rpc/admin.h"
#include "volume/kept.h"

// `params` are those of volume.rollback. *ret is that method's result, whose "members" each have a
// "volume" and, unless the rollback is being undone, a "snapshot".
int rollback_plan(const struct admin *admin, const struct json *params, struct arena *arena,
                  struct json **ret, struct err *err);
// What an undo with these parameters puts back. NULL-terminated.
const struct kept_item **rollback_replaced_data(const struct admin *admin, const char *volume_id,
                                                const struct json *params, struct arena *arena);
