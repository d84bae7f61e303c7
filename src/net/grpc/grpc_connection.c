#include "net/grpc/grpc_connection.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>

#include "base/str.h"

// Before each message: a compression flag, and the length in network order.
enum { PREFIX_BYTES = 5 };
// The limit on grpc-message. Percent-encoding can triple its size, and clients refuse more than 8
// KiB of headers.
enum { MAX_STATUS_MESSAGE_BYTES = 2048 };
// :path is truncated to this length. Every method's path is shorter, so a truncated one matches
// none.
enum { MAX_METHOD_BYTES = 128 };

struct connection {
    struct list_link link;
    struct grpc_server *server;
    uv_pipe_t pipe;
    nghttp2_session *session;
    struct list calls;
    uv_write_t write;
    struct buf output; // not empty while `write` is in flight
    bool receiving;    // nghttp2 may not be asked to send from within its own callbacks
};

enum call_state { CALL_RECEIVING, CALL_HANDLING, CALL_ANSWERED };

struct grpc_call {
    struct list_link link;
    struct grpc_server *server;
    struct connection *connection; // NULL once the stream has closed
    int32_t stream_id;
    enum call_state state;
    char *method;
    bool is_post, is_grpc;
    struct buf body;      // the request, and later the response
    size_t bytes_arrived; // its part of the server's arriving_bytes
    size_t bytes_sent;
};

static void call_free(struct grpc_call *call)
{
    free(call->method);
    buf_free(&call->body);
    free(call);
}

static void stop_receiving(struct grpc_call *call)
{
    call->server->arriving_bytes -= call->bytes_arrived;
    call->bytes_arrived = 0;
}

static void call_detach(struct grpc_call *call)
{
    stop_receiving(call);
    list_remove(&call->connection->calls, &call->link);
    call->connection = NULL;
    if (call->state != CALL_HANDLING)
        call_free(call);
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    struct grpc_server *server = connection->server;
    nghttp2_session_del(connection->session);
    LIST_FOREACH (struct grpc_call, call, &connection->calls)
        call_detach(call);
    list_remove(&server->connections, &connection->link);
    server->connection_count--;
    buf_free(&connection->output);
    free(connection);
    grpc_server_counts_changed(server);
}

static bool is_closing(const struct connection *connection)
{
    return uv_is_closing((const uv_handle_t *)&connection->pipe);
}

