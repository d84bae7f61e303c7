#include "net/http/http2_client.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/str.h"
#include "base/version.h"

enum {
    PING_AFTER_MS = 30000,
    PING_TIMEOUT_MS = 15000,
    // Data is consumed as it arrives, so a wide window costs no memory here.
    WINDOW_BYTES = 1024 * 1024,
};

struct http2_client {
    uv_timer_t flush; // nghttp2 may not be asked to send from inside its own callbacks
    uv_timer_t keepalive;
    int open_handles;
    struct tls *tls; // NULL once closed
    nghttp2_session *session;
    struct list streams;
    size_t wanted_streams; // those that have handlers
    int64_t heard_ms, date;
    char date_text[32];
    bool pinged, released;
    http2_closing_fn *closing; // NULL once called
    void *context;
};

struct http2_stream {
    struct list_link link;
    struct http2_client *client;
    int32_t id;                            // negative if nghttp2 did not take the request
    const struct http2_handlers *handlers; // NULL once ended or cancelled
    void *context;
    struct buf body;
    size_t body_sent;
    struct http2_head head;
    bool head_delivered;
    z_stream *gzip;
    bool gzip_complete;
};

static void on_flush(uv_timer_t *timer);

static void flush_soon(struct http2_client *client)
{
    if (client->tls)
        uv_timer_start(&client->flush, on_flush, 0, 0);
}

static const struct http2_handlers *abandon(struct http2_stream *stream)
{
    const struct http2_handlers *handlers = stream->handlers;
    stream->handlers = NULL;
    stream->client->wanted_streams -= handlers != NULL;
    flush_soon(stream->client);
    return handlers;
}

static void end_stream(struct http2_stream *stream, const struct err *err)
{
    const struct http2_handlers *handlers = abandon(stream);
    if (handlers)
        handlers->end(stream->context, err);
}

static void reset_stream(struct http2_stream *stream)
{
    if (stream->id > 0)
        nghttp2_submit_rst_stream(stream->client->session, 0, stream->id, NGHTTP2_CANCEL);
}

static void free_stream(struct http2_stream *stream)
{
    list_remove(&stream->client->streams, &stream->link);
    if (stream->gzip)
        inflateEnd(stream->gzip);
    free(stream->gzip);
    buf_free(&stream->body);
    free(stream);
}

static void announce_closing(struct http2_client *client, const struct err *err)
{
    http2_closing_fn *closing = client->closing;
    client->closing = NULL;
    if (closing)
        closing(client->context, err);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http2_client *client = handle->data;
    if (--client->open_handles > 0)
        return;
    nghttp2_session_del(client->session);
    LIST_FOREACH (struct http2_stream, stream, &client->streams)
        free_stream(stream);
    free(client);
}

static void free_if_unused(struct http2_client *client)
{
    if (client->tls || !client->released || uv_is_closing((uv_handle_t *)&client->flush))
        return;
    uv_close((uv_handle_t *)&client->flush, on_handle_closed);
    uv_close((uv_handle_t *)&client->keepalive, on_handle_closed);
}

static void disconnect(void *context, const struct err *err)
{
    struct http2_client *client = context;
    tls_close(client->tls);
    client->tls = NULL;
    uv_timer_stop(&client->flush);
    uv_timer_stop(&client->keepalive);
    announce_closing(client, err);
    LIST_FOREACH (struct http2_stream, stream, &client->streams)
        end_stream(stream, err);
    free_if_unused(client);
}

static void disconnect_because(struct http2_client *client, int code, const char *reason)
{
    struct err err;
    err_format(&err, code, "%s", reason);
    disconnect(client, &err);
}

static void on_flush(uv_timer_t *timer)
{
    struct http2_client *client = timer->data;
    auto_buf struct buf frames = {0};
    const uint8_t *bytes;
    nghttp2_ssize size;
    while ((size = nghttp2_session_mem_send2(client->session, &bytes)) > 0)
        buf_add(&frames, bytes, (size_t)size);
    if (frames.length)
        tls_write(client->tls, frames.data, frames.length);
    if (!client->tls)
        return;
    const struct http2_stream *newest = LIST_OWNER(client->streams.last, struct http2_stream);
    if (size < 0 || (newest && newest->id < 0))
        disconnect_because(client, -EPROTO, nghttp2_strerror(size < 0 ? (int)size : newest->id));
    else if ((client->released && !client->wanted_streams) ||
             !nghttp2_session_want_read(client->session))
        disconnect_because(client, -ECONNRESET, "the HTTP/2 session ended");
}

