// The schedules' part of `orlop status`. Their reconciler is in reconcilers.h.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"

// Whether the claim or its class says anything about a schedule, even that it is off.
bool schedule_is_annotated(const struct view *view, const struct claim *claim);
void schedule_report(const struct view *view, struct arena *arena, struct list *conditions);
