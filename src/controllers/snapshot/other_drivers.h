// Which of the snapshot controller's work is for other drivers. Orlop leaves that to another
// controller that is deployed, even while it serves its own driver in that one's place.
#pragma once

#include "controllers/reconcilers.h"

// For the keys of the snapshot controller's reconcilers. False while the driver is unknown, so that
// such a snapshot still gets its error, or loses its finalizers.
bool other_driver_owns(const struct view *view, enum reconciler_id reconciler, const char *key);
// A snapshot of another driver that is not ready or is being deleted, or NULL.
const struct snapshot *other_drivers_waiting_snapshot(const struct view *view);
