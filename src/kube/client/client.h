// The connection to one API server. It finds its kubeconfig, connects, and keeps trying for as
// long as it lives. Everything here belongs to the loop thread, and no callback runs inside the
// call that set it up.
#pragma once

#include <uv.h>

#include "codec/json.h"

struct kube_client;
struct kube_call;

enum kube_state {
    KUBE_CONNECTED,
    KUBE_CONNECTING, // the first attempt, at the start or after a loss, has not ended
    KUBE_NO_KUBECONFIG,
    KUBE_BAD_KUBECONFIG,
    KUBE_UNREACHABLE,
    KUBE_UNTRUSTED,   // the server's certificate has the wrong name, address or CA
    KUBE_WRONG_CLOCK, // a certificate is expired or not yet valid by this machine's clock
    KUBE_UNAUTHORIZED,
};

// Uses the first of `kubeconfig_paths` (NULL-terminated, copied) that exists, and has a worker read
// it for each connection. This call blocks to read it too, and fails only if the file is there now
// and is wrong, naming file, line and key.
int kube_client_new(uv_loop_t *loop, const char *const *kubeconfig_paths, struct kube_client **ret,
                    struct err *err);
// Fails as that would, and makes no client.
int kube_client_check(const char *const *kubeconfig_paths, struct err *err);
// The same, but a wrong file is waited out in KUBE_BAD_KUBECONFIG, as it is later in either case.
struct kube_client *kube_client_new_tolerant(uv_loop_t *loop, const char *const *kubeconfig_paths);
// Cancels what is in flight. Stop the caches first. The memory goes when the handles have closed.
void kube_client_stop(struct kube_client *client);

uv_loop_t *kube_client_loop(const struct kube_client *client);
enum kube_state kube_client_state(const struct kube_client *client);
// One word for --json: "Connected", "NoKubeconfig", "WrongClock", ...
const char *kube_state_name(enum kube_state state);
// A sentence: whom it is connected to, or what it is waiting for and the remedy.
const char *kube_client_message(const struct kube_client *client);
// Why the last attempt at the server failed, without the kubeconfig's path or a remedy.
const char *kube_client_cause(const struct kube_client *client);
// The time by the API server's clock, up to a second behind; this machine's until it has answered.
int64_t kube_client_server_time_ns(const struct kube_client *client);
// Told of each change of state, for as long as the client lives.
void kube_client_observe(struct kube_client *client, void (*changed)(void *context), void *context);

#define KUBE_MERGE_PATCH "application/merge-patch+json"
#define KUBE_JSON_PATCH "application/json-patch+json"
#define KUBE_APPLY_PATCH "application/apply-patch+yaml"

struct kube_request {
    const char *method;
    const char *path;         // with its query, already escaped
    const char *content_type; // NULL is application/json
    const struct json *body;
};

// Valid during the callback.
struct kube_reply {
    int status; // HTTP's; 0 when no answer came, so a write may or may not have happened
    const struct json *body; // NULL unless it is JSON; parsed lazily
    const struct err *err;   // NULL for 2xx; else the server's own message, or the transport's
    unsigned retry_after_ms; // how long the server asks to be left alone; usually 0
};

typedef void kube_reply_fn(void *context, const struct kube_reply *reply);

// Copies the request. While KUBE_CONNECTING it waits; in the other unconnected states it fails
// with status 0. Answers that carry Retry-After are retried here, and every call has a deadline.
struct kube_call *kube_client_send(struct kube_client *client, const struct kube_request *request,
                                   kube_reply_fn *done, void *context);

// What to keep of a successful reply. The rest is dropped as it arrives.
struct kube_trim {
    // Rules as for json_fields_add. NULL, like kube_client_send, keeps everything but which
    // fields each entry of managedFields owns.
    const char *fields;
    bool is_list;        // the rules are for each item
    bool can_be_shorter; // a heavy page then fails early, with the status KUBE_PAGE_TOO_LARGE
};

enum { KUBE_PAGE_TOO_LARGE = 413 };

struct kube_call *kube_client_send_trimmed(struct kube_client *client,
                                           const struct kube_request *request,
                                           const struct kube_trim *trim, kube_reply_fn *done,
                                           void *context);
// Only before the callback, which then never runs.
void kube_call_cancel(struct kube_call *call);

// Percent-encodes text for use as one path segment or query value.
const char *kube_escape(struct arena *arena, const char *text);
// "/api/v1/namespaces/N/PLURAL/NAME" or "/apis/GROUP/V/...". Namespace and name may be NULL.
const char *kube_path(struct arena *arena, const char *api_version, const char *plural,
                      const char *namespace, const char *name);
// Whether a GET of the path gives a list, with no limit of its own.
bool kube_path_is_whole_list(const char *path);
// An object's path with the query for a server-side apply that takes over conflicting fields.
const char *kube_apply_path(struct arena *arena, const char *object_path);