static void connection_close(struct connection *connection)
{
    if (!is_closing(connection))
        uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

void grpc_connection_close_all(struct grpc_server *server)
{
    LIST_FOREACH (struct connection, connection, &server->connections)
        connection_close(connection);
}

static void flush(struct connection *connection);

static void on_written(uv_write_t *write, int status)
{
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    buf_free(&connection->output);
    if (status < 0)
        connection_close(connection);
    flush(connection);
}

static void flush(struct connection *connection)
{
    struct buf *output = &connection->output;
    if (connection->receiving || output->length || is_closing(connection))
        return;
    const uint8_t *bytes;
    nghttp2_ssize size;
    while ((size = nghttp2_session_mem_send2(connection->session, &bytes)) > 0)
        buf_add(output, bytes, size);

    bool alive = size == 0;
    if (alive && output->length) {
        uv_buf_t chunk = uv_buf_init(output->data, output->length);
        alive =
            !uv_write(&connection->write, (uv_stream_t *)&connection->pipe, &chunk, 1, on_written);
    } else if (alive) {
        alive = nghttp2_session_want_read(connection->session);
    }
    if (!alive)
        connection_close(connection);
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

// Sends the response. With a body, only the first two headers go now, and grpc-status follows as a
// trailer. A failure has no body, and sends all four.
static void submit(struct grpc_call *call, enum grpc_code code, const char *message,
                   const nghttp2_data_provider2 *body)
{
    char status[8];
    snprintf(status, sizeof status, "%d", code);
    auto_buf struct buf encoded = {0};
    for (size_t i = 0; message[i] && i < MAX_STATUS_MESSAGE_BYTES; i++) {
        unsigned char c = message[i];
        bool outer_space = c == ' ' && (i == 0 || !message[i + 1]);
        buf_printf(&encoded, c < ' ' || c > '~' || c == '%' || outer_space ? "%%%02X" : "%c", c);
    }
    const nghttp2_nv headers[] = {
        header(":status", "200"),
        header("content-type", "application/grpc"),
        header("grpc-status", status),
        header("grpc-message", buf_text(&encoded)),
    };
    struct connection *connection = call->connection;
    call->state = CALL_ANSWERED;
    if (nghttp2_submit_response2(connection->session, call->stream_id, headers,
                                 body ? 2 : ARRAY_LEN(headers), body) < 0)
        connection_close(connection);
    flush(connection);
}

static void refuse(struct grpc_call *call, enum grpc_code code, const char *message)
{
    stop_receiving(call);
    buf_free(&call->body);
    submit(call, code, message, NULL);
}

// Counts the call as answered. If its stream has closed meanwhile, frees it and returns false.
static bool end_handling(struct grpc_call *call)
{
    struct grpc_server *server = call->server;
    server->call_count--;
    if (call->connection)
        return true;
    call_free(call);
    grpc_server_counts_changed(server);
    return false;
}

void grpc_call_fail(struct grpc_call *call, enum grpc_code code, const char *message)
{
    if (end_handling(call))
        refuse(call, code, message);
}

static nghttp2_ssize read_response(nghttp2_session *session, int32_t stream_id, uint8_t *out,
                                   size_t room, uint32_t *flags, nghttp2_data_source *source,
                                   void *user_data)
{
    (void)user_data;
    struct grpc_call *call = source->ptr;
    size_t left = call->body.length - call->bytes_sent;
    size_t size = left < room ? left : room;
    memcpy(out, call->body.data + call->bytes_sent, size);
    call->bytes_sent += size;
    if (size == left) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        const nghttp2_nv trailer = header("grpc-status", "0");
        if (nghttp2_submit_trailer(session, stream_id, &trailer, 1) < 0)
            return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    return size;
}

void grpc_call_reply(struct grpc_call *call, const void *response, size_t size)
{
    if (!end_handling(call))
        return;
    const uint8_t prefix[PREFIX_BYTES] = {0, size >> 24, size >> 16, size >> 8, size};
    buf_add(&call->body, prefix, sizeof prefix);
    buf_add(&call->body, response, size);
    submit(call, GRPC_OK, "",
           &(nghttp2_data_provider2){.source.ptr = call, .read_callback = read_response});
}

static size_t announced_size(const struct buf *body)
{
    const uint8_t *prefix = (const uint8_t *)body->data;
    if (body->length < PREFIX_BYTES)
        return 0;
    return (size_t)prefix[1] << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
}

static void dispatch(struct grpc_call *call)
{
    struct grpc_server *server = call->server;
    size_t size = announced_size(&call->body);
    if (!call->is_post || !call->is_grpc || !call->method) {
        refuse(call, GRPC_INVALID_ARGUMENT, "this socket speaks gRPC only");
    } else if (call->body.length != PREFIX_BYTES + size) {
        refuse(call, GRPC_INTERNAL, "the request is not one whole message");
    } else if (call->body.data[0]) {
        refuse(call, GRPC_UNIMPLEMENTED, "compressed requests are not supported");
    } else if (server->call_count >= GRPC_MAX_CALLS) {
        refuse(call, GRPC_RESOURCE_EXHAUSTED, "too many calls are in progress; try again later");
    } else {
        auto_free char *request = buf_take(&call->body);
        stop_receiving(call);
        call->state = CALL_HANDLING;
        server->call_count++;
        server->handler(server->context, call, call->method, request + PREFIX_BYTES, size);
    }
}

// The stream's call, if its request is still arriving.
static struct grpc_call *receiving_call(struct connection *connection, int32_t stream_id)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(connection->session, stream_id);
    return call && call->state == CALL_RECEIVING && !is_closing(connection) ? call : NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    struct connection *connection = user_data;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct grpc_call *call = xmalloc(sizeof *call);
    *call = (struct grpc_call){
        .server = connection->server, .connection = connection, .stream_id = frame->hd.stream_id};
    list_append(&connection->calls, &call->link);
    return nghttp2_session_set_stream_user_data(session, call->stream_id, call);
}

// nghttp2 ends names and values with a NUL.
static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_length, const uint8_t *value_bytes,
                     size_t value_length, uint8_t flags, void *user_data)
{
    (void)session, (void)name_length, (void)value_length, (void)flags;
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    struct grpc_call *call = receiving_call(user_data, frame->hd.stream_id);
    if (!call)
        return 0;
    if (str_eq(name, ":path") && !call->method)
        call->method = xprintf("%.*s", MAX_METHOD_BYTES, value);
    else if (str_eq(name, ":method"))
        call->is_post = str_eq(value, "POST");
    else if (str_eq(name, "content-type"))
        call->is_grpc = str_after(value, "application/grpc");
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *bytes,
                   size_t size, void *user_data)
{
    (void)session, (void)flags;
    struct grpc_call *call = receiving_call(user_data, stream_id);
    if (!call)
        return 0;
    buf_add(&call->body, bytes, size);
    call->bytes_arrived += size;
    call->server->arriving_bytes += size;
    size_t announced = announced_size(&call->body);
    if (announced > GRPC_MAX_REQUEST_BYTES)
        refuse(call, GRPC_RESOURCE_EXHAUSTED, "the request is larger than the limit of 1 MiB");
    else if (call->body.length > PREFIX_BYTES + announced)
        refuse(call, GRPC_UNIMPLEMENTED, "a call may carry only one message");
    else if (call->server->arriving_bytes > GRPC_MAX_ARRIVING_BYTES)
        refuse(call, GRPC_RESOURCE_EXHAUSTED, "too many large requests at once; try again later");
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    (void)session;
    bool has_end_flag = frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS;
    struct grpc_call *call = receiving_call(user_data, frame->hd.stream_id);
    if (call && has_end_flag && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        dispatch(call);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t error,
                            void *user_data)
{
    (void)error, (void)user_data;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    if (call)
        call_detach(call);
    return 0;
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *chunk)
{
    (void)handle, (void)suggested;
    enum { READ_BYTES = 16384 };
    *chunk = uv_buf_init(xmalloc(READ_BYTES), READ_BYTES);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *chunk)
{
    struct connection *connection = stream->data;
    auto_free uint8_t *bytes = (uint8_t *)chunk->base;
    connection->receiving = true;
    if (size < 0 || nghttp2_session_mem_recv2(connection->session, bytes, size) < 0)
        connection_close(connection);
    connection->receiving = false;
    flush(connection);
}

static int start_session(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int r = -1;
    if (!nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&option)) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        // Clients put the socket's path in :authority, which HTTP's rules forbid.
        nghttp2_option_set_no_http_messaging(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        r = nghttp2_session_server_new2(&connection->session, callbacks, connection, option);
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                          GRPC_MAX_STREAMS};
    return r < 0 ? r : nghttp2_submit_settings(connection->session, 0, &limit, 1);
}

void grpc_connection_accept(struct grpc_server *server, int fd)
{
    struct connection *connection = xzalloc(sizeof *connection);
    uv_stream_t *stream = (uv_stream_t *)&connection->pipe;
    connection->server = server;
    list_append(&server->connections, &connection->link);
    server->connection_count++;
    uv_pipe_init(server->loop, &connection->pipe, 0);
    stream->data = connection;
    if (listener_open_stream(stream, fd) < 0 || start_session(connection) < 0 ||
        uv_read_start(stream, on_alloc, on_read) < 0)
        connection_close(connection);
    flush(connection);
}
