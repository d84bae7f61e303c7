// One apply, from reading the cluster's facts to its bundles' conditions. The CLI and the daemon
// both run it; render.h is its pure half. Belongs to the loop thread.
#pragma once

#include "apply/render/render.h"
#include "kube/client/client.h"

struct apply;

// Valid during the callback.
struct apply_result {
    bool succeeded;
    const struct apply_plan *plan; // with each manifest's outcome
    const struct json *facts;      // see facts.h; NULL if the cluster never answered
    const struct json *checklist;  // see health.h, as for `health`; both NULL after a dry run
    const struct json *health;
    const struct json *awaited; // see default_class.h; NULL unless a class waits to be the default
    bool provisional;           // the facts may not show the platform yet
    bool skipped;               // because of `applied_facts`, so that there is no plan
};

// Copied, but what it points to is borrowed until the end.
struct apply_options {
    struct render_request request;
    struct kube_client *clients[CLUSTER_ROLES]; // no management cluster unless hosted
    const char *node_name;                      // whose providerID counts; NULL takes any Node's
    int64_t timeout_ms;                         // for retrying and waiting
    bool dry_run, prune;
    bool wait;                        // succeed only once every bundle is healthy
    const struct json *applied_facts; // if the cluster's still equal these, do nothing
    const struct json *awaited;       // unless this, of the same result, has come about
    void (*done)(void *context, const struct apply_result *result);
    void *context;
};

struct apply *apply_start(const struct apply_options *options);
// Only before `done`, which then never runs.
void apply_cancel(struct apply *apply);
