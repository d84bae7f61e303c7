// Connecting to the API server, and reporting why that fails.
#include <stdarg.h>
#include <time.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/jobs.h"
#include "base/log.h"
#include "base/str.h"
#include "kube/client/client_internal.h"
#include "kube/object.h"
#include "net/tls/certificate.h"

enum {
    FIRST_RETRY_MS = 100,
    SLOWEST_RETRY_MS = 8000,
    SLOWEST_RECONNECT_MS = 2000,  // a server that keeps dropping connections still works between
    SLOWEST_FILE_RETRY_MS = 2000, // looking for the kubeconfig puts no load on a server
    STABLE_AFTER_MS = 5000,       // a connection that lasted this long resets the backoff
    PROBE_DEADLINE_MS = 20000,
    LONGEST_GAP_MS = 60000, // after more silence, the server may have been restored unseen
};

// One answer tries the credentials, identifies the cluster and tells etcd's revision.
#define PROBE_PATH "/api/v1/namespaces?fieldSelector=metadata.name%3Dkube-system"

struct overflow {
    struct list_link link;
    struct kube_client *client;
    struct http2_client *connection;
};

// A kubeconfig and the files that it names are read on a worker, since their disk may hang.
struct kubeconfig_read {
    struct job job;
    struct jobs *jobs; // its own: a command has none, and a hung read ties up no other work
    struct kube_client *client; // NULL once that has stopped
    struct arena arena;
    const char **paths;
    struct kubeconfig config;
    int result;
    struct err err;
};

static void tell_observers(struct kube_client *client)
{
    client->next_observer = client->observers.first;
    while (client->next_observer && !client->stopped) {
        struct kube_observer *observer = LIST_OWNER(client->next_observer, struct kube_observer);
        client->next_observer = observer->link.next;
        observer->changed(observer->context);
    }
}

PRINTF(3, 4)
static void set_state(struct kube_client *client, enum kube_state state, const char *format, ...)
{
    auto_arena struct arena arena = {0};
    va_list args;
    va_start(args, format);
    char *message = xstrdup(arena_vprintf(&arena, format, args));
    va_end(args);
    free(client->message);
    client->message = message;
    if (state == client->state)
        return;
    client->state = state;
    bool is_fault = state != KUBE_CONNECTED && state != KUBE_CONNECTING;
    log_write(is_fault && state != KUBE_NO_KUBECONFIG ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "%s",
              message);
    kube_calls_resume(client);
    tell_observers(client);
}

static void drop_overflow(void *context, const struct err *err)
{
    (void)err;
    struct overflow *overflow = context;
    list_remove(&overflow->client->overflow, &overflow->link);
    http2_client_release(overflow->connection);
    free(overflow);
}

static void drop_connections(struct kube_client *client)
{
    LIST_FOREACH (struct overflow, overflow, &client->overflow)
        drop_overflow(overflow, NULL);
    if (client->connection)
        http2_client_release(client->connection);
    client->connection = NULL;
}

// An API server allows 100 streams on a connection, and a watch holds one for good. Half of the
// main connection stays free for requests.
struct http2_client *kube_client_watch_connection(struct kube_client *client)
{
    size_t limit = http2_client_stream_limit(client->connection);
    if (http2_client_stream_count(client->connection) < limit / 2)
        return client->connection;
    LIST_FOREACH (struct overflow, overflow, &client->overflow)
        if (http2_client_stream_count(overflow->connection) < limit)
            return overflow->connection;
    struct overflow *overflow = xzalloc(sizeof *overflow);
    overflow->client = client;
    overflow->connection =
        http2_client_new(kube_client_loop(client), &client->config.target, drop_overflow, overflow);
    list_append(&client->overflow, &overflow->link);
    return overflow->connection;
}

static void connect_now(uv_timer_t *timer);

static uint64_t next_backoff_ms(struct kube_client *client, uint64_t slowest_ms)
{
    return backoff_next_ms(&client->failures, FIRST_RETRY_MS, slowest_ms);
}

static void connect_later(struct kube_client *client, uint64_t delay_ms)
{
    drop_connections(client);
    uv_timer_start(&client->retry, connect_now, delay_ms, 0);
}

void kube_client_reconnect(struct kube_client *client, const char *reason)
{
    client->heard_ms = http2_client_heard_ms(client->connection);
    if (clock_steady_ms() - client->connected_ms >= STABLE_AFTER_MS)
        client->failures = 0;
    connect_later(client, next_backoff_ms(client, SLOWEST_RECONNECT_MS));
    set_state(client, KUBE_CONNECTING, "reconnecting to %s: %s", client->config.server, reason);
}

static void on_spent(void *context, const struct err *err)
{
    struct kube_client *client = context;
    // A server that refuses the credentials says so after it has asked the client to leave.
    if (client->probe)
        drop_connections(client);
    else
        kube_client_reconnect(client, err->msg);
}

