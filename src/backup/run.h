// Backing up claims.
#pragma once

#include "backup/session.h"

// `wanted` has claims of the daemon's plan, and is NULL for all of them. Each brings its group. A
// scheduled run leaves out those that have a backup of this interval, and writes none that would
// repeat the last.
//
// Adds a row to `items` for each claim, and notes the outcomes in the state. One claim's failure
// does not stop the others. It fails only if the whole run has, and leaves the repository locked.
int backup_run(struct session *session, const struct json *wanted, struct json *items,
               struct err *err);
