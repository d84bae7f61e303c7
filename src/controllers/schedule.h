// The schedules' part of `orlop status`. Their reconciler is in reconcilers.h.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"

void schedule_report(const struct view *view, struct arena *arena, struct list *conditions);
