// Credentials for a node that runs under the daemon's minimal role.
#pragma once

#include "kube/client/kubeconfig.h"

struct credentials_request {
    const struct kubeconfig *admin;
    const char *name;   // of the worker; each has a token of its own, which can be revoked alone
    const char *server; // as the worker reaches it; NULL keeps the administrator's
    const char *host;   // of `server`
    int64_t timeout_ms;
};

// The Secret, in kube-system, that holds the worker's token.
const char *credentials_secret_name(struct arena *arena, const char *name);

struct issued_kubeconfig {
    const char *text;
    // NULL, or why this machine cannot reach the request's server. The certificate and the token
    // were then tried at the administrator's address.
    const char *unreached;
};

// Blocks. Gives a kubeconfig that it has connected with. Its token does not expire: a node that was
// offline for a year must still connect. Asking again gives the same token.
int credentials_issue(struct arena *arena, const struct credentials_request *request,
                      struct issued_kubeconfig *ret, struct err *err);
