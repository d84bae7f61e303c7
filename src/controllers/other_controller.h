// Looks out for another snapshot controller: a Deployment that runs one, or the Lease of one that
// runs outside the cluster. MicroShift's holds no Lease.
#pragma once

#include "base/condition.h"
#include "kube/client/client.h"

struct other_controller;

// `changed` is told when the answer of other_controller_absent may have.
struct other_controller *other_controller_new(struct kube_client *client,
                                              void (*changed)(void *context), void *context);
// Whether it is known that there is none.
bool other_controller_absent(const struct other_controller *other_controller);
// While that is not so: says why, as a condition of this type.
void other_controller_report(const struct other_controller *other_controller, const char *type,
                             struct arena *arena, struct list *conditions);
void other_controller_stop(struct other_controller *other_controller);
// Once the loop has run dry.
void other_controller_free(struct other_controller *other_controller);