static int check_own_certificate(const struct credentials *own, struct err *err)
{
    struct certificate certificate;
    if (!credentials_client_certificate(own, &certificate))
        return 0;
    return certificate_check_dates(&certificate, time(NULL), err);
}

static void report_failure(struct kube_client *client, const struct kube_reply *reply)
{
    const char *server = client->config.server, *path = client->config.path;
    const struct err *err = reply->err;
    bool refused = reply->status == 401 || err->code == -EKEYREVOKED;
    free(client->cause);
    client->cause = xstrdup(err->msg);
    struct err dates;
    if (refused && check_own_certificate(client->config.target.credentials, &dates) < 0)
        set_state(client, KUBE_WRONG_CLOCK,
                  "%s refuses the client certificate of %s, which %s; set the clock or renew the "
                  "certificate",
                  server, path, dates.msg);
    else if (refused)
        set_state(client, KUBE_UNAUTHORIZED,
                  "%s refuses the credentials (%s); waiting for valid ones in %s", server, err->msg,
                  path);
    else if (err->code == -EKEYEXPIRED)
        set_state(client, KUBE_WRONG_CLOCK,
                  "cannot trust %s: %s; set the clock or renew the certificate", server, err->msg);
    else if (err->code == -EKEYREJECTED)
        set_state(client, KUBE_UNTRUSTED,
                  "cannot trust %s: %s; check server, tls-server-name and certificate-authority "
                  "in %s",
                  server, err->msg, path);
    else
        set_state(client, KUBE_UNREACHABLE, "waiting for the API server at %s: %s", server,
                  err->msg);
}

// Without the right to read kube-system, nothing shows that the cluster is still the same.
static void note_cluster(struct kube_client *client, const struct json *namespaces)
{
    const char *uid = json_get_string(json_first(json_get(namespaces, "items")), "metadata.uid");
    if (!uid || !str_eq(uid, client->cluster_uid) ||
        clock_steady_ms() - client->heard_ms > LONGEST_GAP_MS)
        client->history++;
    free(client->cluster_uid);
    client->cluster_uid = xstrdup(uid);
    client->version_at_connect = kube_version_of(namespaces);
}

static void on_probed(void *context, const struct kube_reply *reply)
{
    struct kube_client *client = context;
    client->probe = NULL;
    struct kube_reply verdict = *reply;
    struct err err;
    const char *kind = json_get_string(reply->body, "kind");
    if (reply->status == 403 && str_eq(kind, "Status")) {
        // A 403 proves that the credentials were accepted, unless the server took the client for
        // anonymous.
        if (strstr(reply->err->msg, "system:anonymous"))
            verdict.status = 401;
        else
            verdict.err = NULL;
    } else if (!reply->err && !str_eq(kind, "NamespaceList")) {
        err_format(&err, -EPROTO, "what answers there is not a Kubernetes API server");
        verdict.err = &err;
    }

    if (verdict.err) {
        // While it was down, its etcd may have been restored from a backup.
        client->history += verdict.status != 401;
        connect_later(client,
                      kube_retry_delay_ms(reply, next_backoff_ms(client, SLOWEST_RETRY_MS)));
        report_failure(client, &verdict);
    } else if (!client->connection) {
        connect_later(client, next_backoff_ms(client, SLOWEST_RETRY_MS));
    } else {
        note_cluster(client, reply->body);
        client->connected_ms = clock_steady_ms();
        set_state(client, KUBE_CONNECTED, "connected to %s with %s", client->config.server,
                  client->config.path);
    }
}

static void connect_with(struct kube_client *client, struct kubeconfig_read *read)
{
    kubeconfig_free(&client->config);
    if (read->result < 0) {
        connect_later(client, next_backoff_ms(client, SLOWEST_FILE_RETRY_MS));
        if (read->result == -ENOENT)
            set_state(client, KUBE_NO_KUBECONFIG, "%s; waiting for one to appear", read->err.msg);
        else
            set_state(client, KUBE_BAD_KUBECONFIG, "waiting for a valid kubeconfig: %s",
                      read->err.msg);
        return;
    }
    client->config = read->config;
    // The failures so far were of the file, so they must not delay the attempts at the server.
    if (client->state == KUBE_NO_KUBECONFIG || client->state == KUBE_BAD_KUBECONFIG)
        client->failures = 0;
    client->connection_number++;
    client->connection =
        http2_client_new(kube_client_loop(client), &client->config.target, on_spent, client);
    client->probe =
        kube_call_start(client, &(struct kube_request){.method = "GET", .path = PROBE_PATH},
                        &(struct kube_call_options){.purpose = KUBE_CALL_PROBE,
                                                    .deadline_ms = PROBE_DEADLINE_MS,
                                                    .done = on_probed,
                                                    .context = client});
}

