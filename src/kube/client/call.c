// One request to the API server, from waiting for a connection through retries to its reply.
#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/json_trim.h"
#include "kube/client/client_internal.h"

enum {
    DEADLINE_MS = 70000,      // the API server gives up by itself after a minute
    WATCH_OPENING_MS = 30000, // its fairness queues hold a request for 15 s at most
    MOST_RETRIES = 10,
    SOONEST_RETRY_MS = 100,
    LONGEST_RETRY_AFTER_MS = 60000,
    REPLY_MAX_BYTES = 16 * 1024 * 1024, // of what is kept
    PAGE_MAX_KEPT_BYTES = 1024 * 1024,
    PAGE_MAX_RECEIVED_BYTES = 64 * 1024 * 1024,
};

struct kube_call {
    struct list_link link;
    uv_timer_t timer; // the deadline, or the moment to try again
    struct kube_client *client;
    struct kube_call_options options;
    char *method, *path, *content_type;
    struct buf request_body;
    struct arena arena; // holds the reply's fields
    struct json_trimmer reply;
    size_t received_bytes;
    int64_t deadline_ms;
    unsigned retries, connection_number;
    bool awaits_connection;
    struct http2_stream *stream;
    struct http2_head head;
};

static void release(uv_handle_t *handle)
{
    struct kube_call *call = handle->data;
    buf_free(&call->request_body);
    buf_free(&call->reply.text);
    arena_free(&call->arena);
    free(call->method);
    free(call->path);
    free(call->content_type);
    free(call);
}

void kube_call_cancel(struct kube_call *call)
{
    if (call->stream)
        http2_cancel(call->stream);
    list_remove(&call->client->calls, &call->link);
    uv_close((uv_handle_t *)&call->timer, release);
}

static void finish(struct kube_call *call, const struct kube_reply *reply)
{
    log_debug("%s %s: %d%s%s", call->method, call->path, reply->status, reply->err ? " " : "",
              reply->err ? reply->err->msg : "");
    kube_call_cancel(call);
    call->options.done(call->options.context, reply);
}

static void fail(struct kube_call *call, int code, const char *reason)
{
    struct err err;
    err_format(&err, code, "%s", reason);
    finish(call, &(struct kube_reply){.err = &err});
}

static bool succeeded(const struct kube_call *call)
{
    return call->head.status / 100 == 2;
}

// Reconnects only if the call was sent on the present connection: a late failure from an earlier
// one says nothing about this one.
static void reconnect(const struct kube_call *call, const char *reason)
{
    struct kube_client *client = call->client;
    if (call->options.purpose != KUBE_CALL_PROBE && !client->stopped &&
        client->state == KUBE_CONNECTED && call->connection_number == client->connection_number)
        kube_client_reconnect(client, reason);
}

static void on_deadline(uv_timer_t *timer)
{
    struct kube_call *call = timer->data;
    bool unanswered = call->stream && !call->head.status;
    fail(call, -ETIMEDOUT, "the API server did not answer in time");
    // A proxy can go on answering pings when the server behind this connection is gone.
    if (unanswered)
        reconnect(call, "a request got no answer");
}

static void on_quiet(uv_timer_t *timer)
{
    fail(timer->data, -ETIME, "the reply has gone silent");
}

// Runs `expired` after `limit_ms`, unless that is 0 or the deadline comes first.
static void limit_wait(struct kube_call *call, int64_t limit_ms, uv_timer_cb expired)
{
    int64_t left_ms = call->deadline_ms - clock_steady_ms();
    if (limit_ms && limit_ms < left_ms)
        uv_timer_start(&call->timer, expired, (uint64_t)limit_ms, 0);
    else
        uv_timer_start(&call->timer, on_deadline, left_ms > 0 ? (uint64_t)left_ms : 0, 0);
}

static void on_head(void *context, const struct http2_head *head)
{
    struct kube_call *call = context;
    call->head = *head;
    if (head->date)
        call->client->server_clock_ms = head->date * 1000 - clock_steady_ms();
    if (!succeeded(call))
        return;
    limit_wait(call, call->options.quiet_ms, on_quiet);
    if (call->options.opened)
        call->options.opened(call->options.context);
}

