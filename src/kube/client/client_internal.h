// What the client, its calls and the caches share. Nothing outside kube/ includes this.
#pragma once

#include "base/list.h"
#include "kube/client/client.h"
#include "kube/client/kubeconfig.h"
#include "net/http/http2_client.h"

struct kube_observer {
    struct list_link link;
    void (*changed)(void *context);
    void *context;
};

struct kube_client {
    uv_timer_t retry;
    struct arena arena; // the paths, and the observers that stay for good
    const char **kubeconfig_paths;
    struct kubeconfig config;
    struct kubeconfig_read *reading; // for the next connection, or NULL
    enum kube_state state;
    char *message, *cause;
    unsigned failures;
    bool stopped;

    struct http2_client *connection; // for all requests, and the first watches
    struct list overflow;            // further connections, for watches alone
    struct kube_call *probe;         // the first request, which tries the credentials
    unsigned connection_number;
    int64_t connected_ms, heard_ms;
    int64_t server_clock_ms; // the last answer's date less the steady clock then; 0 before one
    struct list calls;

    // Resource versions compare only within one history. It advances whenever the server may have
    // been restored or replaced.
    unsigned history;
    char *cluster_uid;
    uint64_t version_at_connect;

    struct list observers;
    struct list_link *next_observer; // while they are being told
};

void kube_client_add_observer(struct kube_client *client, struct kube_observer *observer);
void kube_client_remove_observer(struct kube_client *client, struct kube_observer *observer);
// A connection with room for one more watch. Only while connected.
struct http2_client *kube_client_watch_connection(struct kube_client *client);
// Reads the kubeconfig again and reconnects.
void kube_client_reconnect(struct kube_client *client, const char *reason);

enum kube_call_purpose { KUBE_CALL_REQUEST, KUBE_CALL_WATCH, KUBE_CALL_PROBE };

struct kube_call_options {
    enum kube_call_purpose purpose;
    int64_t deadline_ms;    // from now; 0 is the usual one
    int64_t quiet_ms;       // if set, a 2xx body that is silent for this long fails with -ETIME
    void (*opened)(void *); // if set, told of a 2xx status
    // If set, takes a 2xx body as it arrives, and the reply has none. May cancel the call.
    void (*data)(void *context, const char *bytes, size_t size);
    bool is_for_cache; // the reply then lacks its managed fields
    struct kube_trim trim;
    kube_reply_fn *done;
    void *context;
};

struct kube_call *kube_call_start(struct kube_client *client, const struct kube_request *request,
                                  const struct kube_call_options *options);
// The pause before another try: the backoff, or up to a minute if the reply asks for more.
uint64_t kube_retry_delay_ms(const struct kube_reply *reply, uint64_t backoff_ms);
// Sends or fails the calls that wait for the client's state to change.
void kube_calls_resume(struct kube_client *client);
void kube_calls_cancel(struct kube_client *client);
