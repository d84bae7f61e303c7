// A server for unary, uncompressed gRPC calls on a Unix socket. Belongs to the loop thread.
#pragma once

#include <uv.h>

#include "base/err.h"

enum {
    GRPC_MAX_REQUEST_BYTES = 1 << 20, // a larger one is RESOURCE_EXHAUSTED
    GRPC_MAX_CONNECTIONS = 256,       // further clients wait to be accepted
    GRPC_MAX_STREAMS = 100,           // on one connection
    // Unanswered, including those whose client has left. One more is RESOURCE_EXHAUSTED.
    GRPC_MAX_CALLS = 1024,
    // The total of all partly received requests. The one that exceeds it gets RESOURCE_EXHAUSTED.
    GRPC_MAX_ARRIVING_BYTES = 8 << 20,
};

enum grpc_code {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_NOT_FOUND = 5,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_OUT_OF_RANGE = 11,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

struct grpc_server;
struct grpc_call;

// `method` is "/package.Service/Method"; it and `request` are valid until the handler returns.
// Every call must be answered exactly once, at once or later. That holds even if the client has
// gone or the server has stopped; the answer is then dropped.
typedef void grpc_handler(void *context, struct grpc_call *call, const char *method,
                          const void *request, size_t size);

// Listens as listener_start_unix does.
int grpc_server_start(uv_loop_t *loop, const char *path, grpc_handler *handler, void *context,
                      struct grpc_server **ret, struct err *err);
// How often its socket has been removed by somebody else.
unsigned grpc_server_socket_losses(const struct grpc_server *server);
// Removes the socket and drops the connections. The handler never runs again. Takes NULL.
void grpc_server_stop(struct grpc_server *server);

void grpc_call_reply(struct grpc_call *call, const void *response, size_t size);
void grpc_call_fail(struct grpc_call *call, enum grpc_code code, const char *message);
