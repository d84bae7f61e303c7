// Carries out the store operations that reconcilers ask for. No other code of the controllers
// changes the store.
#pragma once

#include "controllers/store_steps.h"
#include "kube/reconcile/runner.h"

// Calls task_finished when the operation ends. `task` is NULL for a step's `unawaited` operation.
void store_call_start(struct volumes *volumes, const struct store_operation *operation,
                      struct task *task);
