// The methods of the control socket that act on kept items.
#pragma once

#include "daemon/rpc/admin.h"

void admin_undelete(void *admin, struct control_call *call, const struct json *params);
// Erases what is kept under the id. For a volume that includes its kept snapshots, and the data
// that its rollbacks replaced.
void admin_erase_kept(const struct admin *admin, struct control_call *call, enum item_kind kind,
                      const char *id);
