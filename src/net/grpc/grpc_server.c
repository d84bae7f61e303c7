#include "net/grpc/grpc_server.h"

#include "net/grpc/grpc_connection.h"

void grpc_server_counts_changed(struct grpc_server *server)
{
    if (server->listener)
        listener_set_paused(server->listener, server->connection_count >= GRPC_MAX_CONNECTIONS);
    else if (!server->connection_count && !server->call_count)
        free(server);
}

static void on_client(void *context, int fd)
{
    grpc_connection_accept(context, fd);
    grpc_server_counts_changed(context);
}

int grpc_server_start(uv_loop_t *loop, const char *path, grpc_handler *handler, void *context,
                      struct grpc_server **ret, struct err *err)
{
    struct grpc_server *server = xmalloc(sizeof *server);
    *server = (struct grpc_server){.loop = loop, .handler = handler, .context = context};
    int r = listener_start_unix(loop, path, on_client, server, &server->listener, err);
    if (r < 0)
        free(server);
    else
        *ret = server;
    return r;
}

unsigned grpc_server_socket_losses(const struct grpc_server *server)
{
    return listener_losses(server->listener);
}

void grpc_server_stop(struct grpc_server *server)
{
    if (!server)
        return;
    listener_stop(server->listener);
    server->listener = NULL;
    grpc_connection_close_all(server);
    grpc_server_counts_changed(server);
}
