// The daemon's use of apply.h: it applies at start and again whenever the client meets another
// cluster or one that has lost the snapshot CRDs, and retries what failed. Belongs to the loop
// thread.
#pragma once

#include "base/condition.h"
#include "kube/client/client.h"

struct applier;
struct config;

struct applier_options {
    struct kube_client *client;
    const struct config *config;    // borrowed
    const char *node_name;          // borrowed
    void (*applied)(void *context); // after each attempt: kinds that were not served may be now
    void *context;
};

// Fails for settings that no apply could work with, such as an unknown bundle.
int applier_check(const struct config *config, struct err *err);
struct applier *applier_start(const struct applier_options *options);
// Applies this bundle too, soon and from now on. Borrows the name, and keeps only the last.
void applier_add_bundle(struct applier *applier, const char *name);
// Applies even if the cluster's facts are as they were.
void applier_apply_again(struct applier *applier);
// A command has applied manifests.d, and `checked` is that bundle's entry in its checklist, or
// NULL. Health follows that from now on, and an apply that failed is tried again now.
void applier_note_manifests(struct applier *applier, const struct json *checked);
// Reads the bundles' workloads anew, for a status request. `done` runs once, never inside this
// call, and within a few seconds whatever the API server does; applier_stop runs those still due.
void applier_refresh(struct applier *applier, void (*done)(void *context), void *context);
// Appends the condition "Applier", and three for each bundle.
void applier_report(const struct applier *applier, struct arena *arena, struct list *conditions);
// No further apply starts, for as long as the process lives.
void applier_retire(struct applier *applier);
// Just before the client stops. The memory goes when the handles have closed.
void applier_stop(struct applier *applier);
