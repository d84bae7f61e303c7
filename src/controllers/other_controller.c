#include "controllers/other_controller.h"

#include "base/clock.h"
#include "base/str.h"
#include "kube/cache/cache.h"
#include "model/kinds.h"

// A Lease that looks older than this at first sight is taken for a leftover. Should the clock be
// wrong instead, its next renewal puts that right.
#define PLAUSIBLE_AGE_NS (60 * NS_PER_SECOND)
enum { LONGEST_LEASE_SECONDS = 3600 };

struct other_controller {
    struct kube_cache *deployments, *leases;
    void (*changed)(void *context);
    void *context;
    uv_timer_t lease_expiry;
    char *lease_key; // while one is being renewed
    unsigned deployed;
};

// Scaling to zero is how people switch one off.
static bool is_other_controller(const struct kube_object *object)
{
    const struct deployment *deployment = (const struct deployment *)object;
    return deployment && deployment->runs_snapshot_controller &&
           (deployment->wanted > 0 || deployment->existing > 0);
}

static void on_deployment(void *context, const struct kube_object *old,
                          const struct kube_object *current)
{
    struct other_controller *other_controller = context;
    if (is_other_controller(old) == is_other_controller(current))
        return;
    other_controller->deployed += is_other_controller(current) ? 1 : -1;
    other_controller->changed(other_controller->context);
}

static void set_lease(struct other_controller *other_controller, const char *key)
{
    bool flipped = !key != !other_controller->lease_key;
    free(other_controller->lease_key);
    other_controller->lease_key = xstrdup(key);
    if (flipped)
        other_controller->changed(other_controller->context);
}

static void on_expiry(uv_timer_t *timer)
{
    set_lease(timer->data, NULL);
}

static void on_lease(void *context, const struct kube_object *old,
                     const struct kube_object *current)
{
    struct other_controller *other_controller = context;
    const struct lease *lease = (const struct lease *)current;
    if (!lease || str_empty(lease->holder)) {
        if (old && str_eq(old->key, other_controller->lease_key))
            set_lease(other_controller, NULL);
        return;
    }
    int64_t seconds = lease->duration_seconds < LONGEST_LEASE_SECONDS ? lease->duration_seconds
                                                                      : LONGEST_LEASE_SECONDS;
    if (!old && lease->renewed_ns < clock_wall_ns() - seconds * NS_PER_SECOND - PLAUSIBLE_AGE_NS)
        return;
    uv_timer_start(&other_controller->lease_expiry, on_expiry, (uint64_t)seconds * 1000, 0);
    set_lease(other_controller, lease->meta.key);
}

static void on_state(void *context)
{
    struct other_controller *other_controller = context;
    other_controller->changed(other_controller->context);
}

struct other_controller *other_controller_new(struct kube_client *client,
                                              void (*changed)(void *context), void *context)
{
    struct other_controller *other_controller = xzalloc(sizeof(*other_controller));
    *other_controller = (struct other_controller){.changed = changed, .context = context};
    uv_timer_init(kube_client_loop(client), &other_controller->lease_expiry);
    other_controller->lease_expiry.data = other_controller;
    struct kube_cache_options options = {.kind = &deployment_kind,
                                         .changed = on_deployment,
                                         .state_changed = on_state,
                                         .context = other_controller};
    other_controller->deployments = kube_cache_new(client, &options);
    options.kind = &lease_kind;
    options.field_selector = "metadata.name=snapshot-controller-leader";
    options.changed = on_lease;
    other_controller->leases = kube_cache_new(client, &options);
    return other_controller;
}

static const struct kube_cache *lagging_cache(const struct other_controller *other_controller)
{
    if (kube_cache_state(other_controller->deployments) != KUBE_CACHE_CURRENT)
        return other_controller->deployments;
    return kube_cache_state(other_controller->leases) != KUBE_CACHE_CURRENT
               ? other_controller->leases
               : NULL;
}

bool other_controller_absent(const struct other_controller *other_controller)
{
    return !lagging_cache(other_controller) && other_controller->deployed == 0 &&
           !other_controller->lease_key;
}

void other_controller_report(const struct other_controller *other_controller, const char *type,
                             struct arena *arena, struct list *conditions)
{
    const struct kube_cache *lagging = lagging_cache(other_controller);
    if (lagging) {
        condition_add(conditions, arena, CONDITION_PROBLEM, type, "Waiting",
                      "cannot tell yet whether another snapshot controller is deployed: %s",
                      str_or(kube_cache_problem(lagging), "still listing"))
            ->blocks_boot = true;
        return;
    }
    const struct deployment *other = NULL;
    MAP_FOREACH (const struct deployment, deployment,
                 kube_cache_objects(other_controller->deployments))
        if (is_other_controller(&deployment->meta) && (!other || deployment->available > 0))
            other = deployment;
    if (other && other->available > 0)
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "Deployment %s is the snapshot controller", other->meta.key);
    else if (other_controller->lease_key)
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "the holder of Lease %s is the snapshot controller",
                      other_controller->lease_key);
    else if (other)
        condition_add_with_remedy(
            conditions, arena, CONDITION_PROBLEM, type, "OtherNotRunning",
            arena_printf(
                arena,
                "Deployment %s is the snapshot controller but is not running, so snapshots wait",
                other->meta.key),
            arena_printf(arena,
                         "repair it, or let Orlop take over with `kubectl -n %s delete deployment "
                         "%s`; on MicroShift first set storage.optionalCsiComponents: [none]",
                         other->meta.namespace, other->meta.name));
}

void other_controller_stop(struct other_controller *other_controller)
{
    kube_cache_stop(other_controller->deployments);
    kube_cache_stop(other_controller->leases);
    uv_close((uv_handle_t *)&other_controller->lease_expiry, NULL);
}

void other_controller_free(struct other_controller *other_controller)
{
    free(other_controller->lease_key);
    free(other_controller);
}
