#include "controllers/recovery/retention.h"
#include "controllers/state.h"
#include "controllers/triggers.h"

#define NEEDS(cache) (1U << (cache))
#define VOLUME_CACHES (NEEDS(CLAIMS) | NEEDS(PVS) | NEEDS(STORAGE_CLASSES) | NEEDS(NODES))
#define SNAPSHOT_CACHES                                                                            \
    (VOLUME_CACHES | NEEDS(SNAPSHOTS) | NEEDS(CONTENTS) | NEEDS(SNAPSHOT_CLASSES))

enum duty { DUTY_STORE, DUTY_SNAPSHOT_CONTROLLER, DUTY_ALWAYS };

static const struct {
    reconcile_fn *next;
    unsigned caches;
    enum duty duty;
} reconcilers[RECONCILER_COUNT] = {
    [PROVISION] = {provision_next, VOLUME_CACHES, DUTY_STORE},
    [RECLAIM] = {reclaim_next, VOLUME_CACHES, DUTY_STORE},
    [EXPAND] = {expand_next, VOLUME_CACHES, DUTY_STORE},
    [CAPACITY] = {capacity_next, VOLUME_CACHES | NEEDS(CAPACITIES), DUTY_STORE},
    [NODE_LABEL] = {node_label_next, NEEDS(NODES), DUTY_STORE},
    [LOST_CLAIMS] = {lost_claims_next, VOLUME_CACHES, DUTY_STORE},
    [RETENTION] = {retention_next, 0, DUTY_STORE},
    [HOSTPATH_CONTENT] = {hostpath_content_next, SNAPSHOT_CACHES, DUTY_STORE},
    [SNAPSHOT] = {snapshot_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [CONTENT] = {content_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [SOURCE_CLAIM] = {source_claim_next, SNAPSHOT_CACHES, DUTY_SNAPSHOT_CONTROLLER},
    [SCHEDULE] = {schedule_next, SNAPSHOT_CACHES, DUTY_ALWAYS},
};

static const struct kube_kind *const kinds[CACHE_COUNT] = {
    [CLAIMS] = &claim_kind,
    [PVS] = &pv_kind,
    [STORAGE_CLASSES] = &storage_class_kind,
    [NODES] = &node_kind,
    [CAPACITIES] = &capacity_kind,
    [SNAPSHOTS] = &snapshot_kind,
    [CONTENTS] = &content_kind,
    [SNAPSHOT_CLASSES] = &snapshot_class_kind,
    [PENDING_PODS] = &pod_kind,
};

const struct kube_cache *controllers_lagging_cache(const struct controllers *controllers,
                                                   enum reconciler_id reconciler)
{
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if ((reconcilers[reconciler].caches & NEEDS(cache)) &&
            !view_is_current(&controllers->view, cache))
            return controllers->view.caches[cache];
    return NULL;
}

bool controllers_serve_snapshots(const struct controllers *controllers)
{
    return controllers->other_controller ? other_controller_absent(controllers->other_controller)
                                         : controllers->mode == SNAPSHOT_CONTROLLER_ON;
}

// The snapshot CRDs are deleted one by one, and each waits for its objects' finalizers. So an
// object that is going does not wait for a kind that has gone.
static bool may_leave(const struct view *view, enum reconciler_id reconciler, const char *key)
{
    if (reconciler != SNAPSHOT && reconciler != CONTENT && reconciler != HOSTPATH_CONTENT &&
        reconciler != SOURCE_CLAIM)
        return false;
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if ((SNAPSHOT_CACHES & NEEDS(cache)) && !view_is_current(view, cache) &&
            ((VOLUME_CACHES & NEEDS(cache)) ||
             kube_cache_state(view->caches[cache]) != KUBE_CACHE_NOT_SERVED))
            return false;
    enum cache_id own = reconciler == SNAPSHOT       ? SNAPSHOTS
                        : reconciler == SOURCE_CLAIM ? CLAIMS
                                                     : CONTENTS;
    const struct kube_object *object = view_get(view, own, key);
    return object && object->terminating;
}

// A key that is dropped here comes back with trigger_everything, when the obstacle goes.
static struct step next(void *context, size_t which, const struct reconcile_context *ctx)
{
    const struct controllers *controllers = context;
    enum duty duty = reconcilers[which].duty;
    if (controllers->retired || (duty == DUTY_STORE && !controllers->view.volumes) ||
        (duty == DUTY_SNAPSHOT_CONTROLLER && !controllers_serve_snapshots(controllers)) ||
        (controllers_lagging_cache(controllers, which) &&
         !may_leave(&controllers->view, which, ctx->key)))
        return step_done();
    return reconcilers[which].next(&controllers->view, ctx);
}

static bool holds_lease(void *context)
{
    const struct controllers *controllers = context;
    return leadership_ask(controllers->leadership);
}

static void on_lease_acquired(void *runner)
{
    runner_lease_acquired(runner);
}

static void start_cache(struct view *view, struct kube_client *client, enum cache_id cache)
{
    auto_arena struct arena arena = {0};
    struct kube_cache_options options = {.kind = kinds[cache],
                                         .changed = trigger_of(cache),
                                         .state_changed = trigger_everything,
                                         .context = view};
    if ((cache == CAPACITIES || cache == PENDING_PODS) && !view->volumes)
        return;
    if (cache == PENDING_PODS) {
        options.field_selector =
            arena_printf(&arena, "spec.nodeName=%s,status.phase=Pending", view->node_name);
        options.state_changed = NULL;
    }
    if (cache == CAPACITIES) {
        options.namespace = DAEMON_NAMESPACE;
        options.label_selector = arena_printf(&arena, CAPACITY_MANAGER_LABEL "=%s",
                                              capacity_manager(&arena, view->store_id));
    }
    view->caches[cache] = kube_cache_new(client, &options);
}

struct controllers *controllers_start(const struct controllers_options *options)
{
    struct controllers *controllers = xzalloc(sizeof(*controllers));
    controllers->mode = options->snapshot_controller;
    struct view *view = &controllers->view;
    view->node_name = options->node_name;
    view->auto_adopt = options->auto_adopt;
    view->client = options->client;
    view->volumes = options->volumes;
    if (view->volumes) {
        view->store_id = volumes_store_id(view->volumes);
        volumes_observe(view->volumes, trigger_on_item, view);
    }
    view->runner = runner_new(&(struct runner_options){.client = options->client,
                                                       .host = options->node_name,
                                                       .reconcilers = RECONCILER_COUNT,
                                                       .next = next,
                                                       .holds_lease = holds_lease,
                                                       .context = controllers});
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        start_cache(view, options->client, cache);
    controllers->leadership =
        leadership_new(options->client, options->node_name, on_lease_acquired, view->runner);
    if (controllers->mode == SNAPSHOT_CONTROLLER_AUTO)
        controllers->other_controller =
            other_controller_new(options->client, trigger_everything, view);
    return controllers;
}

void controllers_retry_now(struct controllers *controllers)
{
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if (controllers->view.caches[cache])
            kube_cache_retry_now(controllers->view.caches[cache]);
}

void controllers_retire(struct controllers *controllers)
{
    controllers->retired = true;
}

void controllers_stop(struct controllers *controllers)
{
    struct view *view = &controllers->view;
    if (view->volumes)
        volumes_observe(view->volumes, NULL, NULL);
    runner_stop(view->runner);
    leadership_stop(controllers->leadership);
    if (controllers->other_controller)
        other_controller_stop(controllers->other_controller);
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if (view->caches[cache])
            kube_cache_stop(view->caches[cache]);
}

void controllers_free(struct controllers *controllers)
{
    runner_free(controllers->view.runner);
    leadership_free(controllers->leadership);
    if (controllers->other_controller)
        other_controller_free(controllers->other_controller);
    index_free(&controllers->view.unbound_claims);
    index_free(&controllers->view.snapshots_by_claim);
    index_free(&controllers->view.pvs_by_handle);
    index_free(&controllers->view.pvs_by_claim);
    index_free(&controllers->view.pods_by_claim);
    index_free(&controllers->view.doubtful_volumes);
    retention_free(&controllers->view);
    free(controllers);
}
