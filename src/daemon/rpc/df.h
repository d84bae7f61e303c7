// The method behind `orlop df`. The context is a struct admin.
#pragma once

#include "control/server.h"

void admin_df(void *admin, struct control_call *call, const struct json *params);