static void on_silence(uv_timer_t *timer)
{
    struct http2_client *client = timer->data;
    if (client->pinged) {
        disconnect_because(client, -ETIMEDOUT, "the server stopped answering");
        return;
    }
    client->pinged = true;
    nghttp2_submit_ping(client->session, 0, NULL);
    flush_soon(client);
    uv_timer_start(timer, on_silence, PING_TIMEOUT_MS, 0);
}

static void on_received(void *context, const char *bytes, size_t size)
{
    struct http2_client *client = context;
    client->heard_ms = clock_steady_ms();
    client->pinged = false;
    uv_timer_start(&client->keepalive, on_silence, PING_AFTER_MS, 0);
    nghttp2_ssize r = nghttp2_session_mem_recv2(client->session, (const uint8_t *)bytes, size);
    if (r < 0)
        disconnect_because(client, -EPROTO, nghttp2_strerror((int)r));
    else if (nghttp2_session_want_write(client->session) ||
             !nghttp2_session_want_read(client->session))
        flush_soon(client);
}

static struct http2_stream *wanted_stream(nghttp2_session *session, int32_t id)
{
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    return stream && stream->handlers ? stream : NULL;
}

// All replies of one second have the same date, and strptime is slow. 0 if it is none.
static int64_t parse_date(struct http2_client *client, const char *text)
{
    if (!str_eq(text, client->date_text)) {
        struct tm fields = {0};
        client->date = strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &fields) ? timegm(&fields) : 0;
        snprintf(client->date_text, sizeof client->date_text, "%s", text);
    }
    return client->date;
}

// nghttp2 ends names and values with a NUL.
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *client)
{
    (void)name_length, (void)flags;
    struct http2_stream *stream = wanted_stream(session, frame->hd.stream_id);
    const char *key = (const char *)name, *text = (const char *)value;
    if (!stream || stream->head_delivered)
        return 0;
    bool is_number =
        value_length > 0 && value_length < 7 && strspn(text, "0123456789") == value_length;
    if (str_eq(key, ":status") && is_number) {
        stream->head.status = atoi(text);
    } else if (str_eq(key, "retry-after") && is_number) {
        stream->head.retry_after = atoi(text);
    } else if (str_eq(key, "date")) {
        stream->head.date = parse_date(client, text);
    } else if (str_eq(key, "content-encoding") && str_eq(text, "gzip") && !stream->gzip) {
        stream->gzip = xzalloc(sizeof *stream->gzip);
        if (inflateInit2(stream->gzip, 16 + MAX_WBITS) != Z_OK)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return 0;
}

static void fail_gzip(struct http2_stream *stream)
{
    struct err err;
    err_format(&err, -EPROTO, "the response's gzip data is damaged or cut short");
    end_stream(stream, &err);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *client)
{
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        struct err err;
        err_format(&err, -ECONNRESET, "the server asked for a new connection");
        announce_closing(client, &err);
    }
    struct http2_stream *stream = wanted_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (!stream->head_delivered && stream->head.status >= 200) {
        stream->head_delivered = true;
        stream->handlers->head(stream->context, &stream->head);
    }
    if (!(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    if (stream->gzip && !stream->gzip_complete)
        fail_gzip(stream);
    else
        end_stream(stream, NULL);
    return 0;
}

static void inflate_data(struct http2_stream *stream, const uint8_t *bytes, size_t size)
{
    z_stream *gzip = stream->gzip;
    gzip->next_in = (Bytef *)bytes;
    gzip->avail_in = size;
    do {
        char plain[8192];
        gzip->next_out = (Bytef *)plain;
        gzip->avail_out = sizeof plain;
        int r = inflate(gzip, Z_NO_FLUSH);
        stream->gzip_complete = r == Z_STREAM_END;
        if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR) {
            reset_stream(stream);
            fail_gzip(stream);
        } else if (gzip->avail_out < sizeof plain) {
            stream->handlers->data(stream->context, plain, sizeof plain - gzip->avail_out);
        }
        // Another gzip member may follow.
        if (stream->gzip_complete)
            inflateReset(gzip);
    } while (stream->handlers && (gzip->avail_in || (!gzip->avail_out && !stream->gzip_complete)));
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *client)
{
    (void)flags, (void)client;
    struct http2_stream *stream = wanted_stream(session, id);
    if (stream && stream->gzip)
        inflate_data(stream, bytes, size);
    else if (stream)
        stream->handlers->data(stream->context, (const char *)bytes, size);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *client)
{
    (void)client;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return 0;
    struct err err;
    if (stream->handlers)
        err_format(&err, -ECONNRESET, "the request was cut off (%s)", nghttp2_http2_strerror(code));
    end_stream(stream, &err);
    free_stream(stream);
    return 0;
}

struct http2_client *http2_client_new(uv_loop_t *loop, const struct tls_target *target,
                                      http2_closing_fn *closing, void *context)
{
    static const struct tls_handlers handlers = {.received = on_received, .failed = disconnect};
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    struct http2_client *client = xmalloc(sizeof *client);
    *client = (struct http2_client){.open_handles = 2, .closing = closing, .context = context};
    uv_timer_init(loop, &client->flush);
    uv_timer_init(loop, &client->keepalive);
    client->flush.data = client->keepalive.data = client;

    // Both fail only for want of memory.
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) < 0)
        abort();
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    if (nghttp2_session_client_new(&client->session, callbacks, client) < 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(client->session, 0, settings, ARRAY_LEN(settings));
    nghttp2_session_set_local_window_size(client->session, 0, 0, WINDOW_BYTES);

    client->tls = tls_connect(loop, target, &handlers, client);
    uv_timer_start(&client->keepalive, on_silence, PING_AFTER_MS, 0);
    return client;
}

