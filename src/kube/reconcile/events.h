// Kubernetes Events. An object has one for each reason, which later messages update, so repeats,
// restarts and other nodes add none. Best effort: one is dropped after a few tries, or when its
// namespace has caused too many.
#pragma once

#include "kube/client/client.h"
#include "kube/object.h"

enum event_type { EVENT_NORMAL, EVENT_WARNING };

struct event {
    const struct kube_kind *kind;
    const char *namespace, *name, *uid;
    enum event_type type;
    const char *reason, *message;
    struct event *next;
};

// Copies what it needs of the object; borrows the reason and the message.
struct event *event_new(struct arena *arena, const struct kube_kind *kind,
                        const struct kube_object *about, enum event_type type, const char *reason,
                        const char *message);

struct events;

// `host` is borrowed.
struct events *events_new(struct kube_client *client, const char *host);
// Sends the event and those chained to it, and logs warnings. NULL sends nothing.
void events_send(struct events *events, const struct event *event);
// Says that work is going on. Events wait for it to pause, but for 3 s at most.
void events_postpone(struct events *events);
// Drops what is waiting, and whatever is sent afterwards.
void events_stop(struct events *events);
// Once the loop has run dry.
void events_free(struct events *events);
