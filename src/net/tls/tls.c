#include "net/tls/tls.h"

#include <unistd.h>

#include "base/str.h"
#include "net/dial.h"
#include "net/tls/certificate.h"
#include "net/tls/engine.h"

// Limits the write queue, so that a server which sends requests such as pings and never reads the
// replies cannot exhaust the memory.
enum { UNSENT_MAX_BYTES = 64 * 1024 * 1024 };

struct tls {
    uv_tcp_t socket;
    struct dial *dial;
    const struct tls_handlers *handlers; // NULL after a failure, and once closed
    void *context;
    char *server_name;
    struct credentials *credentials;
    struct verifier verifier;
    struct wire wire;
    struct engine *engine; // NULL until the socket is connected
};

struct write {
    uv_write_t request;
    struct buf bytes;
};

static void fail(struct tls *tls, const struct err *err)
{
    const struct tls_handlers *handlers = tls->handlers;
    tls->handlers = NULL;
    uv_read_stop((uv_stream_t *)&tls->socket);
    if (handlers)
        handlers->failed(tls->context, err);
}

static void fail_with_status(struct tls *tls, int status)
{
    struct err err;
    if (status == UV_EOF)
        err_format(&err, -ECONNRESET, SERVER_CLOSED);
    else
        err_format(&err, status, "%s", strerror(-status));
    fail(tls, &err);
}

// For the alerts that mean the same to both back ends. Other errors stay as the engine put them.
static void explain_alert(int alert, struct err *err)
{
    if (alert == ALERT_NO_PROTOCOL)
        err_format(err, -EPROTO, NO_HTTP2);
    else if (alert >= ALERT_BAD_CERTIFICATE && alert <= ALERT_UNKNOWN_CA)
        err_format(err, -EKEYREVOKED, "the server refused the client certificate (alert %d)",
                   alert);
    else if (alert == ALERT_CERTIFICATE_REQUIRED)
        err_format(err, -EKEYREVOKED, "the server requires a client certificate (alert %d)", alert);
}

static void on_written(uv_write_t *request, int status)
{
    struct write *write = CONTAINER_OF(request, struct write, request);
    struct tls *tls = request->handle->data;
    buf_free(&write->bytes);
    free(write);
    // A server that hangs up has often said why first. Reading finds that, and then the end.
    if (status < 0 && status != UV_EPIPE && status != UV_ECONNRESET && tls->handlers)
        fail_with_status(tls, status);
}

static int send_records(struct tls *tls)
{
    uv_stream_t *stream = (uv_stream_t *)&tls->socket;
    if (!tls->wire.outgoing.length)
        return 0;
    if (uv_stream_get_write_queue_size(stream) > UNSENT_MAX_BYTES)
        return UV_ENOBUFS;
    struct write *write = xmalloc(sizeof *write);
    write->bytes = tls->wire.outgoing;
    uv_buf_t bytes = uv_buf_init(write->bytes.data, write->bytes.length);
    int r = uv_write(&write->request, stream, &bytes, 1, on_written);
    if (r < 0)
        free(write);
    else
        tls->wire.outgoing = (struct buf){0};
    return r;
}

// Runs the engine until all that it can take is more records from the server.
static void pump(struct tls *tls)
{
    struct err err;
    const char *plain;
    ssize_t size = 0;
    while (tls->handlers && (size = engine_run(tls->engine, &plain, &err)) > 0)
        tls->handlers->received(tls->context, plain, (size_t)size);
    if (!tls->handlers)
        return;
    // Also after a failure, so that the server's log has the alert.
    int r = send_records(tls);
    if (size < 0) {
        explain_alert(tls->wire.alert, &err);
        fail(tls, tls->verifier.refusal.code ? &tls->verifier.refusal : &err);
    } else if (r < 0) {
        fail_with_status(tls, r);
    }
}

// Reads into a buffer of its own. An engine asks for each record's header and body separately,
// which would cost two read calls a record.
static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)handle, (void)suggested;
    static char incoming[16 * 1024]; // for all connections, since on_read leaves nothing in it
    *room = uv_buf_init(incoming, sizeof incoming);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct tls *tls = stream->data;
    if (size < 0) {
        fail_with_status(tls, (int)size);
        return;
    }
    tls->wire.incoming = room->base;
    tls->wire.incoming_size = (size_t)size;
    pump(tls);
}

static void start_handshake(struct tls *tls)
{
    verifier_init(&tls->verifier, tls->credentials, tls->server_name);
    // The server name indication may not be an address.
    unsigned char address[16];
    const char *sni = ip_address_parse(tls->server_name, address) ? NULL : tls->server_name;
    struct err err;
    if (engine_new(&tls->wire, &tls->verifier, tls->credentials, sni, &tls->engine, &err) < 0)
        fail(tls, &err);
    else
        pump(tls);
}

static void on_dialled(void *context, int fd, const struct err *err)
{
    struct tls *tls = context;
    tls->dial = NULL;
    if (fd < 0) {
        fail(tls, err);
        return;
    }
    int r = uv_tcp_open(&tls->socket, fd);
    if (r < 0)
        close(fd);
    else if ((r = uv_tcp_nodelay(&tls->socket, 1)) == 0)
        r = uv_read_start((uv_stream_t *)&tls->socket, on_alloc, on_read);
    if (r < 0)
        fail_with_status(tls, r);
    else
        start_handshake(tls);
}

struct tls *tls_connect(uv_loop_t *loop, const struct tls_target *target,
                        const struct tls_handlers *handlers, void *context)
{
    struct tls *tls = xzalloc(sizeof *tls);
    uv_tcp_init(loop, &tls->socket);
    tls->socket.data = tls;
    tls->handlers = handlers;
    tls->context = context;
    tls->server_name = xstrdup(target->server_name);
    tls->credentials = credentials_ref(target->credentials);
    tls->dial = dial_start(loop, target->host, target->port, on_dialled, tls);
    return tls;
}

void tls_write(struct tls *tls, const void *bytes, size_t size)
{
    buf_add(&tls->wire.unsent, bytes, size);
    if (tls->engine)
        pump(tls);
}

static void release(uv_handle_t *handle)
{
    struct tls *tls = handle->data;
    engine_free(tls->engine);
    verifier_free(&tls->verifier);
    credentials_unref(tls->credentials);
    buf_free(&tls->wire.unsent);
    buf_free(&tls->wire.outgoing);
    free(tls->server_name);
    free(tls);
}

void tls_close(struct tls *tls)
{
    tls->handlers = NULL;
    if (tls->dial)
        dial_cancel(tls->dial);
    uv_close((uv_handle_t *)&tls->socket, release);
}
