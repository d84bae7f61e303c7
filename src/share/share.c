#include "share/share.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "share/mounts.h"
#include "share/publish_check.h"

enum { SERVE_RETRY_MS = 5000 };

static void note_server_problem(struct shares *shares, const char *problem)
{
    if (problem && !str_eq(problem, shares->server_problem))
        log_warn("%s", problem);
    free(shares->server_problem);
    shares->server_problem = xstrdup(problem);
}

// The kubelet is offered the driver only once its CSIDriver is known not to be somebody else's.
// Mounts that exist must be removable whatever has happened since.
static void serve_if_needed(struct shares *shares)
{
    static const struct csi_method *const tables[] = {share_node_methods, NULL};
    const struct shares_options *options = &shares->options;
    const struct csi_driver driver = {.name = SHARE_DRIVER,
                                      .node_id = options->node_name,
                                      .method_tables = tables,
                                      .context = shares};
    struct err err = {0};
    bool failed = false;
    if (shares->gate.driver != DRIVER_MANAGED && !shares->mounts.first) {
        csi_server_stop(shares->server);
        shares->server = NULL;
    } else if (!shares->server) {
        failed = csi_server_start(shares->pass.loop, options->kubelet_dir, &driver, &shares->server,
                                  &err) < 0;
    }
    note_server_problem(shares, failed ? err.msg : NULL);
}

static void watch_if_needed(struct shares *shares)
{
    bool needed = shares->gate.state != GATE_OFF &&
                  (shares->gate.driver == DRIVER_MANAGED || shares->mounts.first);
    // Secrets are about to pass through this process, and a core dump would put them on disk.
    if (needed || shares->gate.state == GATE_ON)
        prctl(PR_SET_DUMPABLE, 0);
    for (enum share_type type = 0; type < SHARE_TYPES; type++) {
        if (needed)
            watch_begin(&shares->watches[type], shares->options.client, &share_kinds[type].share,
                        NULL);
        else
            watch_end(&shares->watches[type]);
    }
}

static void make_pass(uv_timer_t *timer)
{
    struct shares *shares = timer->data;
    bool was_on = shares->gate.state == GATE_ON;
    gate_update(&shares->gate);
    if (shares->gate.state == GATE_ON && !was_on)
        shares->options.gate_opened(shares->options.context);
    watch_if_needed(shares);
    serve_if_needed(shares);

    int64_t now_ms = clock_steady_ms();
    const int64_t due_ms[] = {mounts_reconcile(shares, now_ms),
                              grants_tick(&shares->grants, now_ms),
                              shares->server_problem ? now_ms + SERVE_RETRY_MS : INT64_MAX};
    int64_t next_ms = INT64_MAX;
    for (size_t i = 0; i < ARRAY_LEN(due_ms); i++)
        next_ms = due_ms[i] < next_ms ? due_ms[i] : next_ms;
    // If the timer is running, something above has asked for another pass at once.
    if (next_ms != INT64_MAX && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, make_pass, next_ms > now_ms ? next_ms - now_ms : 0, 0);
}

void shares_wake(void *context)
{
    struct shares *shares = context;
    if (!shares->stopped)
        uv_timer_start(&shares->pass, make_pass, 0, 0);
}

static void on_client_changed(void *context)
{
    struct shares *shares = context;
    shares->gate.api_is_absent = false;
    shares_wake(shares);
}

struct shares *shares_start(const struct shares_options *options)
{
    struct kube_client *client = options->client;
    struct shares *shares = xmalloc(sizeof *shares);
    const struct watch watch = {.wake = shares_wake, .context = shares};
    *shares = (struct shares){
        .options = *options,
        .gate = {.client = client, .mode = options->mode, .feature_gates = watch, .drivers = watch},
        .watches = {watch, watch},
        .grants = {.client = client, .wake = shares_wake, .context = shares},
        .backings = {.client = client, .wake = shares_wake, .context = shares},
        .events = events_new(client, options->node_name),
    };
    uv_timer_init(kube_client_loop(client), &shares->pass);
    shares->pass.data = shares;
    kube_client_observe(client, on_client_changed, shares);
    struct err err = {0};
    if (mounts_recover(shares, &err) < 0)
        log_error("shares that are mounted will be neither refreshed nor revoked: %s", err.msg);
    serve_if_needed(shares);
    shares_wake(shares);
    return shares;
}

void shares_retry_now(struct shares *shares)
{
    for (enum share_type type = 0; type < SHARE_TYPES; type++)
        if (shares->watches[type].cache)
            kube_cache_retry_now(shares->watches[type].cache);
}

struct share_counters shares_counters(const struct shares *shares)
{
    return shares->counters;
}

void shares_stop(struct shares *shares)
{
    events_stop(shares->events);
    shares->stopped = true;
    publish_checks_stop(shares);
    mounts_stop(shares);
    csi_server_stop(shares->server);
    gate_stop(&shares->gate);
    for (enum share_type type = 0; type < SHARE_TYPES; type++)
        watch_end(&shares->watches[type]);
    uv_close((uv_handle_t *)&shares->pass, NULL);
}

void shares_free(struct shares *shares)
{
    events_free(shares->events);
    free(shares->server_problem);
    free(shares);
}
