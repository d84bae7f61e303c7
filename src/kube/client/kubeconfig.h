// The current context of a kubeconfig file, with every file that it names read in.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "net/tls/tls.h"

enum { KUBECONFIG_MAX_CREDENTIAL_BYTES = 1024 * 1024, KUBECONFIG_MAX_TOKEN_BYTES = 16 * 1024 };

struct kubeconfig {
    struct arena arena;
    const char *path;
    const char *server;          // the URL, as written
    const char *ca_pem;          // the certificate authority, as written
    const char *tls_server_name; // NULL unless the file sets it
    struct tls_target target;
    const char *authority;     // the URL's "host:port"
    const char *path_prefix;   // the URL's path without a final slash; often empty
    const char *authorization; // "Bearer TOKEN", or NULL
    bool disable_compression;
};

// Blocks. -ENOENT if the file is missing or still empty. Other errors start with "FILE:LINE: KEY: "
// where the file has such a place, and never quote a secret. A failure leaves nothing to free.
int kubeconfig_load(const char *path, struct kubeconfig *ret, struct err *err);
// Loads the first of `paths` (NULL-terminated) that is there; -ENOENT if none is.
int kubeconfig_load_first(const char *const *paths, struct kubeconfig *ret, struct err *err);
// Sets `server`, and the fields that are parts of that URL.
int kubeconfig_set_server(struct kubeconfig *config, const char *url, struct err *err);
// Leaves it zeroed, and takes a zeroed one.
void kubeconfig_free(struct kubeconfig *config);

#define auto_kubeconfig __attribute__((cleanup(kubeconfig_free)))
