#include "controllers/other_controller.h"

#include "base/clock.h"
#include "controllers/other_deployments.h"
#include "controllers/snapshot/other_drivers.h"

// A Lease that looks older than this at first sight is taken for a leftover. Should the clock be
// wrong instead, its next renewal puts that right.
#define PLAUSIBLE_AGE_NS (60 * NS_PER_SECOND)
enum { LONGEST_LEASE_SECONDS = 3600 };

struct other_controller {
    struct other_deployments *deployments;
    struct kube_cache *leases;
    void (*changed)(void *context);
    void *context;
    uv_timer_t lease_expiry;
    char *lease_key; // while one is being renewed
    enum snapshot_scope left;
};

static const struct kube_cache *lagging_cache(const struct other_controller *other_controller)
{
    const struct kube_cache *deployments = other_deployments_cache(other_controller->deployments);
    if (kube_cache_state(deployments) != KUBE_CACHE_CURRENT)
        return deployments;
    return kube_cache_state(other_controller->leases) != KUBE_CACHE_CURRENT
               ? other_controller->leases
               : NULL;
}

// Where OpenShift's controller keeps its Lease, even if a hosted control plane runs it elsewhere.
#define OPENSHIFT_NAMESPACE "openshift-cluster-storage-operator"

static bool key_is_in(const char *key, const char *namespace)
{
    return str_after(str_after(key, namespace), "/");
}

// A tenant can renew a Lease of any name, but only in its own namespace. `key` may be NULL.
static bool is_trusted(const struct other_controller *other_controller, const char *key)
{
    const struct deployment *other = other_deployments_best(other_controller->deployments);
    return key_is_in(key, DAEMON_NAMESPACE) || key_is_in(key, OPENSHIFT_NAMESPACE) ||
           (other && key_is_in(key, other->meta.namespace));
}

static enum snapshot_scope what_is_left(const struct other_controller *other_controller)
{
    const struct deployment *other = other_deployments_best(other_controller->deployments);
    if (lagging_cache(other_controller) || (other && other->available > 0) ||
        is_trusted(other_controller, other_controller->lease_key))
        return SNAPSHOTS_OF_NO_DRIVER;
    return other || other_controller->lease_key ? SNAPSHOTS_OF_OWN_DRIVER
                                                : SNAPSHOTS_OF_ALL_DRIVERS;
}

static void decide(void *context)
{
    struct other_controller *other_controller = context;
    enum snapshot_scope before = other_controller->left;
    other_controller->left = what_is_left(other_controller);
    if (other_controller->left != before)
        other_controller->changed(other_controller->context);
}

static void set_lease(struct other_controller *other_controller, const char *key)
{
    free(other_controller->lease_key);
    other_controller->lease_key = xstrdup(key);
    decide(other_controller);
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
    if (is_trusted(other_controller, other_controller->lease_key) &&
        !is_trusted(other_controller, lease->meta.key))
        return;
    uv_timer_start(&other_controller->lease_expiry, on_expiry, (uint64_t)seconds * 1000, 0);
    set_lease(other_controller, lease->meta.key);
}

struct other_controller *other_controller_new(struct kube_client *client,
                                              void (*changed)(void *context), void *context)
{
    struct other_controller *other_controller = xzalloc(sizeof(*other_controller));
    *other_controller = (struct other_controller){.changed = changed, .context = context};
    uv_timer_init(kube_client_loop(client), &other_controller->lease_expiry);
    other_controller->lease_expiry.data = other_controller;
    other_controller->deployments = other_deployments_new(client, decide, other_controller);
    other_controller->leases = kube_cache_new(
        client,
        &(struct kube_cache_options){.kind = &lease_kind,
                                     .field_selector = "metadata.name=snapshot-controller-leader",
                                     .changed = on_lease,
                                     .state_changed = decide,
                                     .context = other_controller});
    return other_controller;
}

enum snapshot_scope other_controller_leaves(const struct other_controller *other_controller)
{
    return other_controller->left;
}

static void report_not_running(const struct deployment *other, const struct view *view,
                               const char *type, struct arena *arena, struct list *conditions)
{
    const struct snapshot *waiting = other_drivers_waiting_snapshot(view);
    condition_add_with_remedy(
        conditions, arena, waiting ? CONDITION_PROBLEM : CONDITION_NOTICE, type, "OtherNotRunning",
        arena_printf(arena,
                     "Deployment %s is the snapshot controller but is not running, so Orlop serves "
                     "its own driver, and other drivers' snapshots wait%s%s",
                     other->meta.key, waiting ? ", such as " : "",
                     waiting ? waiting->meta.key : ""),
        arena_printf(arena,
                     "repair it, or let Orlop take over with `kubectl -n %s delete deployment "
                     "%s`; on MicroShift first set storage.optionalCsiComponents: [none]",
                     other->meta.namespace, other->meta.name));
}

void other_controller_report(const struct other_controller *other_controller,
                             const struct view *view, const char *type, struct arena *arena,
                             struct list *conditions)
{
    const struct kube_cache *lagging = lagging_cache(other_controller);
    const struct deployment *other = other_deployments_best(other_controller->deployments);
    bool serves_own = other_controller->left == SNAPSHOTS_OF_OWN_DRIVER;
    if (lagging)
        condition_add(conditions, arena, CONDITION_PROBLEM, type, "Waiting",
                      "cannot tell yet whether another snapshot controller is deployed: %s",
                      str_or(kube_cache_problem(lagging), "still listing"))
            ->blocks_boot = true;
    else if (other && other->available > 0)
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "Deployment %s is the snapshot controller", other->meta.key);
    else if (other && serves_own)
        report_not_running(other, view, type, arena, conditions);
    else
        condition_add(conditions, arena, CONDITION_OK, type, "StandingDown",
                      "the holder of Lease %s is the snapshot controller%s",
                      other_controller->lease_key,
                      serves_own ? "; Orlop still serves its own driver" : "");
}

void other_controller_stop(struct other_controller *other_controller)
{
    other_deployments_stop(other_controller->deployments);
    kube_cache_stop(other_controller->leases);
    uv_close((uv_handle_t *)&other_controller->lease_expiry, NULL);
}

void other_controller_free(struct other_controller *other_controller)
{
    other_deployments_free(other_controller->deployments);
    free(other_controller->lease_key);
    free(other_controller);
}
