// Takes one claim through a migration: tasks/migration.h at the API server, and the copies between.
#pragma once

#include "cli/import_request.h"
#include "tasks/migration.h"

struct claim_move {
    struct import_request *request;
    struct migration migration; // once it has been inspected
    bool shrinks, keeps_class;
    int64_t used_bytes; // set by either function
};

// Settles the class and the size, and has the API server judge each write. Changes nothing.
int claim_move_rehearse(struct claim_move *move, struct err *err);
// From any stage but MIGRATION_DONE. After a failure, the stage says how far it came.
int claim_move_run(struct claim_move *move, struct err *err);