static void read_kubeconfig(struct job *job)
{
    struct kubeconfig_read *read = CONTAINER_OF(job, struct kubeconfig_read, job);
    read->result = kubeconfig_load_first(read->paths, &read->config, &read->err);
}

static void on_kubeconfig_read(struct job *job)
{
    struct kubeconfig_read *read = CONTAINER_OF(job, struct kubeconfig_read, job);
    if (read->client) {
        read->client->reading = NULL;
        connect_with(read->client, read);
    } else if (read->result == 0) {
        kubeconfig_free(&read->config);
    }
    jobs_free(read->jobs);
    arena_free(&read->arena);
    free(read);
}

static const char **copy_paths(struct arena *arena, const char *const *paths)
{
    size_t count = strv_length(paths);
    const char **copy = arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = arena_strdup(arena, paths[i]);
    return copy;
}

static void connect_now(uv_timer_t *timer)
{
    struct kube_client *client = timer->data;
    struct kubeconfig_read *read = client->reading = xmalloc(sizeof *read);
    *read = (struct kubeconfig_read){.job = {.run = read_kubeconfig, .done = on_kubeconfig_read},
                                     .jobs = jobs_new(timer->loop),
                                     .client = client};
    read->paths = copy_paths(&read->arena, client->kubeconfig_paths);
    jobs_submit(read->jobs, JOB_SHORT, &read->job);
}

struct kube_client *kube_client_new_tolerant(uv_loop_t *loop, const char *const *kubeconfig_paths)
{
    struct kube_client *client = xzalloc(sizeof *client);
    client->kubeconfig_paths = copy_paths(&client->arena, kubeconfig_paths);
    client->state = KUBE_CONNECTING;
    client->message = xstrdup("connecting to the API server");
    uv_timer_init(loop, &client->retry);
    client->retry.data = client;
    uv_timer_start(&client->retry, connect_now, 0, 0);
    return client;
}

int kube_client_check(const char *const *kubeconfig_paths, struct err *err)
{
    auto_kubeconfig struct kubeconfig config = {0};
    struct err problem;
    int r = kubeconfig_load_first(kubeconfig_paths, &config, &problem);
    return r < 0 && r != -ENOENT ? err_set(err, r, "%s", problem.msg) : 0;
}

int kube_client_new(uv_loop_t *loop, const char *const *kubeconfig_paths, struct kube_client **ret,
                    struct err *err)
{
    if (kube_client_check(kubeconfig_paths, err) < 0)
        return err_code(err);
    *ret = kube_client_new_tolerant(loop, kubeconfig_paths);
    return 0;
}

static void release(uv_handle_t *handle)
{
    struct kube_client *client = handle->data;
    kubeconfig_free(&client->config);
    arena_free(&client->arena);
    free(client->cluster_uid);
    free(client->message);
    free(client->cause);
    free(client);
}

void kube_client_stop(struct kube_client *client)
{
    client->stopped = true;
    if (client->reading)
        client->reading->client = NULL;
    kube_calls_cancel(client);
    drop_connections(client);
    uv_close((uv_handle_t *)&client->retry, release);
}

uv_loop_t *kube_client_loop(const struct kube_client *client)
{
    return client->retry.loop;
}

enum kube_state kube_client_state(const struct kube_client *client)
{
    return client->state;
}

const char *kube_state_name(enum kube_state state)
{
    static const char *const names[] = {
        [KUBE_CONNECTED] = "Connected",        [KUBE_CONNECTING] = "Connecting",
        [KUBE_NO_KUBECONFIG] = "NoKubeconfig", [KUBE_BAD_KUBECONFIG] = "BadKubeconfig",
        [KUBE_UNREACHABLE] = "Unreachable",    [KUBE_UNTRUSTED] = "Untrusted",
        [KUBE_WRONG_CLOCK] = "WrongClock",     [KUBE_UNAUTHORIZED] = "Unauthorized",
    };
    return names[state];
}

const char *kube_client_message(const struct kube_client *client)
{
    return client->message;
}

const char *kube_client_cause(const struct kube_client *client)
{
    return str_or(client->cause, client->message);
}

void kube_client_add_observer(struct kube_client *client, struct kube_observer *observer)
{
    list_append(&client->observers, &observer->link);
}

void kube_client_remove_observer(struct kube_client *client, struct kube_observer *observer)
{
    if (client->next_observer == &observer->link)
        client->next_observer = observer->link.next;
    list_remove(&client->observers, &observer->link);
}

void kube_client_observe(struct kube_client *client, void (*changed)(void *context), void *context)
{
    struct kube_observer *observer = ARENA_NEW(&client->arena, struct kube_observer);
    *observer = (struct kube_observer){.changed = changed, .context = context};
    kube_client_add_observer(client, observer);
}

int64_t kube_client_server_time_ns(const struct kube_client *client)
{
    return client->server_clock_ms ? (client->server_clock_ms + clock_steady_ms()) * NS_PER_MS
                                   : clock_wall_ns();
}
