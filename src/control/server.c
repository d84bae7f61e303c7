#include "control/server.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/log.h"
#include "base/str.h"
#include "base/version.h"
#include "control/protocol.h"
#include "net/listener.h"

struct control_server {
    uv_loop_t *loop;
    struct listener *listener;
    const struct control_method *methods;
    void *context;
    struct list calls; // those that are still connected
    unsigned call_count;
};

// One connection. It is freed once its handles have closed and its method has ended it.
struct control_call {
    struct control_server *server; // NULL after hanging up
    uv_pipe_t pipe;
    uv_timer_t timeout;
    unsigned references;
    bool answered;    // its last line is on the way
    uv_pipe_t passed; // libuv hands over a descriptor only inside a handle
    int descriptor;
    struct buf request;
    struct arena arena;
    struct list_link link;
};

struct line {
    uv_write_t write;
    struct buf text;
    bool last;
};

static void release(struct control_call *call)
{
    if (--call->references > 0)
        return;
    fd_close(&call->descriptor);
    buf_free(&call->request);
    arena_free(&call->arena);
    free(call);
}

static void handle_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void hang_up(struct control_call *call)
{
    if (!call->server)
        return;
    list_remove(&call->server->calls, &call->link);
    call->server->call_count--;
    call->server = NULL;
    uv_close((uv_handle_t *)&call->pipe, handle_closed);
    uv_close((uv_handle_t *)&call->timeout, handle_closed);
}

static void line_written(uv_write_t *write, int status)
{
    struct line *line = CONTAINER_OF(write, struct line, write);
    if (status < 0 || line->last)
        hang_up(write->data);
    buf_free(&line->text);
    free(line);
}

static void reply_not_taken(uv_timer_t *timer)
{
    hang_up(timer->data);
}

static void send_line(struct control_call *call, const char *key, const struct json *value,
                      bool last)
{
    if (!call->server)
        return;
    if (last) {
        call->answered = true;
        uv_read_stop((uv_stream_t *)&call->pipe);
        uv_timer_start(&call->timeout, reply_not_taken, CONTROL_TIMEOUT_MS, 0);
    }
    struct line *line = xzalloc(sizeof *line);
    line->write.data = call;
    line->last = last;
    control_write_line(&line->text, key, value);
    uv_buf_t bytes = {line->text.data, line->text.length};
    int r = uv_write(&line->write, (uv_stream_t *)&call->pipe, &bytes, 1, line_written);
    if (r < 0)
        line_written(&line->write, r);
}

static void send_error(struct control_call *call, int code, const char *message)
{
    send_line(
        call, "error",
        json_build(&call->arena, "{code: %s, message: %s}", control_error_name(code), message),
        true);
}

struct arena *control_call_arena(struct control_call *call)
{
    return &call->arena;
}

int control_call_descriptor(const struct control_call *call)
{
    return call->descriptor;
}

bool control_call_abandoned(const struct control_call *call)
{
    struct pollfd peer = {.events = POLLRDHUP};
    return !call->server || uv_fileno((const uv_handle_t *)&call->pipe, &peer.fd) < 0 ||
           poll(&peer, 1, 0) > 0;
}

void control_progress(struct control_call *call, const struct json *progress)
{
    if (uv_stream_get_write_queue_size((uv_stream_t *)&call->pipe) == 0)
        send_line(call, "progress", progress, false);
}

void control_reply(struct control_call *call, const struct json *result)
{
    fd_close(&call->descriptor);
    send_line(call, "result", result, true);
    release(call);
}

void control_fail(struct control_call *call, const struct err *err)
{
    fd_close(&call->descriptor);
    send_error(call, err_code(err), err->msg);
    release(call);
}

// Takes the first descriptor that the client passed. Any others are closed with the connection.
static void take_descriptor(struct control_call *call)
{
    if (uv_pipe_pending_count(&call->pipe) == 0)
        return;
    int fd;
    uv_pipe_init(call->pipe.loop, &call->passed, false);
    call->passed.data = call;
    call->references++;
    if (uv_accept((uv_stream_t *)&call->pipe, (uv_stream_t *)&call->passed) == 0 &&
        uv_fileno((uv_handle_t *)&call->passed, &fd) == 0)
        call->descriptor = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    uv_close((uv_handle_t *)&call->passed, handle_closed);
}

