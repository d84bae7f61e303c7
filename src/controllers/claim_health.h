// The conditions that tell of claims and snapshots which lack their data, or wait for it.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"
#include "kube/reconcile/runner.h"

// Needs a store, and current caches of claims, PersistentVolumes, classes and Nodes.
void claim_health_report(const struct view *view, const struct runner *runner, struct arena *arena,
                         struct list *conditions);
