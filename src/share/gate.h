// Whether the feature is on, and whether its CSIDriver is Orlop's to serve. An API outage changes
// neither answer.
#pragma once

#include "config/config.h"
#include "share/watch.h"

enum gate_state { GATE_UNKNOWN, GATE_OFF, GATE_ON };
enum driver_owner { DRIVER_UNSEEN, DRIVER_MANAGED, DRIVER_FOREIGN };

// Zero it, and set the first four members.
struct gate {
    struct kube_client *client;
    enum config_mode mode;
    struct watch feature_gates, drivers; // after either wakes its owner, call gate_update

    enum gate_state state;
    enum driver_owner driver;
    bool api_is_absent; // so FeatureGates are not asked for again; reset for each connection
};

void gate_update(struct gate *gate);
// Why no new share may be mounted, with the remedy; NULL if one may.
const char *gate_obstacle(const struct gate *gate);
void gate_stop(struct gate *gate);
