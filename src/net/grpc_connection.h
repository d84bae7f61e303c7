// What the listener in grpc_server.c and the HTTP/2 side in grpc_connection.c share.
#pragma once

#include <stdbool.h>

#include "base/list.h"
#include "net/grpc_server.h"

struct grpc_server {
    uv_pipe_t listener;
    char *path;
    ino_t inode; // of the socket's file
    grpc_handler *handler;
    void *context;
    struct list connections;
    unsigned connection_count, call_count;
    bool client_waiting; // libuv holds a connection that has not been accepted
    bool stopped, listener_closed;
};

// Takes the connection that the listener holds.
void grpc_connection_accept(struct grpc_server *server);
void grpc_connection_close_all(struct grpc_server *server);
// After a count has changed: accepts a waiting client, or frees a stopped server that is unused.
void grpc_server_settle(struct grpc_server *server);
