// The store's space, for `orlop status`. Needs admin->volumes.
#pragma once

#include "admin/admin.h"

// Adds the `Space` conditions, and returns the status's `space`.
struct json *space_report(const struct admin *admin, struct arena *arena, struct list *conditions);