void http2_client_release(struct http2_client *client)
{
    client->closing = NULL;
    client->released = true;
    flush_soon(client);
    free_if_unused(client);
}

size_t http2_client_stream_limit(const struct http2_client *client)
{
    return nghttp2_session_get_remote_settings(client->session,
                                               NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

size_t http2_client_stream_count(const struct http2_client *client)
{
    return client->wanted_streams;
}

int64_t http2_client_heard_ms(const struct http2_client *client)
{
    return client->heard_ms;
}

static nghttp2_ssize read_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t size,
                               uint32_t *flags, nghttp2_data_source *source, void *client)
{
    (void)session, (void)id, (void)client;
    struct http2_stream *stream = source->ptr;
    size_t left = stream->body.length - stream->body_sent;
    if (size >= left) {
        size = left;
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    }
    memcpy(out, stream->body.data + stream->body_sent, size);
    stream->body_sent += size;
    return (nghttp2_ssize)size;
}

struct http2_stream *http2_send(struct http2_client *client, const struct http2_request *request,
                                const struct http2_handlers *handlers, void *context)
{
    const char *const fields[][2] = {
        {":method", request->method},
        {":scheme", "https"},
        {":authority", request->authority},
        {":path", request->path},
        {"user-agent", "orlop/" ORLOP_VERSION},
        {"accept", "application/json"},
        {"accept-encoding", request->accept_gzip ? "gzip" : NULL},
        {"authorization", request->authorization},
        {"content-type", request->content_type},
    };
    nghttp2_nv headers[ARRAY_LEN(fields)];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (fields[i][1])
            headers[count++] = (nghttp2_nv){(uint8_t *)fields[i][0], (uint8_t *)fields[i][1],
                                            strlen(fields[i][0]), strlen(fields[i][1]), 0};

    struct http2_stream *stream = xmalloc(sizeof *stream);
    *stream = (struct http2_stream){
        .client = client, .handlers = handlers, .context = context, .head.retry_after = -1};
    if (request->body_length)
        buf_add(&stream->body, request->body, request->body_length);
    nghttp2_data_provider2 body = {.source.ptr = stream, .read_callback = read_body};
    stream->id = nghttp2_submit_request2(client->session, NULL, headers, count,
                                         request->body_length ? &body : NULL, stream);
    list_append(&client->streams, &stream->link);
    client->wanted_streams++;
    flush_soon(client);
    return stream;
}

void http2_cancel(struct http2_stream *stream)
{
    abandon(stream);
    reset_stream(stream);
}