static int dispatch(struct control_call *call, size_t length, struct err *err)
{
    struct json *request;
    int r = control_read_line(&call->arena, call->request.data, length, &request, err);
    if (r < 0)
        return r;
    const char *name = json_get_string(request, "method");
    const struct json *params = json_member(request, "params");
    if (!name || (params && params->type != JSON_OBJECT))
        return err_set(err, -EINVAL, "\"method\" must be a string, and \"params\" an object");

    const struct control_method *method = call->server->methods;
    while (method->name && !str_eq(method->name, name))
        method++;
    if (!method->name)
        return err_set(err, -ENOSYS,
                       "the daemon, Orlop " ORLOP_VERSION ", has no method \"%.80s\"; after an "
                       "upgrade, restart it",
                       name);

    uv_read_stop((uv_stream_t *)&call->pipe);
    uv_timer_stop(&call->timeout);
    take_descriptor(call);
    call->references++;
    method->handle(call->server->context, call, params);
    return 0;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    enum { CHUNK = 4096 };
    (void)suggested;
    struct control_call *call = handle->data;
    *room = (uv_buf_t){buf_reserve(&call->request, CHUNK), CHUNK};
}

static void received(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct control_call *call = stream->data;
    if (size < 0 && (size != UV_EOF || call->request.length == 0)) {
        hang_up(call);
        return;
    }
    const char *newline = size > 0 ? memchr(room->base, '\n', (size_t)size) : NULL;
    if (size > 0)
        buf_commit(&call->request, (size_t)size);
    size_t length = newline ? (size_t)(newline - call->request.data) : call->request.length;

    struct err err = {0};
    if (length > CONTROL_MAX_REQUEST_BYTES)
        err_format(&err, -EMSGSIZE, "a request may have %d bytes", CONTROL_MAX_REQUEST_BYTES);
    else if (newline || size == UV_EOF)
        dispatch(call, length, &err);
    if (err.code)
        send_error(call, err.code, err.msg);
}

static void request_overdue(uv_timer_t *timer)
{
    send_error(timer->data, -ETIMEDOUT, "no whole request arrived in time");
}

// Allows only root and the daemon's own user. The socket's mode 0600 does the same, but somebody
// may have loosened it.
static bool peer_is_trusted(uv_pipe_t *pipe)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    int fd;
    return uv_fileno((uv_handle_t *)pipe, &fd) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

// The oldest connection that waits for its client to take an answer, or else to send a request.
static struct control_call *find_idle(struct control_server *server, bool answered)
{
    LIST_FOREACH (struct control_call, call, &server->calls)
        if (uv_is_active((uv_handle_t *)&call->timeout) && call->answered == answered)
            return call;
    return NULL;
}

static bool drop_idle_client(struct control_server *server)
{
    struct control_call *call = find_idle(server, false);
    if (call)
        send_error(call, -EMFILE,
                   "the daemon has too many clients, and this one had sent no request; try again");
    else
        call = find_idle(server, true);
    if (call)
        hang_up(call);
    return call != NULL;
}

static void connected(void *context, int fd)
{
    struct control_server *server = context;
    struct control_call *call = xzalloc(sizeof *call);
    uv_pipe_init(server->loop, &call->pipe, true);
    call->descriptor = -1;
    uv_timer_init(server->loop, &call->timeout);
    call->pipe.data = call->timeout.data = call;
    call->references = 2;
    call->server = server;
    list_append(&server->calls, &call->link);
    server->call_count++;

    if (listener_open_stream((uv_stream_t *)&call->pipe, fd) < 0) {
        hang_up(call);
    } else if (!peer_is_trusted(&call->pipe)) {
        send_error(call, -EACCES, "only root may use the control socket");
    } else if (server->call_count > CONTROL_MAX_CONNECTIONS && !drop_idle_client(server)) {
        send_error(call, -EMFILE, "the daemon has too many clients; try again");
    } else {
        uv_timer_start(&call->timeout, request_overdue, CONTROL_TIMEOUT_MS, 0);
        uv_read_start((uv_stream_t *)&call->pipe, on_alloc, received);
    }
}

int control_server_start(uv_loop_t *loop, const char *path, const struct control_method *methods,
                         void *context, struct control_server **ret, struct err *err)
{
    struct control_server *server = xmalloc(sizeof *server);
    *server = (struct control_server){.loop = loop, .methods = methods, .context = context};
    int r = listener_start_unix(loop, path, connected, server, &server->listener, err);
    if (r < 0) {
        free(server);
        return r;
    }
    listener_allow_spare_fd(server->listener);
    *ret = server;
    return 0;
}

void control_server_set_paused(struct control_server *server, bool paused)
{
    listener_set_paused(server->listener, paused);
}

void control_server_stop(struct control_server *server)
{
    listener_stop(server->listener);
    LIST_FOREACH (struct control_call, call, &server->calls)
        hang_up(call);
    free(server);
}
