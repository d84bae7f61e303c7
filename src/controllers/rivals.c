#include "controllers/rivals.h"

#include "base/clock.h"
#include "base/str.h"
#include "kube/cache/cache.h"
#include "model/kinds.h"

// A Lease that looks older than this at first sight is taken for a leftover. Should the clock be
// wrong instead, its next renewal puts that right.
#define PLAUSIBLE_AGE_NS (60 * NS_PER_SECOND)
enum { LONGEST_LEASE_SECONDS = 3600 };

struct rivals {
    struct kube_cache *deployments, *leases;
    void (*changed)(void *context);
    void *context;
    uv_timer_t lease_expiry;
    char *lease_key; // while one is being renewed
    unsigned deployed;
};

// Scaling to zero is how people switch one off.
static bool is_rival(const struct kube_object *object)
{
    const struct deployment *deployment = (const struct deployment *)object;
    return deployment && deployment->runs_snapshot_controller &&
           (deployment->wanted > 0 || deployment->existing > 0);
}

static void on_deployment(void *context, const struct kube_object *old,
                          const struct kube_object *current)
{
    struct rivals *rivals = context;
    if (is_rival(old) == is_rival(current))
        return;
    rivals->deployed += is_rival(current) ? 1 : -1;
    rivals->changed(rivals->context);
}

static void set_lease(struct rivals *rivals, const char *key)
{
    bool flipped = !key != !rivals->lease_key;
    free(rivals->lease_key);
    rivals->lease_key = xstrdup(key);
    if (flipped)
        rivals->changed(rivals->context);
}

static void on_expiry(uv_timer_t *timer)
{
    set_lease(timer->data, NULL);
}

static void on_lease(void *context, const struct kube_object *old,
                     const struct kube_object *current)
{
    struct rivals *rivals = context;
    const struct lease *lease = (const struct lease *)current;
    if (!lease || str_empty(lease->holder)) {
        if (old && str_eq(old->key, rivals->lease_key))
            set_lease(rivals, NULL);
        return;
    }
    int64_t seconds = lease->duration_seconds < LONGEST_LEASE_SECONDS ? lease->duration_seconds
                                                                      : LONGEST_LEASE_SECONDS;
    if (!old && lease->renewed_ns < clock_wall_ns() - seconds * NS_PER_SECOND - PLAUSIBLE_AGE_NS)
        return;
    uv_timer_start(&rivals->lease_expiry, on_expiry, (uint64_t)seconds * 1000, 0);
    set_lease(rivals, lease->meta.key);
}

static void on_state(void *context)
{
    struct rivals *rivals = context;
    rivals->changed(rivals->context);
}

struct rivals *rivals_new(struct kube_client *client, void (*changed)(void *context), void *context)
{
    struct rivals *rivals = xzalloc(sizeof(*rivals));
    *rivals = (struct rivals){.changed = changed, .context = context};
    uv_timer_init(kube_client_loop(client), &rivals->lease_expiry);
    rivals->lease_expiry.data = rivals;
    struct kube_cache_options options = {.kind = &deployment_kind,
                                         .changed = on_deployment,
                                         .state_changed = on_state,
                                         .context = rivals};
    rivals->deployments = kube_cache_new(client, &options);
    options.kind = &lease_kind;
    options.field_selector = "metadata.name=snapshot-controller-leader";
    options.changed = on_lease;
    rivals->leases = kube_cache_new(client, &options);
    return rivals;
}

static const struct kube_cache *lagging_cache(const struct rivals *rivals)
{
    if (kube_cache_state(rivals->deployments) != KUBE_CACHE_CURRENT)
        return rivals->deployments;
    return kube_cache_state(rivals->leases) != KUBE_CACHE_CURRENT ? rivals->leases : NULL;
}

bool rivals_absent(const struct rivals *rivals)
{
    return !lagging_cache(rivals) && rivals->deployed == 0 && !rivals->lease_key;
}

void rivals_report(const struct rivals *rivals, const char *type, struct arena *arena,
                   struct list *conditions)
{
    const struct kube_cache *lagging = lagging_cache(rivals);
    if (lagging) {
        condition_add(conditions, arena, CONDITION_PROBLEM, type, "Waiting",
                      "cannot tell yet whether another snapshot controller is deployed: %s",
                      str_or(kube_cache_problem(lagging), "still listing"));
        return;
    }
    const struct deployment *rival = NULL;
    MAP_FOREACH (const struct deployment, deployment, kube_cache_objects(rivals->deployments))
        if (is_rival(&deployment->meta) && (!rival || deployment->available > 0))
            rival = deployment;
    if (rival && rival->available > 0)
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "Deployment %s is the snapshot controller", rival->meta.key);
    else if (rivals->lease_key)
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "the holder of Lease %s is the snapshot controller", rivals->lease_key);
    else if (rival)
        condition_add(conditions, arena, CONDITION_PROBLEM, type, "OtherNotRunning",
                      "Deployment %s is the snapshot controller but is not running, so snapshots "
                      "wait. Repair it, or let Orlop take over with `kubectl -n %s delete "
                      "deployment %s`; on MicroShift first set storage.optionalCsiComponents: "
                      "[none]",
                      rival->meta.key, rival->meta.namespace, rival->meta.name);
}

void rivals_stop(struct rivals *rivals)
{
    kube_cache_stop(rivals->deployments);
    kube_cache_stop(rivals->leases);
    uv_close((uv_handle_t *)&rivals->lease_expiry, NULL);
}

void rivals_free(struct rivals *rivals)
{
    free(rivals->lease_key);
    free(rivals);
}
