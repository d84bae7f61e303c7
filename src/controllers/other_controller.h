// Looks out for another snapshot controller: a Deployment that runs one, or the Lease of one that
// runs outside the cluster. MicroShift's holds no Lease.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"
#include "kube/client/client.h"

struct other_controller;

// `changed` is told when the answer of other_controller_leaves has.
struct other_controller *other_controller_new(struct kube_client *client,
                                              void (*changed)(void *context), void *context);
// The snapshots that are left for Orlop to serve: all once it is known that there is no other
// controller, and those of its own driver unless the other is known to run.
enum snapshot_scope other_controller_leaves(const struct other_controller *other_controller);
// While that is not all: says why, as a condition of this type.
void other_controller_report(const struct other_controller *other_controller,
                             const struct view *view, const char *type, struct arena *arena,
                             struct list *conditions);
void other_controller_stop(struct other_controller *other_controller);
// Once the loop has run dry.
void other_controller_free(struct other_controller *other_controller);
