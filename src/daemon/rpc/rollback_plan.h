// Which volumes a rollback, or its undoing, will change. On the loop; needs no API server.
#pragma once

#include "daemon/rpc/admin.h"

// `params` are those of volume.rollback. *ret is that method's result, whose "members" each have a
// "volume" and, unless the rollback is being undone, a "snapshot".
int rollback_plan(const struct admin *admin, const struct json *params, struct arena *arena,
                  struct json **ret, struct err *err);
