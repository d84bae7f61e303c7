// The conditions that tell of a sick host. They are found by looking, and nothing is written.
#pragma once

#include "daemon/rpc/admin.h"

// Adds a problem for each fault, and nothing on a healthy host.
void host_health_report(const struct admin *admin, struct arena *arena, struct list *conditions);
