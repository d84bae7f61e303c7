// Which keys must be reconciled again after a change. These only read the view and queue keys.
#pragma once

#include "controllers/reconcilers.h"
#include "kube/reconcile/runner.h"

struct triggers {
    const struct view *view;
    struct runner *runner;
};

// An object has appeared (no `old`), changed, or gone (no `current`).
void trigger_on_object(const struct triggers *triggers, enum cache_id cache,
                       const struct kube_object *old, const struct kube_object *current);
void trigger_on_item(const struct triggers *triggers, enum item_kind kind, const char *id);
// What deleted items hold has been measured.
void trigger_on_kept_items(const struct triggers *triggers);
// Queues every key of every reconciler.
void trigger_everything(const struct triggers *triggers);
