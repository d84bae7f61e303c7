#include "daemon/metrics_server.h"

#include "base/log.h"
#include "base/str.h"
#include "config/config.h"
#include "net/listener.h"

enum { MOST_CONNECTIONS = 8, LONGEST_REQUEST = 8192, REQUEST_TIMEOUT_MS = 10000, RETRY_MS = 10000 };

struct metrics_server {
    struct admin *admin;
    const char *address;
    struct listener *listener; // NULL while the address cannot be had
    uv_timer_t retry;
    struct list scrapes; // the open ones, oldest first
    unsigned count;
    struct err problem;
};

struct scrape {
    struct metrics_server *server;
    uv_tcp_t tcp;
    uv_timer_t deadline;
    uv_write_t write;
    int references; // the two handles, and a survey that is being waited for
    size_t length;
    char request[LONGEST_REQUEST + 1];
    struct buf reply;
    struct list_link link;
};

static void scrape_unref(struct scrape *scrape)
{
    if (--scrape->references > 0)
        return;
    buf_free(&scrape->reply);
    free(scrape);
}

static void on_closed(uv_handle_t *handle)
{
    scrape_unref(handle->data);
}

static void hang_up(struct scrape *scrape)
{
    if (uv_is_closing((uv_handle_t *)&scrape->tcp))
        return;
    list_remove(&scrape->server->scrapes, &scrape->link);
    scrape->server->count--;
    uv_close((uv_handle_t *)&scrape->tcp, on_closed);
    uv_close((uv_handle_t *)&scrape->deadline, on_closed);
}

static void on_deadline(uv_timer_t *timer)
{
    hang_up(timer->data);
}

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    hang_up(write->handle->data);
}

static void reply(struct scrape *scrape, const char *status, const char *body)
{
    buf_printf(&scrape->reply,
               "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
               status, strlen(body), body);
    const uv_buf_t bytes = {.base = scrape->reply.data, .len = scrape->reply.length};
    if (uv_write(&scrape->write, (uv_stream_t *)&scrape->tcp, &bytes, 1, on_written) < 0)
        hang_up(scrape);
}

static void reply_with_metrics(void *context)
{
    struct scrape *scrape = context;
    if (!uv_is_closing((uv_handle_t *)&scrape->tcp)) {
        auto_arena struct arena arena = {0};
        auto_buf struct buf text = {0};
        admin_write_metrics(&text, admin_metrics(scrape->server->admin, &arena));
        reply(scrape, "200 OK", buf_text(&text));
    }
    scrape_unref(scrape);
}

// Only what stops all work counts, so that one user's faulty object cannot make the pod unready.
static void reply_with_readiness(struct scrape *scrape)
{
    static const char *const essential[] = {"API", "Provisioner", "SnapshotController", NULL};
    auto_arena struct arena arena = {0};
    auto_buf struct buf problems = {0};
    JSON_FOREACH (condition,
                  json_member(admin_status(scrape->server->admin, &arena), "conditions")) {
        const char *type = json_get_string(condition, "type");
        if (strv_contains(essential, type) &&
            str_eq(json_get_string(condition, "level"), condition_level_name(CONDITION_PROBLEM)))
            buf_printf(&problems, "%s: %s\n", type, json_get_string(condition, "reason"));
    }
    reply(scrape, problems.length ? "503 Service Unavailable" : "200 OK",
          str_or(problems.data, "ok\n"));
}

static bool asks_for(const char *request, const char *path)
{
    const char *target = str_after(request, "GET "),
               *rest = target ? str_after(target, path) : NULL;
    return rest && (*rest == ' ' || *rest == '?');
}

static void offer_room(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    struct scrape *scrape = handle->data;
    *room = uv_buf_init(scrape->request + scrape->length, LONGEST_REQUEST - scrape->length);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    struct scrape *scrape = stream->data;
    if (size < 0) { // also once there is no room left
        hang_up(scrape);
        return;
    }
    scrape->length += (size_t)size;
    const char *request = scrape->request;
    if (!strstr(request, "\n\r\n") && !strstr(request, "\n\n"))
        return;
    uv_read_stop(stream);
    if (asks_for(request, "/metrics")) {
        scrape->references++;
        admin_refresh(scrape->server->admin, reply_with_metrics, scrape);
    } else if (asks_for(request, "/healthz")) {
        reply(scrape, "200 OK", "ok\n");
    } else if (asks_for(request, "/readyz")) {
        reply_with_readiness(scrape);
    } else {
        reply(scrape, "404 Not Found",
              "Only GET /metrics, /healthz and /readyz are served here.\n");
    }
}

static void on_connection(void *context, int fd)
{
    struct metrics_server *server = context;
    // The oldest connection is closed, so that idle peers cannot lock out a scraper.
    if (server->count == MOST_CONNECTIONS)
        hang_up(LIST_FIRST(&server->scrapes, struct scrape));
    struct scrape *scrape = xzalloc(sizeof *scrape);
    scrape->server = server;
    scrape->references = 2;
    uv_tcp_init(server->retry.loop, &scrape->tcp);
    uv_timer_init(server->retry.loop, &scrape->deadline);
    scrape->tcp.data = scrape->deadline.data = scrape;
    list_append(&server->scrapes, &scrape->link);
    server->count++;
    uv_timer_start(&scrape->deadline, on_deadline, REQUEST_TIMEOUT_MS, 0);
    if (listener_open_stream((uv_stream_t *)&scrape->tcp, fd) < 0 ||
        uv_read_start((uv_stream_t *)&scrape->tcp, offer_room, on_read) < 0)
        hang_up(scrape);
}

static void try_listening(uv_timer_t *timer)
{
    struct metrics_server *server = timer->data;
    struct sockaddr_storage address;
    config_parse_address(server->address, &address);
    struct err err;
    int r =
        listener_start_tcp(timer->loop, &address, on_connection, server, &server->listener, &err);
    // "Every address" also holds on a kernel without IPv6.
    const char *port = str_after(server->address, "[::]");
    if (r == -EAFNOSUPPORT && port) {
        auto_free char *every_ipv4 = xprintf("0.0.0.0%s", port);
        config_parse_address(every_ipv4, &address);
        r = listener_start_tcp(timer->loop, &address, on_connection, server, &server->listener,
                               &err);
    }
    server->admin->metrics_problem = r == 0 ? NULL : server->problem.msg;
    if (r == 0)
        return;
    bool is_new = server->problem.code != r;
    err_format(&server->problem, r,
               "cannot listen on %s: %s; free that address, or change metricsAddress",
               server->address, strerror(-r));
    if (is_new)
        log_warn("%s", server->problem.msg);
    uv_timer_start(timer, try_listening, RETRY_MS, 0);
}

struct metrics_server *metrics_server_start(uv_loop_t *loop, struct admin *admin,
                                            const char *address)
{
    struct metrics_server *server = xzalloc(sizeof *server);
    server->admin = admin;
    server->address = address;
    uv_timer_init(loop, &server->retry);
    server->retry.data = server;
    try_listening(&server->retry);
    return server;
}

void metrics_server_stop(struct metrics_server *server)
{
    LIST_FOREACH (struct scrape, scrape, &server->scrapes)
        hang_up(scrape);
    if (server->listener)
        listener_stop(server->listener);
    uv_close((uv_handle_t *)&server->retry, NULL);
}

void metrics_server_free(struct metrics_server *server)
{
    free(server);
}
