// The schedules' part of `orlop status`. Their reconciler is in reconcilers.h.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"
#include "kube/reconcile/runner.h"

// Whether the claim or its class says anything about a schedule, even that it is off.
bool schedule_is_annotated(const struct view *view, const struct claim *claim);
void schedule_report(const struct view *view, const struct runner *runner, struct arena *arena,
                     struct list *conditions);
