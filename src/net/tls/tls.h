// A TLS client connection that has agreed on HTTP/2. Belongs to the loop thread.
#pragma once

#include <uv.h>

#include "net/tls/credentials.h"

// The remedy, within an error's message, for a server that only the other back end can reach.
#define TLS_INSTALL_MBEDTLS "install the package orlop-mbedtls in place of orlop"

// The back end that this binary was linked with.
extern const struct tls_build {
    const char *protocols;                 // "TLS 1.2"
    const char *library, *library_version; // one that only this back end brings, or NULL
} tls_build;

struct tls;

struct tls_target {
    const char *host, *port;
    const char *server_name; // the name or address that the certificate must hold
    struct credentials *credentials;
};

struct tls_handlers {
    void (*received)(void *context, const char *bytes, size_t size);
    // The last call. -EKEYREJECTED: the server is not trusted. -EKEYEXPIRED: its certificate is out
    // of date. -EKEYREVOKED: it refused the client's certificate.
    void (*failed)(void *context, const struct err *err);
};

// Copies the target.
struct tls *tls_connect(uv_loop_t *loop, const struct tls_target *target,
                        const struct tls_handlers *handlers, void *context);
// Queues the bytes; none leaves before the server is verified. May run the handlers, so it is not
// for use inside them.
void tls_write(struct tls *tls, const void *bytes, size_t size);
// Needed after a failure too. No handler runs afterwards.
void tls_close(struct tls *tls);
