// What `orlop status` says of backups.
#pragma once

#include "daemon/rpc/admin.h"

// Adds the `Backups` conditions, and returns the status's `backup`; NULL if none is configured.
struct json *backup_health_report(const struct admin *admin, struct arena *arena,
                                  struct list *conditions);
