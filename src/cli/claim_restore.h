// Giving one backup to one claim: the plan, the namespace and the class, the volume, and the
// binding.
#pragma once

#include "backup/session.h"
#include "cli/import_request.h"

enum restore_action {
    RESTORE_CREATE, // the claim
    RESTORE_FILL,   // a claim that is pending
    RESTORE_DONE,   // it is bound to a restore of this backup
    RESTORE_GONE,   // it was deleted on its node, and is left out
    RESTORE_FAILED,
};

struct claim_restore {
    struct session *session;
    struct import_request *request;
    const struct backup *backup;
    const char *key;                  // "NAMESPACE/CLAIM" to restore it as
    const struct backup *passed_over; // see selection.h
    bool may_erase_others;

    enum restore_action action;
    const char *message;              // why it has failed
    struct json *description, *claim; // the second as the API server has it, or NULL
    struct prebinding binding;
    bool makes_namespace, makes_class;
};

// The first six members are set. Looks at the backup and the cluster, and changes nothing.
int claim_restore_plan(struct claim_restore *restore, struct err *err);
// After the plan, even one that has failed: keeps Orlop from giving a pending claim an empty
// volume.
int claim_restore_hold(struct claim_restore *restore, struct err *err);
// Plans anew, and carries that out. It may be repeated after any failure.
int claim_restore_run(struct claim_restore *restore, struct err *err);
