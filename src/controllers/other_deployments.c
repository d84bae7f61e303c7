#include "controllers/other_deployments.h"

#include "base/backoff.h"
#include "base/log.h"
#include "base/str.h"

enum { HTTP_FORBIDDEN = 403, FIRST_RETRY_MS = 1000, LONGEST_RETRY_MS = 5 * 60 * 1000 };

struct candidate {
    char *key;
    bool counts;
    bool is_due;       // for a review
    bool is_confirmed; // its last review allowed it, so it gets no other until it changes
};

struct other_deployments {
    struct kube_client *client;
    struct kube_cache *cache;
    void (*changed)(void *context);
    void *context;
    struct map candidates;       // by the key of a Deployment that is in the cache
    struct candidate *reviewing; // one at a time, however many a tenant makes
    struct kube_call *call;
    uv_timer_t retry;
    unsigned retries;
};

// Scaling to zero is how people switch one off.
static bool is_candidate(const struct deployment *deployment)
{
    return deployment && deployment->runs_snapshot_controller &&
           (deployment->wanted > 0 || deployment->existing > 0);
}

static const struct deployment *deployment_of(const struct other_deployments *deployments,
                                              const struct candidate *candidate)
{
    return map_get(kube_cache_objects(deployments->cache), candidate->key);
}

static void review_next(struct other_deployments *deployments);

// A role may be granted after its Deployment is made, and a server that is starting denies
// everything. So no denial is final.
static void on_retry(uv_timer_t *timer)
{
    struct other_deployments *deployments = timer->data;
    MAP_FOREACH (struct candidate, candidate, &deployments->candidates)
        candidate->is_due |= !candidate->is_confirmed;
    review_next(deployments);
}

static void on_review(void *context, const struct kube_reply *reply)
{
    struct other_deployments *deployments = context;
    struct candidate *candidate = deployments->reviewing;
    deployments->reviewing = NULL;
    candidate->is_due = false;
    candidate->is_confirmed = !reply->err && json_get_bool(reply->body, "status.allowed");
    if (reply->err)
        log_debug("review the account of Deployment %s: %s", candidate->key, reply->err->msg);
    // The role that an older release applied does not allow reviews. Under it, every one counts.
    if (!reply->err || reply->status == HTTP_FORBIDDEN)
        candidate->counts = candidate->is_confirmed || reply->err;
    if (!candidate->is_confirmed && !uv_is_active((uv_handle_t *)&deployments->retry))
        uv_timer_start(&deployments->retry, on_retry,
                       backoff_next_ms(&deployments->retries, FIRST_RETRY_MS, LONGEST_RETRY_MS), 0);
    review_next(deployments);
    deployments->changed(deployments->context);
}

static void review_next(struct other_deployments *deployments)
{
    MAP_FOREACH (struct candidate, candidate, &deployments->candidates) {
        if (deployments->reviewing)
            return;
        if (!candidate->is_due)
            continue;
        auto_arena struct arena arena = {0};
        const struct kube_request request = {
            .method = "POST",
            .path = ACCESS_REVIEW_PATH,
            .body = deployment_access_review(&arena, deployment_of(deployments, candidate))};
        deployments->reviewing = candidate;
        deployments->call = kube_client_send(deployments->client, &request, on_review, deployments);
    }
}

static void cancel_review(struct other_deployments *deployments)
{
    if (deployments->reviewing)
        kube_call_cancel(deployments->call);
    deployments->reviewing = NULL;
}

static void forget(struct other_deployments *deployments, struct candidate *candidate)
{
    if (deployments->reviewing == candidate)
        cancel_review(deployments);
    map_remove(&deployments->candidates, candidate->key);
    free(candidate->key);
    free(candidate);
}

// No tenant can make a Deployment in kube-system, so one there counts until its review is in.
static struct candidate *remember(struct other_deployments *deployments,
                                  const struct deployment *deployment)
{
    struct candidate *candidate = xmalloc(sizeof *candidate);
    *candidate = (struct candidate){.key = xstrdup(deployment->meta.key),
                                    .counts = str_eq(deployment->meta.namespace, DAEMON_NAMESPACE)};
    map_put(&deployments->candidates, candidate->key, candidate);
    deployments->retries = 0;
    if (uv_timer_get_due_in(&deployments->retry) > FIRST_RETRY_MS)
        uv_timer_start(&deployments->retry, on_retry, FIRST_RETRY_MS, 0);
    return candidate;
}

static void on_deployment(void *context, const struct kube_object *old_object,
                          const struct kube_object *current_object)
{
    struct other_deployments *deployments = context;
    const struct deployment *old = (const struct deployment *)old_object,
                            *current = (const struct deployment *)current_object;
    if (!is_candidate(old) && !is_candidate(current))
        return;
    struct candidate *candidate = old ? map_get(&deployments->candidates, old->meta.key) : NULL;
    if (candidate && !(is_candidate(current) && str_eq(old->account, current->account))) {
        forget(deployments, candidate);
        candidate = NULL;
    }
    if (is_candidate(current))
        (candidate ? candidate : remember(deployments, current))->is_due = true;
    review_next(deployments);
    deployments->changed(deployments->context);
}

static bool is_wanted(void *context, const struct kube_object *object)
{
    (void)context;
    return ((const struct deployment *)object)->runs_snapshot_controller;
}

static void on_state(void *context)
{
    struct other_deployments *deployments = context;
    deployments->changed(deployments->context);
}

struct other_deployments *other_deployments_new(struct kube_client *client,
                                                void (*changed)(void *context), void *context)
{
    struct other_deployments *deployments = xmalloc(sizeof *deployments);
    *deployments =
        (struct other_deployments){.client = client, .changed = changed, .context = context};
    uv_timer_init(kube_client_loop(client), &deployments->retry);
    deployments->retry.data = deployments;
    deployments->cache =
        kube_cache_new(client, &(struct kube_cache_options){.kind = &deployment_kind,
                                                            .changed = on_deployment,
                                                            .state_changed = on_state,
                                                            .is_wanted = is_wanted,
                                                            .context = deployments});
    return deployments;
}

const struct kube_cache *other_deployments_cache(const struct other_deployments *deployments)
{
    return deployments->cache;
}

const struct deployment *other_deployments_best(const struct other_deployments *deployments)
{
    const struct deployment *best = NULL;
    MAP_FOREACH (const struct candidate, candidate, &deployments->candidates)
        if (candidate->counts && (!best || best->available == 0))
            best = deployment_of(deployments, candidate);
    return best;
}

void other_deployments_stop(struct other_deployments *deployments)
{
    cancel_review(deployments);
    kube_cache_stop(deployments->cache);
    uv_close((uv_handle_t *)&deployments->retry, NULL);
}

void other_deployments_free(struct other_deployments *deployments)
{
    MAP_FOREACH (struct candidate, candidate, &deployments->candidates)
        forget(deployments, candidate);
    map_free(&deployments->candidates);
    free(deployments);
}
