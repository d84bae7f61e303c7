#include "kube/reconcile/events.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/client/client_internal.h"
#include "kube/name.h"

enum {
    REMEMBERED = 256,
    // Events wait until the reconcilers pause and are then sent one by one, so that they do not
    // delay provisioning.
    PAUSE_MS = 200,
    LONGEST_DELAY_MS = 3000,
    MOST_WAITING = 1000,
    // The API server usually drops an event after an hour, so one that still applies is sent again
    // before that. MicroK8s drops it after 5 minutes, so a warning is repeated early as well, out
    // of what its namespace can spare.
    REPEAT_MS = 30 * 60 * 1000,
    EARLY_REPEAT_MS = 3 * 60 * 1000,
    FREE_UPDATES = 10,
    THROTTLED_UPDATE_MS = EARLY_REPEAT_MS,
    LONGEST_NAME_PART = 200,
    LONGEST_MESSAGE = 4096,
    // New objects escape the limits above, so each namespace also has an allowance.
    BURST = 300,
    BURST_OF_NORMAL_EVENTS = 200,
    BURST_OF_EARLY_REPEATS = 100,
    REFILL_MS = 10 * 1000,
    MOST_TRIES = 5,
    FIRST_RETRY_MS = 1000,
    SLOWEST_RETRY_MS = 30 * 1000,
};

struct sent {
    uint64_t subject, message;
    int64_t at_ms, next_log_ms, first_ns, count;
};

struct allowance {
    int64_t refilled_at_ms; // each event puts it off by REFILL_MS
    bool overrun;
    char namespace[];
};

struct waiting {
    struct list_link link;
    unsigned tries;
    int64_t due_ms;
    char *path, *body;
};

struct events {
    struct kube_client *client;
    const char *host;
    uv_timer_t timer;
    struct kube_call *call;
    struct list queue; // the first stays until it is answered
    unsigned waiting, failures;
    int64_t pause_at_ms;   // unless more work comes first
    struct map allowances; // by namespace; one that is refilled may be left out
    struct sent *recent;   // by subject; a collision only costs a repeated update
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
    MAP_FOREACH (struct allowance, allowance, &events->allowances)
        free(allowance);
    map_free(&events->allowances);
    free(events->recent);
    free(events);
}

static struct allowance *allowance_of(struct events *events, const char *namespace, int64_t now_ms)
{
    struct allowance *allowance = map_get(&events->allowances, namespace);
    if (!allowance) {
        MAP_FOREACH (struct allowance, other, &events->allowances)
            if (other->refilled_at_ms <= now_ms)
                free(map_remove(&events->allowances, other->namespace));
        size_t size = strlen(namespace) + 1;
        allowance = xzalloc(sizeof(*allowance) + size);
        memcpy(allowance->namespace, namespace, size);
        map_put(&events->allowances, allowance->namespace, allowance);
    }
    if (allowance->refilled_at_ms <= now_ms) {
        allowance->refilled_at_ms = now_ms;
        allowance->overrun = false;
    }
    return allowance;
}

static bool has_room(const struct allowance *allowance, int64_t burst)
{
    return (allowance->refilled_at_ms - clock_steady_ms()) / REFILL_MS + 1 < burst;
}

// NULL if the event's namespace has used its allowance up.
static struct allowance *find_allowance(struct events *events, const struct event *event)
{
    int64_t now_ms = clock_steady_ms();
    struct allowance *allowance = allowance_of(events, str_or(event->namespace, ""), now_ms);
    bool is_warning = event->type == EVENT_WARNING;
    if (has_room(allowance, is_warning ? BURST : BURST_OF_NORMAL_EVENTS))
        return allowance;
    if (is_warning && !allowance->overrun)
        log_warn("too many events about %s%s; some warnings are dropped",
                 str_empty(event->namespace) ? "cluster-wide objects" : "namespace ",
                 allowance->namespace);
    allowance->overrun |= is_warning;
    return NULL;
}

