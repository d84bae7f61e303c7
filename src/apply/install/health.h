// The bundles' conditions, from how the apply went and from their workloads' present state.
#pragma once

#include "apply/install/cluster.h"

// The little that must be kept of an applied plan to judge its health later. It shares nothing
// with the plan.
struct json *health_checklist(struct arena *arena, const struct apply_plan *plan);
// Whether reading the checklist would ask a server anything.
bool health_has_workloads(const struct json *checklist);
// Whether this could be one bundle of a checklist for the guest cluster.
bool health_entry_is_valid(const struct json *entry);
// Runs on a kube_thread. Returns [{name, conditions: [{type, status, reason, message}]}], in which
// each bundle has <Prefix>Available, <Prefix>Progressing and <Prefix>Degraded.
struct json *health_read(struct arena *arena, struct cluster clusters[CLUSTER_ROLES],
                         const struct json *checklist);

// Whether a condition has the status of a healthy bundle.
bool health_condition_is_good(const struct json *condition);
bool health_is_good(const struct json *bundles);
