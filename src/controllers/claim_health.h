// The conditions that tell of claims and snapshots which lack their data, or wait for it.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"

// Needs a store, and current caches of claims, PersistentVolumes, classes and Nodes.
void claim_health_report(const struct view *view, struct arena *arena, struct list *conditions);