// Whatever is not a JSON object, and every refusal, is kept as it is.
static void keep_data(struct kube_call *call, const char *bytes, size_t size)
{
    struct json_trimmer *reply = &call->reply;
    bool opens = size && !reply->text.length && *bytes == '{' && succeeded(call);
    size_t taken = opens || reply->depth ? json_trim(reply, bytes, size) : 0;
    buf_add(&reply->text, bytes + taken, size - taken);
    call->received_bytes += size;
    struct err err;
    if (call->options.trim.can_be_shorter && (reply->text.length > PAGE_MAX_KEPT_BYTES ||
                                              call->received_bytes > PAGE_MAX_RECEIVED_BYTES)) {
        err_format(&err, -EFBIG, "the page is too large");
        finish(call, &(struct kube_reply){.status = KUBE_PAGE_TOO_LARGE, .err = &err});
    } else if (reply->text.length > REPLY_MAX_BYTES) {
        fail(call, -EFBIG, "the API server's reply is larger than the limit of 16 MiB");
    }
}

static void on_data(void *context, const char *bytes, size_t size)
{
    struct kube_call *call = context;
    if (succeeded(call) && call->options.quiet_ms)
        limit_wait(call, call->options.quiet_ms, on_quiet);
    if (succeeded(call) && call->options.data)
        call->options.data(call->options.context, bytes, size);
    else
        keep_data(call, bytes, size);
}

static int errno_of_status(int status)
{
    switch (status) {
    case 400:
    case 422:
        return -EINVAL;
    case 401:
    case 403:
        return -EACCES;
    case 404:
        return -ENOENT;
    case 409:
    case 410:
        return -ESTALE;
    default:
        return -EIO;
    }
}

static void explain(int status, const struct json *body, const char *text, struct err *err)
{
    const char *message = json_get_string(body, "message");
    size_t first_line = strcspn(text, "\r\n");
    if (!str_empty(message))
        err_format(err, errno_of_status(status), "%s", message);
    else
        err_format(err, errno_of_status(status), "HTTP status %d%s%.*s", status,
                   first_line ? ": " : "", first_line < 200 ? (int)first_line : 200, text);
}

static void deliver(struct kube_call *call)
{
    auto_arena struct arena arena = {0};
    struct json *body = NULL;
    struct err err;
    int status = call->head.status;
    const char *text = buf_text(&call->reply.text);
    if (json_parse_lazily(&arena, text, call->reply.text.length, &body, &err) < 0)
        body = NULL;
    if (!succeeded(call))
        explain(status, body, text, &err);
    unsigned retry_after_ms = call->head.retry_after > 0 ? call->head.retry_after * 1000U : 0;
    finish(call, &(struct kube_reply){status, body, succeeded(call) ? NULL : &err, retry_after_ms});

    // The credentials have expired or were withdrawn; the kubeconfig may hold newer ones.
    if (status == 401)
        reconnect(call, "the server no longer accepts the credentials");
}

uint64_t kube_retry_delay_ms(const struct kube_reply *reply, uint64_t backoff_ms)
{
    uint64_t asked_ms = reply->retry_after_ms < LONGEST_RETRY_AFTER_MS ? reply->retry_after_ms
                                                                       : LONGEST_RETRY_AFTER_MS;
    return asked_ms > backoff_ms ? asked_ms : backoff_ms;
}

static void attempt(uv_timer_t *timer);

// Honours Retry-After for plain requests. A watch or a probe fails at once, since its owner has its
// own backoff and must report the outage meanwhile.
static bool retry_later(struct kube_call *call)
{
    int64_t delay_ms = call->head.retry_after * INT64_C(1000);
    if (call->options.purpose != KUBE_CALL_REQUEST || delay_ms < 0 ||
        (call->head.status != 429 && call->head.status < 500) || call->retries == MOST_RETRIES ||
        clock_steady_ms() + delay_ms >= call->deadline_ms)
        return false;
    call->retries++;
    buf_free(&call->reply.text);
    uv_timer_start(&call->timer, attempt, delay_ms ? (uint64_t)delay_ms : SOONEST_RETRY_MS, 0);
    return true;
}

static void on_end(void *context, const struct err *err)
{
    struct kube_call *call = context;
    call->stream = NULL;
    if (err)
        fail(call, err->code, err->msg);
    else if (!retry_later(call))
        deliver(call);
}

