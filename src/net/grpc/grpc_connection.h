// What the listener in grpc_server.c and the HTTP/2 side in grpc_connection.c share.
#pragma once

#include <stdbool.h>

#include "base/list.h"
#include "net/grpc/grpc_server.h"
#include "net/listener.h"

struct grpc_server {
    uv_loop_t *loop;
    struct listener *listener; // NULL once it has stopped
    grpc_handler *handler;
    void *context;
    struct list connections;
    unsigned connection_count, call_count;
    size_t arriving_bytes;
};

// Takes over the descriptor.
void grpc_connection_accept(struct grpc_server *server, int fd);
void grpc_connection_close_all(struct grpc_server *server);
// Call this after connection_count or call_count has changed. It pauses or resumes accepting at the
// connection limit, and frees a stopped server once both are 0.
void grpc_server_counts_changed(struct grpc_server *server);
