// How the last `orlop snapshot export-all` into each directory ended. The daemon keeps that in
// exports.json in the store's directory, and never touches the directories themselves. On the loop.
#pragma once

#include <sys/stat.h>

#include "base/jobs.h"
#include "control/server.h"

struct export_log;

// Blocks. Borrows `state_dir` and `identity`, which is that of the store's directory.
struct export_log *export_log_open(struct jobs *jobs, const char *state_dir,
                                   const struct stat *identity);
// Once the loop has run dry.
void export_log_free(struct export_log *log);

// The method export.report, which docs/control-protocol.md describes. The call ends once the file
// is written. If that fails, the report still counts until the daemon stops.
void export_log_report(struct export_log *log, struct control_call *call,
                       const struct json *params);
// Adds the `Exports` conditions, and returns the status's `exports`; NULL if there are none.
struct json *export_log_status(const struct export_log *log, struct arena *arena,
                               struct list *conditions);
