// What controllers.c wires together and report.c describes.
#pragma once

#include "controllers/controllers.h"
#include "controllers/leadership.h"
#include "controllers/other_controller.h"
#include "controllers/reconcilers.h"

struct controllers {
    struct view view;
    enum snapshot_controller_mode mode;
    struct leadership *leadership;
    struct other_controller *other_controller; // only in SNAPSHOT_CONTROLLER_AUTO
    bool retired;
};

// A cache that the reconciler needs and that is not current, or NULL.
const struct kube_cache *controllers_lagging_cache(const struct controllers *controllers,
                                                   enum reconciler_id reconciler);
// Whether Orlop is the cluster's snapshot controller now.
bool controllers_serve_snapshots(const struct controllers *controllers);