static void transmit(struct kube_call *call)
{
    static const struct http2_handlers handlers = {on_head, on_data, on_end};
    struct kube_client *client = call->client;
    bool is_watch = call->options.purpose == KUBE_CALL_WATCH;
    auto_arena struct arena arena = {0};
    struct http2_request request = {
        .method = call->method,
        .authority = client->config.authority,
        .path = str_join(&arena, client->config.path_prefix, call->path, NULL),
        .authorization = client->config.authorization,
        .content_type = call->content_type,
        // A compressed watch would hold 40 KiB for as long as it lasts.
        .accept_gzip = !is_watch && !client->config.disable_compression,
        .body = call->request_body.data,
        .body_length = call->request_body.length,
    };
    call->head = (struct http2_head){0};
    call->connection_number = client->connection_number;
    call->stream = http2_send(is_watch ? kube_client_watch_connection(client) : client->connection,
                              &request, &handlers, call);
}

static bool can_transmit(const struct kube_call *call)
{
    return call->client->state == KUBE_CONNECTED || call->options.purpose == KUBE_CALL_PROBE;
}

static void transmit_or_wait(struct kube_call *call)
{
    limit_wait(call, call->options.purpose == KUBE_CALL_WATCH ? WATCH_OPENING_MS : 0, on_deadline);
    call->awaits_connection = !can_transmit(call);
    if (!call->awaits_connection)
        transmit(call);
}

static void attempt(uv_timer_t *timer)
{
    struct kube_call *call = timer->data;
    if (can_transmit(call) || call->client->state == KUBE_CONNECTING)
        transmit_or_wait(call);
    else
        fail(call, -ENOTCONN, call->client->message);
}

static const struct json_fields *fields_to_keep(struct arena *arena,
                                                const struct kube_call_options *options)
{
    struct json_fields *all = ARENA_NEW(arena, struct json_fields), *object = all;
    if (options->trim.is_list) {
        json_fields_add(arena, all, "metadata");
        object = json_fields_at(arena, all, "items");
    }
    const char *usual =
        options->is_for_cache ? "* -metadata.managedFields" : "* -metadata.managedFields.fieldsV1";
    json_fields_add(arena, object, str_or(arena_strdup(arena, options->trim.fields), usual));
    return all;
}

struct kube_call *kube_call_start(struct kube_client *client, const struct kube_request *request,
                                  const struct kube_call_options *options)
{
    struct kube_call *call = xmalloc(sizeof *call);
    *call = (struct kube_call){
        .client = client,
        .options = *options,
        .method = xstrdup(request->method),
        .path = xstrdup(request->path),
        .deadline_ms =
            clock_steady_ms() + (options->deadline_ms ? options->deadline_ms : DEADLINE_MS),
    };
    if (!options->data)
        call->reply.fields = fields_to_keep(&call->arena, options);
    if (request->body) {
        call->content_type = xstrdup(str_or(request->content_type, "application/json"));
        json_write(&call->request_body, request->body);
    }
    list_append(&client->calls, &call->link);
    uv_timer_init(kube_client_loop(client), &call->timer);
    call->timer.data = call;
    if (can_transmit(call))
        transmit_or_wait(call);
    else
        uv_timer_start(&call->timer, attempt, 0, 0);
    return call;
}

struct kube_call *kube_client_send(struct kube_client *client, const struct kube_request *request,
                                   kube_reply_fn *done, void *context)
{
    return kube_call_start(client, request,
                           &(struct kube_call_options){.done = done, .context = context});
}

struct kube_call *kube_client_send_trimmed(struct kube_client *client,
                                           const struct kube_request *request,
                                           const struct kube_trim *trim, kube_reply_fn *done,
                                           void *context)
{
    return kube_call_start(
        client, request,
        &(struct kube_call_options){.trim = *trim, .done = done, .context = context});
}

void kube_calls_resume(struct kube_client *client)
{
    LIST_FOREACH (struct kube_call, call, &client->calls)
        if (call->awaits_connection)
            uv_timer_start(&call->timer, attempt, 0, 0);
}

void kube_calls_cancel(struct kube_client *client)
{
    LIST_FOREACH (struct kube_call, call, &client->calls)
        kube_call_cancel(call);
}
