// Requests multiplexed over one TLS connection. Pings detect a dead connection. Belongs to the loop
// thread. No handler runs inside any of these calls, and handlers may make any of them.
#pragma once

#include <stdbool.h>

#include "net/tls/tls.h"

struct http2_client;
struct http2_stream;

// Called when the connection takes no more requests, after a GOAWAY or a failure. Requests in
// flight get their `end` after this call.
typedef void http2_closing_fn(void *context, const struct err *err);

// Requests may be made at once; they wait for the handshake.
struct http2_client *http2_client_new(uv_loop_t *loop, const struct tls_target *target,
                                      http2_closing_fn *closing, void *context);
// Gives the client up: `closing` is not called any more, and it closes after its last stream.
void http2_client_release(struct http2_client *client);
// Requests beyond this many wait for others to end.
size_t http2_client_stream_limit(const struct http2_client *client);
size_t http2_client_stream_count(const struct http2_client *client);
// When the server last sent anything, by clock_steady_ms.
int64_t http2_client_heard_ms(const struct http2_client *client);

struct http2_request {
    const char *method, *authority, *path;
    const char *authorization, *content_type; // each may be NULL
    bool accept_gzip;
    const char *body;
    size_t body_length;
};

struct http2_head {
    int status;
    int retry_after; // seconds; -1 without the header
    int64_t date;    // seconds since 1970; 0 without the header
};

struct http2_handlers {
    void (*head)(void *context, const struct http2_head *head);
    void (*data)(void *context, const char *bytes, size_t size); // already decompressed
    // The last call. `err` is NULL if the whole response came; its codes are those of tls.h.
    void (*end)(void *context, const struct err *err);
};

// Copies the request.
struct http2_stream *http2_send(struct http2_client *client, const struct http2_request *request,
                                const struct http2_handlers *handlers, void *context);
// Only before `end`. No handler runs afterwards.
void http2_cancel(struct http2_stream *stream);
