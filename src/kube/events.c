#include "kube/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/name.h"

enum {
    REMEMBERED = 256,
    // Events wait a moment and then go one by one, so that they do not slow the work they tell of.
    DELAY_MS = 200,
    MOST_WAITING = 1000,
    // The API server drops an event after an hour, so a lasting trouble is told again before that.
    REPEAT_MS = 30 * 60 * 1000,
    FREE_UPDATES = 10,
    THROTTLED_UPDATE_MS = 5 * 60 * 1000,
    LONGEST_NAME_PART = 200,
};

struct sent {
    uint64_t subject, message;
    int64_t at_ms, first_ns, count;
};

struct waiting {
    struct list_link link;
    char *path, *body;
};

struct events {
    struct kube_client *client;
    const char *host;
    uv_timer_t timer;
    struct kube_call *call;
    struct list queue;
    unsigned waiting;
    struct sent *recent; // by subject; a collision only costs a repeated update
};

struct event *event_new(struct arena *arena, const struct kube_kind *kind,
                        const struct kube_object *about, enum event_type type, const char *reason,
                        const char *message)
{
    struct event *event = ARENA_NEW(arena, struct event);
    *event = (struct event){.kind = kind,
                            .namespace = arena_strdup(arena, about->namespace),
                            .name = arena_strdup(arena, about->name),
                            .uid = arena_strdup(arena, about->uid),
                            .type = type,
                            .reason = reason,
                            .message = message};
    return event;
}

struct events *events_new(struct kube_client *client, const char *host)
{
    struct events *events = xzalloc(sizeof(*events));
    events->client = client;
    events->host = host;
    uv_timer_init(kube_client_loop(client), &events->timer);
    events->timer.data = events;
    return events;
}

static void dequeue(struct events *events, struct waiting *waiting)
{
    list_remove(&events->queue, &waiting->link);
    events->waiting--;
    free(waiting->path);
    free(waiting->body);
    free(waiting);
}

void events_stop(struct events *events)
{
    if (events->call)
        kube_call_cancel(events->call);
    uv_close((uv_handle_t *)&events->timer, NULL);
}

void events_free(struct events *events)
{
    LIST_FOREACH (struct waiting, waiting, &events->queue)
        dequeue(events, waiting);
    free(events->recent);
    free(events);
}

// NULL if the event is not worth a write now.
static const struct sent *note_sending(struct events *events, uint64_t subject, uint64_t message)
{
    if (!events->recent)
        events->recent = xzalloc(REMEMBERED * sizeof(*events->recent));
    struct sent *sent = &events->recent[subject % REMEMBERED];
    int64_t now_ms = clock_steady_ms();
    if (sent->subject != subject)
        *sent = (struct sent){.subject = subject, .first_ns = clock_wall_ns()};
    else if (sent->message == message
                 ? now_ms - sent->at_ms < REPEAT_MS
                 : sent->count >= FREE_UPDATES && now_ms - sent->at_ms < THROTTLED_UPDATE_MS)
        return NULL;
    sent->message = message;
    sent->at_ms = now_ms;
    sent->count++;
    return sent;
}

static void send_first(uv_timer_t *timer);

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct events *events = context;
    events->call = NULL;
    if (reply->err)
        log_debug("an event was dropped: %s", reply->err->msg);
    send_first(&events->timer);
}

static void send_first(uv_timer_t *timer)
{
    struct events *events = timer->data;
    struct waiting *first = LIST_FIRST(&events->queue, struct waiting);
    if (!first)
        return;
    auto_arena struct arena arena = {0};
    struct json *body = NULL;
    struct err err;
    json_parse(&arena, first->body, strlen(first->body), &body, &err);
    struct kube_request request = {"PATCH", first->path, KUBE_APPLY_PATCH, body};
    events->call = kube_client_send(events->client, &request, on_reply, events);
    dequeue(events, first);
}

static void enqueue(struct events *events, const struct event *event)
{
    auto_arena struct arena arena = {0};
    // In a long burst, the good news is what gives way.
    if (events->waiting >= (event->type == EVENT_WARNING ? MOST_WAITING : MOST_WAITING / 2))
        return;
    uint64_t subject = str_hash(arena_printf(&arena, "%s %s", event->reason, event->uid));
    const struct sent *sent = note_sending(events, subject, str_hash(event->message));
    if (!sent)
        return;
    if (event->type == EVENT_WARNING)
        log_warn("%s %s%s%s: %s: %s", event->kind->kind, str_or(event->namespace, ""),
                 str_empty(event->namespace) ? "" : "/", event->name, event->reason,
                 event->message);

    const char *namespace = str_or(event->namespace, "default");
    const char *name =
        arena_printf(&arena, "%s.%016" PRIx64,
                     kube_name_prefix(&arena, event->name, LONGEST_NAME_PART), subject);
    struct json *body = json_build(
        &arena,
        "{apiVersion: v1, kind: Event, metadata: {name: %s, namespace: %s}, involvedObject: "
        "{apiVersion: %s, kind: %s, namespace: %s, name: %s, uid: %s}, type: %s, reason: %s, "
        "message: %s, source: {component: orlop, host: %s}, count: %ld, firstTimestamp: %s, "
        "lastTimestamp: %s}",
        name, namespace, event->kind->api_version, event->kind->kind, event->namespace, event->name,
        event->uid, event->type == EVENT_WARNING ? "Warning" : "Normal", event->reason,
        event->message, events->host, sent->count, time_format(sent->first_ns).text,
        time_format(clock_wall_ns()).text);
    if (!events->call && !events->queue.first)
        uv_timer_start(&events->timer, send_first, DELAY_MS, 0);
    struct waiting *waiting = xzalloc(sizeof(*waiting));
    waiting->path =
        xstrdup(kube_apply_path(&arena, kube_path(&arena, "v1", "events", namespace, name)));
    waiting->body = xstrdup(json_text(&arena, body));
    list_append(&events->queue, &waiting->link);
    events->waiting++;
}

void events_send(struct events *events, const struct event *event)
{
    for (; event && !uv_is_closing((uv_handle_t *)&events->timer); event = event->next)
        enqueue(events, event);
}