// NULL if the event is not worth a write now.
static struct sent *note_sending(struct events *events, uint64_t subject, uint64_t message,
                                 int64_t repeat_ms)
{
    if (!events->recent)
        events->recent = xzalloc(REMEMBERED * sizeof(*events->recent));
    struct sent *sent = &events->recent[subject % REMEMBERED];
    int64_t now_ms = clock_steady_ms();
    if (sent->subject != subject)
        *sent = (struct sent){.subject = subject, .first_ns = clock_wall_ns()};
    else if (sent->message == message
                 ? now_ms - sent->at_ms < repeat_ms
                 : sent->count >= FREE_UPDATES && now_ms - sent->at_ms < THROTTLED_UPDATE_MS)
        return NULL;
    if (sent->message != message)
        sent->next_log_ms = now_ms;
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
    struct waiting *first = LIST_FIRST(&events->queue, struct waiting);
    bool is_transient = reply->status == 0 || reply->status == 429 || reply->status >= 500;
    if (!is_transient || ++first->tries == MOST_TRIES) {
        if (reply->err)
            log_debug("an event was dropped: %s", reply->err->msg);
        dequeue(events, first);
    }
    if (!is_transient) {
        events->failures = 0;
        send_first(&events->timer);
    } else if (events->queue.first) {
        uv_timer_start(&events->timer, send_first,
                       backoff_next_ms(&events->failures, FIRST_RETRY_MS, SLOWEST_RETRY_MS), 0);
    }
}

static void ignore_body(void *context, const char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
}

static void send_first(uv_timer_t *timer)
{
    struct events *events = timer->data;
    struct waiting *first = LIST_FIRST(&events->queue, struct waiting);
    if (!first)
        return;
    int64_t at_ms = first->due_ms < events->pause_at_ms ? first->due_ms : events->pause_at_ms;
    int64_t wait_ms = at_ms - clock_steady_ms();
    if (wait_ms > 0) {
        uv_timer_start(timer, send_first, (uint64_t)wait_ms, 0);
        return;
    }
    auto_arena struct arena arena = {0};
    struct json *body = NULL;
    struct err err;
    json_parse(&arena, first->body, strlen(first->body), &body, &err);
    struct kube_request request = {"PATCH", first->path, KUBE_APPLY_PATCH, body};
    events->call = kube_call_start(
        events->client, &request,
        &(struct kube_call_options){.data = ignore_body, .done = on_reply, .context = events});
}

// A message may quote a tenant's field of any length. Its cause and its remedy are at the ends.
static const char *shortened(struct arena *arena, const char *message)
{
    size_t length = message ? strlen(message) : 0;
    return length <= LONGEST_MESSAGE
               ? message
               : arena_printf(arena, "%.*s...%s", LONGEST_MESSAGE / 2, message,
                              message + length - LONGEST_MESSAGE / 2);
}

static void enqueue(struct events *events, const struct event *event)
{
    auto_arena struct arena arena = {0};
    // In a long burst, Normal events are dropped before warnings.
    if (events->waiting >= (event->type == EVENT_WARNING ? MOST_WAITING : MOST_WAITING / 2))
        return;
    struct allowance *allowance = find_allowance(events, event);
    if (!allowance)
        return;
    uint64_t subject = str_hash(str_join(&arena, event->reason, " ", event->uid, NULL));
    bool is_early = event->type == EVENT_WARNING && has_room(allowance, BURST_OF_EARLY_REPEATS);
    struct sent *sent = note_sending(events, subject, str_hash(event->message),
                                     is_early ? EARLY_REPEAT_MS : REPEAT_MS);
    if (!sent)
        return;
    allowance->refilled_at_ms += REFILL_MS;
    const char *message = shortened(&arena, event->message);
    if (event->type == EVENT_WARNING && sent->at_ms >= sent->next_log_ms) {
        sent->next_log_ms = sent->at_ms + REPEAT_MS;
        log_warn("%s %s%s%s: %s: %s", event->kind->kind, str_or(event->namespace, ""),
                 str_empty(event->namespace) ? "" : "/", event->name, event->reason, message);
    }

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
        event->uid, event->type == EVENT_WARNING ? "Warning" : "Normal", event->reason, message,
        events->host, sent->count, time_format(sent->first_ns).text,
        time_format(clock_wall_ns()).text);
    if (!events->queue.first)
        uv_timer_start(&events->timer, send_first, PAUSE_MS, 0);
    struct waiting *waiting = xzalloc(sizeof(*waiting));
    waiting->due_ms = clock_steady_ms() + LONGEST_DELAY_MS;
    waiting->path =
        xstrdup(kube_apply_path(&arena, kube_path(&arena, "v1", "events", namespace, name)));
    waiting->body = xstrdup(json_text(&arena, body));
    list_append(&events->queue, &waiting->link);
    events->waiting++;
}

void events_postpone(struct events *events)
{
    events->pause_at_ms = clock_steady_ms() + PAUSE_MS;
}

void events_send(struct events *events, const struct event *event)
{
    for (; event && !uv_is_closing((uv_handle_t *)&events->timer); event = event->next)
        enqueue(events, event);
}
