// What a backup needs to know from the daemon. It comes from the records, so it holds while the API
// server is down.
#pragma once

#include "daemon/rpc/admin.h"

// One entry for each claim that has a volume here; docs/control-protocol.md lists the members.
struct json *backup_claims(const struct admin *admin, bool with_descriptions, struct arena *arena);

// The methods backup.plan and backup.report.
void admin_plan_backup(void *admin, struct control_call *call, const struct json *params);
void admin_report_backup(void *admin, struct control_call *call, const struct json *params);
