#include "controllers/leadership.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/cache/cache.h"
#include "model/kinds.h"

#define LEASE_NAME "orlop-snapshot-controller"
// As a precondition: an apply creates a missing object regardless, and conflicts with any other.
#define NO_SUCH_VERSION "1"

enum {
    DURATION_MS = 15 * 1000,
    TRUSTED_MS = 10 * 1000, // of that, by its holder
    RENEW_MS = 5 * 1000,
    RETRY_MS = 2 * 1000,
};

struct leadership {
    struct kube_client *client;
    struct kube_cache *cache;
    const char *identity;
    void (*may_ask_again)(void *context);
    void *context;
    uv_timer_t timer;
    struct kube_call *call;
    int64_t sent_ms;
    int64_t trusted_until_ms;
    int64_t changed_ms; // another's Lease expires by this clock, whatever that node's says
    bool used;          // since the last renewal
    bool waited_for;
    char *problem;
};

static const struct lease *current(const struct leadership *leadership)
{
    return kube_cache_get(leadership->cache, DAEMON_NAMESPACE, LEASE_NAME);
}

static bool names_me(const struct leadership *leadership)
{
    const struct lease *lease = current(leadership);
    return lease && str_eq(lease->holder, leadership->identity);
}

static void wake_waiters(struct leadership *leadership)
{
    if (!leadership->waited_for)
        return;
    leadership->waited_for = false;
    leadership->may_ask_again(leadership->context);
}

static void on_timer(uv_timer_t *timer);

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct leadership *leadership = context;
    leadership->call = NULL;
    free(leadership->problem);
    leadership->problem = reply->err && reply->status != 409 ? xstrdup(reply->err->msg) : NULL;
    if (reply->err) {
        log_debug("Lease " LEASE_NAME ": %s", reply->err->msg);
        uv_timer_start(&leadership->timer, on_timer, RETRY_MS, 0);
        return;
    }
    kube_cache_absorb(leadership->cache, reply->body);
    if (names_me(leadership)) {
        leadership->trusted_until_ms = leadership->sent_ms + TRUSTED_MS;
        uv_timer_start(&leadership->timer, on_timer, RENEW_MS, 0);
    }
    wake_waiters(leadership);
}

static void write_holder(struct leadership *leadership, const char *holder)
{
    auto_arena struct arena arena = {0};
    const struct lease *lease = current(leadership);
    // An apply names the Lease even when it creates it, so the role can be limited to that name.
    struct kube_request request = {
        .method = "PATCH",
        .path = kube_apply_path(&arena, kube_path(&arena, lease_kind.api_version, lease_kind.plural,
                                                  DAEMON_NAMESPACE, LEASE_NAME)),
        .content_type = KUBE_APPLY_PATCH,
        .body = json_build(&arena,
                           "{apiVersion: %s, kind: Lease, metadata: {name: %s, resourceVersion: "
                           "%s}, spec: {holderIdentity: %s, leaseDurationSeconds: %ld, renewTime: "
                           "%s}}",
                           lease_kind.api_version, LEASE_NAME,
                           lease ? lease->meta.resource_version : NO_SUCH_VERSION, holder,
                           (int64_t)DURATION_MS / 1000, time_format_micro(clock_wall_ns()).text)};
    uv_timer_stop(&leadership->timer);
    leadership->sent_ms = clock_steady_ms();
    leadership->call = kube_client_send(leadership->client, &request, on_reply, leadership);
}

static void on_timer(uv_timer_t *timer)
{
    struct leadership *leadership = timer->data;
    if (!names_me(leadership) || kube_cache_state(leadership->cache) != KUBE_CACHE_CURRENT) {
        wake_waiters(leadership);
        return;
    }
    bool keep = leadership->used || leadership->waited_for;
    leadership->used = false;
    if (!keep)
        leadership->trusted_until_ms = 0;
    write_holder(leadership, keep ? leadership->identity : "");
}

bool leadership_ask(struct leadership *leadership)
{
    int64_t now_ms = clock_steady_ms();
    if (names_me(leadership) && now_ms < leadership->trusted_until_ms) {
        leadership->used = true;
        return true;
    }
    leadership->waited_for = true;
    if (leadership->call || kube_cache_state(leadership->cache) != KUBE_CACHE_CURRENT)
        return false;
    const struct lease *lease = current(leadership);
    int64_t left_ms = lease && !str_empty(lease->holder) && !names_me(leadership)
                          ? leadership->changed_ms + DURATION_MS - now_ms
                          : 0;
    if (left_ms > 0)
        uv_timer_start(&leadership->timer, on_timer, (uint64_t)left_ms + 1, 0);
    else
        write_holder(leadership, leadership->identity);
    return false;
}

// A Lease that an earlier process of this node left is given back by the timer.
static void on_lease_state(void *context)
{
    struct leadership *leadership = context;
    if (names_me(leadership) && !leadership->call &&
        !uv_is_active((uv_handle_t *)&leadership->timer))
        uv_timer_start(&leadership->timer, on_timer, RENEW_MS, 0);
    wake_waiters(leadership);
}

static void on_change(void *context, const struct kube_object *old, const struct kube_object *now)
{
    (void)old;
    (void)now;
    struct leadership *leadership = context;
    leadership->changed_ms = clock_steady_ms();
    on_lease_state(leadership);
}

struct leadership *leadership_new(struct kube_client *client, const char *node_name,
                                  void (*may_ask_again)(void *context), void *context)
{
    struct leadership *leadership = xzalloc(sizeof(*leadership));
    *leadership = (struct leadership){.client = client,
                                      .identity = node_name,
                                      .may_ask_again = may_ask_again,
                                      .context = context};
    uv_timer_init(kube_client_loop(client), &leadership->timer);
    leadership->timer.data = leadership;
    leadership->cache = kube_cache_new(
        client, &(struct kube_cache_options){.kind = &lease_kind,
                                             .namespace = DAEMON_NAMESPACE,
                                             .field_selector = "metadata.name=" LEASE_NAME,
                                             .changed = on_change,
                                             .state_changed = on_lease_state,
                                             .context = leadership});
    return leadership;
}

const char *leadership_problem(const struct leadership *leadership)
{
    if (kube_cache_state(leadership->cache) == KUBE_CACHE_FORBIDDEN)
        return kube_cache_problem(leadership->cache);
    return leadership->waited_for ? leadership->problem : NULL;
}

void leadership_stop(struct leadership *leadership)
{
    if (leadership->call)
        kube_call_cancel(leadership->call);
    kube_cache_stop(leadership->cache);
    uv_close((uv_handle_t *)&leadership->timer, NULL);
}

void leadership_free(struct leadership *leadership)
{
    free(leadership->problem);
    free(leadership);
}
