// The state that the files of share/ have in common. An event only calls shares_wake, and the pass
// that follows looks at the gate, the mounts and the grants.
#pragma once

#include "csi/server.h"
#include "kube/reconcile/events.h"
#include "share/backings.h"
#include "share/gate.h"
#include "share/grants.h"
#include "share/share.h"

struct shares {
    struct shares_options options;
    uv_timer_t pass;
    bool stopped;
    struct gate gate;
    struct watch watches[SHARE_TYPES]; // of the shares themselves
    struct grants grants;
    struct backings backings;
    struct events *events;
    struct csi_server *server;
    char *server_problem;
    struct list mounts;
    struct list target_lookups, publish_checks; // of the calls that have not reached a mount yet
    struct share_counters counters;
};

// Has a pass made soon. Takes the struct shares.
void shares_wake(void *context);

extern const struct csi_method share_node_methods[];
