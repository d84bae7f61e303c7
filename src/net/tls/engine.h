// The TLS protocol, with no socket. A binary links one of two back ends: engine_bearssl.c or
// engine_mbedtls.c. Both leave it to verifier.c to decide whether the server is trusted.
#pragma once

#include <sys/types.h>

#include "net/tls/verifier.h"

struct engine;

// What an engine shares with its connection, which owns it.
struct wire {
    bool speaks_http1;    // so no protocol is agreed on; otherwise the server must offer HTTP/2
    const char *incoming; // from the socket; the engine moves this past what it takes
    size_t incoming_size;
    struct buf unsent;   // plain text, which the engine takes once the server is verified
    struct buf outgoing; // for the socket
    int alert;           // the fatal alert that the server sent, or 0
};

// Borrows its arguments. `sni` is the name to ask the server for, or NULL. Sets *ret even if it
// fails.
int engine_new(struct wire *wire, struct verifier *verifier, const struct credentials *credentials,
               const char *sni, struct engine **ret, struct err *err);
// Runs until it has plain text, which lasts until the next call, and returns its size. Returns 0
// when it has taken all that came in and needs more. A failure is final.
ssize_t engine_run(struct engine *engine, const char **ret_plain, struct err *err);
// Takes NULL.
void engine_free(struct engine *engine);

enum {
    ALERT_HANDSHAKE_FAILURE = 40,
    ALERT_BAD_CERTIFICATE = 42,
    ALERT_UNKNOWN_CA = 48,
    ALERT_PROTOCOL_VERSION = 70,
    ALERT_CERTIFICATE_REQUIRED = 116,
    ALERT_NO_PROTOCOL = 120,
};

#define SERVER_CLOSED "the server closed the connection"
#define NO_HTTP2 "the server does not offer HTTP/2"
