// Shared Secrets and ConfigMaps: the second CSI driver, its feature gate, and the upkeep of its
// mounts. Belongs to the loop thread.
#pragma once

#include "base/condition.h"
#include "base/jobs.h"
#include "config/config.h"
#include "kube/client/client.h"

#define SHARE_BUNDLE "shared-resource"

struct shares;

// The strings are borrowed.
struct shares_options {
    struct kube_client *client;
    struct jobs *jobs;
    const char *kubelet_dir, *node_name;
    enum config_mode mode; // CONFIG_AUTO follows the cluster's FeatureGate
    bool require_init_mount_namespace;
    void (*gate_opened)(void *context); // time to apply SHARE_BUNDLE; never inside shares_start
    void *context;
};

// Takes over the mounts that an earlier daemon left. Troubles show in shares_report.
struct shares *shares_start(const struct shares_options *options);
// Call after applying bundles: kinds that were not served may be now.
void shares_retry_now(struct shares *shares);
// Appends nothing while the gate is off and no share is mounted.
void shares_report(const struct shares *shares, struct arena *arena, struct list *conditions);
// Before the client stops. Mounts keep their files.
void shares_stop(struct shares *shares);
// Once the loop has run dry.
void shares_free(struct shares *shares);

// {"enabled": ..., "mounts": [...]}, sorted by pod.
struct json *shares_list(const struct shares *shares, struct arena *arena);

// Mounts that were attempted, and those of them that failed. A request that is refused before
// that, as a denied one is, counts in neither.
struct share_counters {
    int64_t mount_requests, mount_failures;
};

struct share_counters shares_counters(const struct shares *shares);

// Goes through the checks of a mount. `question` has "kind" (SharedSecret or SharedConfigMap),
// "share", "namespace" and "serviceAccount". `done` runs once, perhaps inside this call, with
// either
// {"allowed": ..., "steps": [{"step", "passed", "message"}]} or an error.
void shares_check(struct shares *shares, const struct json *question,
                  void (*done)(void *context, const struct json *answer, const struct err *err),
                  void *context);
