// The Lease for work that no node owns. It is taken when there is such work and given back soon
// after, so that an idle cluster writes nothing. It only saves duplicate requests: fixed names and
// preconditions keep two leaders from doing harm.
#pragma once

#include "kube/client/client.h"

struct leadership;

// `may_ask_again` tells those who were refused that the answer may have changed.
struct leadership *leadership_new(struct kube_client *client, const char *node_name,
                                  void (*may_ask_again)(void *context), void *context);
// Whether this process holds the Lease. If not, and the Lease is free, it starts to take it.
bool leadership_ask(struct leadership *leadership);
// Why the Lease cannot be taken, or NULL.
const char *leadership_problem(const struct leadership *leadership);
void leadership_stop(struct leadership *leadership);
// Once the loop has run dry.
void leadership_free(struct leadership *leadership);
