#include "net/http/http1_client.h"

#include <inttypes.h>
#include <llhttp.h>
#include <stdio.h>
#include <strings.h>

#include "base/str.h"
#include "codec/base64.h"

// The largest record of TLS.
enum { PIECE_BYTES = 16 * 1024, MOST_OTHER_BYTES = 256 * 1024 };

struct reading {
    llhttp_t parser;
    const struct http1_request *request;
    struct http1_response *response;
    char name[32], value[80]; // of the header that is being read, cut short
    int64_t body_bytes;       // that went to `out`
    bool is_whole, keeps_alive;
};

static void append(char *text, size_t room, const char *bytes, size_t size)
{
    size_t length = strlen(text);
    snprintf(text + length, room - length, "%.*s", (int)size, bytes);
}

static int on_name(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reading *reading = parser->data;
    append(reading->name, sizeof reading->name, bytes, size);
    return 0;
}

static int on_value(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reading *reading = parser->data;
    append(reading->value, sizeof reading->value, bytes, size);
    return 0;
}

static int on_header(llhttp_t *parser)
{
    struct reading *reading = parser->data;
    struct http1_response *response = reading->response;
    const char *name = reading->name, *value = reading->value;
    if (strcasecmp(name, "date") == 0)
        snprintf(response->date, sizeof response->date, "%s", value);
    else if (strcasecmp(name, "x-amz-bucket-region") == 0)
        snprintf(response->bucket_region, sizeof response->bucket_region, "%s", value);
    *reading->name = *reading->value = '\0';
    return 0;
}

// Returning 1 tells llhttp that no body follows.
static int on_headers(llhttp_t *parser)
{
    struct reading *reading = parser->data;
    const char *method = reading->request->method;
    reading->response->status = parser->status_code;
    reading->response->content_length =
        parser->flags & F_CONTENT_LENGTH ? (int64_t)parser->content_length : -1;
    return str_eq(method, "HEAD") || str_eq(method, "CONNECT");
}

static int on_body(llhttp_t *parser, const char *bytes, size_t size)
{
    struct reading *reading = parser->data;
    const struct http1_request *request = reading->request;
    if (parser->status_code / 100 != 2 || !request->out) {
        append(reading->response->text, sizeof reading->response->text, bytes, size);
        return 0;
    }
    reading->body_bytes += (int64_t)size;
    if (reading->body_bytes > request->most_bytes)
        return -1;
    spool_add(request->out, bytes, size);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct reading *reading = parser->data;
    reading->is_whole = parser->status_code >= 200;
    reading->keeps_alive = llhttp_should_keep_alive(parser);
    return reading->is_whole ? HPE_PAUSED : 0;
}

// A body that only the connection's end delimits is refused: a cut link would pass for its end.
static int read_response(struct http1_client *client, const struct http1_request *request,
                         struct http1_response *ret, struct err *err)
{
    static const llhttp_settings_t callbacks = {.on_header_field = on_name,
                                                .on_header_value = on_value,
                                                .on_header_value_complete = on_header,
                                                .on_headers_complete = on_headers,
                                                .on_body = on_body,
                                                .on_message_complete = on_end};
    struct reading reading = {.request = request, .response = ret};
    llhttp_init(&reading.parser, HTTP_RESPONSE, &callbacks);
    reading.parser.data = &reading;
    for (int64_t total = 0; !reading.is_whole;) {
        const char *bytes;
        ssize_t size = blocking_socket_receive(client->socket, &bytes, err);
        if (size < 0 || client->count(0, (size_t)size, err) < 0)
            return err_code(err);
        llhttp_errno_t r = llhttp_execute(&reading.parser, bytes, (size_t)size);
        total += size;
        // Headers and chunks' frames are bounded too, so that no server can talk for ever.
        if (reading.body_bytes > request->most_bytes ||
            total > 2 * reading.body_bytes + MOST_OTHER_BYTES)
            return err_set(err, -EFBIG, "the server's answer is larger than the limit");
        if (r != HPE_OK && !reading.is_whole)
            return err_set(err, -EPROTO, "the server does not speak HTTP/1.1");
    }
    if (!reading.keeps_alive && !str_eq(request->method, "CONNECT"))
        http1_disconnect(client);
    return 0;
}

