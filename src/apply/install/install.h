// Sends a plan's objects to their clusters. Runs on a kube_thread.
#pragma once

#include "apply/install/cluster.h"

struct installer {
    struct apply_plan *plan;
    struct cluster *clusters; // by role
    bool dry_run;
    const char *host; // for events; may be NULL
};

// Tries each manifest that is not settled, in order. True when all are.
bool install_pass(const struct installer *installer);
// Turns what is still not settled into problems of the plan.
void install_give_up(const struct installer *installer);
// Posts an event about an object that was created, changed or pruned. A failure is ignored.
void install_announce(const struct installer *installer, const struct manifest *manifest);
// Whether an object on the server is somebody else's, or came from -f: no embedded bundle touches
// it.
bool install_is_foreign(const struct json *live);
