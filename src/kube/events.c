#include "kube/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/names.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/name.h"

enum {
    REMEMBERED = 256,
    MOST_IN_FLIGHT = 512,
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

struct events {
    struct kube_client *client;
    const char *host;
    unsigned in_flight;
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
    return events;
}

void events_free(struct events *events)
{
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

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct events *events = context;
    events->in_flight--;
    if (reply->err)
        log_debug("an event was dropped: %s", reply->err->msg);
}

static void send_one(struct events *events, const struct event *event)
{
    auto_arena struct arena arena = {0};
    if (events->in_flight >= MOST_IN_FLIGHT)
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
    struct kube_request request = {
        .method = "PATCH",
        .path = arena_printf(&arena, "%s?force=true&fieldManager=" FIELD_MANAGER,
                             kube_path(&arena, "v1", "events", namespace, name)),
        .content_type = KUBE_APPLY_PATCH,
        .body = body};
    events->in_flight++;
    kube_client_send(events->client, &request, on_reply, events);
}

void events_send(struct events *events, const struct event *event)
{
    for (; event; event = event->next)
        send_one(events, event);
}
