// Looks out for another snapshot controller: a Deployment that runs one, or the Lease of one that
// runs outside the cluster. MicroShift's holds no Lease.
#pragma once

#include "base/condition.h"
#include "kube/client/client.h"

struct rivals;

// `changed` is told when the answer of rivals_absent may have.
struct rivals *rivals_new(struct kube_client *client, void (*changed)(void *context),
                          void *context);
// Whether it is known that there is none.
bool rivals_absent(const struct rivals *rivals);
// While that is not so: says why, as a condition of this type.
void rivals_report(const struct rivals *rivals, const char *type, struct arena *arena,
                   struct list *conditions);
void rivals_stop(struct rivals *rivals);
// Once the loop has run dry.
void rivals_free(struct rivals *rivals);
