// Credentials for a node that runs under the daemon's minimal role.
#pragma once

#include "codec/json.h"
#include "kube/client/kubeconfig.h"

struct credentials_request {
    const struct kubeconfig *admin;
    const char *name;   // of the worker; each has a token of its own, which can be revoked alone
    const char *server; // as the worker reaches it; NULL keeps the administrator's
    int64_t timeout_ms;
};

// The Secret, in kube-system, that holds the worker's token.
const char *credentials_secret_name(struct arena *arena, const char *name);
// Blocks. Gives a kubeconfig whose token does not expire: a node that was offline for a year must
// still connect. Asking again gives the same token.
int credentials_issue(struct arena *arena, const struct credentials_request *request,
                      struct json **ret_kubeconfig, struct err *err);
