// The methods that move data; docs/control-protocol.md has their parameters. Each reports progress,
// and is cancelled when its client leaves. The context is a struct admin.
#pragma once

#include "control/server.h"
#include "model/names.h"

void admin_export_volume(void *admin, struct control_call *call, const struct json *params);
void admin_export_snapshot(void *admin, struct control_call *call, const struct json *params);
void admin_read_snapshot(void *admin, struct control_call *call, const struct json *params);
void admin_import_volume(void *admin, struct control_call *call, const struct json *params);
void admin_roll_back_volume(void *admin, struct control_call *call, const struct json *params);
void admin_lend_volumes(void *admin, struct control_call *call, const struct json *params);
void admin_restore_volume(void *admin, struct control_call *call, const struct json *params);
void admin_move_volume(void *admin, struct control_call *call, const struct json *params);