static int send_request(struct http1_client *client, const struct http1_request *request,
                        struct err *err)
{
    auto_buf struct buf head = {0};
    buf_printf(&head, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: orlop\r\n%s", request->method,
               request->target,
               *request->target == '/' ? client->server.authority : request->target,
               request->headers);
    if (request->body.spool)
        buf_printf(&head, "Content-Length: %" PRId64 "\r\n", request->body.size);
    buf_add_text(&head, "\r\n");
    struct span body = request->body;
    size_t size = head.length;
    for (const void *bytes = head.data; bytes; bytes = span_take(&body, PIECE_BYTES, &size))
        if (client->count(size, 0, err) < 0 ||
            blocking_socket_send(client->socket, bytes, size, err) < 0)
            return err_code(err);
    return 0;
}

static int exchange(struct http1_client *client, const struct http1_request *request,
                    struct http1_response *ret, struct err *err)
{
    *ret = (struct http1_response){0};
    int r = send_request(client, request, err);
    if (r == 0)
        return read_response(client, request, ret, err);
    // A server that refuses an upload says why, and hangs up without reading the rest.
    struct err ignored;
    if ((r != -EPIPE && r != -ECONNRESET) || read_response(client, request, ret, &ignored) < 0 ||
        ret->status < 300)
        return r;
    http1_disconnect(client);
    return 0;
}

static int open_tunnel(struct http1_client *client, struct err *err)
{
    const struct url *server = &client->server;
    auto_free char *target =
        xprintf(strchr(server->host, ':') ? "[%s]:%s" : "%s:%s", server->host, server->port);
    auto_buf struct buf headers = {0};
    if (client->proxy.login)
        http1_add_basic_login(&headers, "Proxy-Authorization", client->proxy.login);
    struct http1_response response;
    const struct http1_request request = {"CONNECT", target, .headers = buf_text(&headers)};
    if (exchange(client, &request, &response, err) < 0)
        return err_code(err);
    if (response.status / 100 == 2)
        return 0;
    return err_set(err, response.status / 100 == 5 ? -EHOSTUNREACH : -ENOLINK,
                   "it answered %d for %s%s", response.status, target,
                   response.status == 407
                       ? "; give PROXY_USERNAME and PROXY_PASSWORD in the credentials file"
                       : "");
}

static int connect_to_server(struct http1_client *client, struct err *err)
{
    const struct url *first = client->proxy.host ? &client->proxy : &client->server;
    int r = blocking_socket_connect(first->host, first->port, client->check, &client->socket, err);
    if (client->proxy.host && (r < 0 || open_tunnel(client, err) < 0))
        return err_wrap(err, "proxy %s", first->authority);
    return r < 0 || !client->server.uses_tls
               ? r
               : blocking_socket_start_tls(client->socket, client->server.host, client->credentials,
                                           err);
}

int http1_call(struct http1_client *client, const struct http1_request *request,
               struct http1_response *ret, struct err *err)
{
    int r = client->socket ? 0 : connect_to_server(client, err);
    if (r == 0)
        r = exchange(client, request, ret, err);
    if (r < 0)
        http1_disconnect(client);
    return r;
}

void http1_disconnect(struct http1_client *client)
{
    blocking_socket_close(client->socket);
    client->socket = NULL;
}

void http1_add_basic_login(struct buf *headers, const char *name, const char *login)
{
    buf_printf(headers, "%s: Basic ", name);
    base64_encode(login, strlen(login), headers);
    buf_add_text(headers, "\r\n");
}
