// What controllers.c wires together and report.c describes.
#pragma once

#include "controllers/controllers.h"
#include "controllers/default_classes.h"
#include "controllers/leadership.h"
#include "controllers/other_controller.h"
#include "controllers/reconcilers.h"
#include "kube/reconcile/runner.h"

// A cache, and the context of its callbacks.
struct watch {
    struct controllers *controllers;
    enum cache_id id;
    struct kube_cache *cache; // NULL if this daemon does not watch the kind
};

struct controllers {
    struct controllers_options options;
    struct view view;
    struct watch watches[CACHE_COUNT];
    struct volumes *volumes; // the view's, but for changing
    struct runner *runner;
    enum snapshot_controller_mode mode;
    struct leadership *leadership;
    struct other_controller *other_controller; // only in SNAPSHOT_CONTROLLER_AUTO
    char *former_name;                         // of the Node; NULL unless it has changed
    struct default_classes default_classes;
    bool retired, stopped;
};

enum snapshot_scope controllers_snapshot_scope(const struct controllers *controllers);
