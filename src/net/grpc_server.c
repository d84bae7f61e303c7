#include "net/grpc_server.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "net/grpc_connection.h"
#include "net/unix_socket.h"

void grpc_server_settle(struct grpc_server *server)
{
    if (!server->stopped) {
        if (server->client_waiting && server->connection_count < GRPC_MAX_CONNECTIONS) {
            server->client_waiting = false;
            grpc_connection_accept(server);
        }
    } else if (server->listener_closed && !server->connection_count && !server->call_count) {
        free(server->path);
        free(server);
    }
}

static void on_client(uv_stream_t *listener, int status)
{
    struct grpc_server *server = listener->data;
    if (status < 0) {
        log_warn("accept on %s: %s", server->path, uv_strerror(status));
        return;
    }
    // libuv stops listening until this client is accepted, so the rest queue in the kernel.
    server->client_waiting = true;
    grpc_server_settle(server);
}

static ino_t inode_at(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

int grpc_server_start(uv_loop_t *loop, const char *path, grpc_handler *handler, void *context,
                      struct grpc_server **ret, struct err *err)
{
    int fd = unix_socket_listen(path, err);
    if (fd < 0)
        return fd;
    struct grpc_server *server = xmalloc(sizeof *server);
    *server = (struct grpc_server){.path = xstrdup(path), .handler = handler, .context = context};
    server->inode = inode_at(path);
    uv_pipe_init(loop, &server->listener, 0);
    server->listener.data = server;
    int r = uv_pipe_open(&server->listener, fd);
    if (r < 0)
        close(fd);
    else
        r = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_client);
    if (r < 0) {
        grpc_server_stop(server);
        return err_set(err, r, "listen on %s: %s", path, uv_strerror(r));
    }
    *ret = server;
    return 0;
}

static void on_listener_closed(uv_handle_t *handle)
{
    struct grpc_server *server = handle->data;
    server->listener_closed = true;
    grpc_server_settle(server);
}

void grpc_server_stop(struct grpc_server *server)
{
    if (!server)
        return;
    server->stopped = true;
    // Another driver of the same name may have put its own socket there.
    if (inode_at(server->path) == server->inode)
        unlink(server->path);
    uv_close((uv_handle_t *)&server->listener, on_listener_closed);
    grpc_connection_close_all(server);
}
