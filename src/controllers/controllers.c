// Wires the caches, the store and the runner to the view, the triggers and the reconcilers.
#include "base/log.h"
#include "controllers/own_node.h"
#include "controllers/relevance.h"
#include "controllers/state.h"
#include "controllers/store_calls.h"
#include "controllers/triggers.h"
#include "controllers/view_indexes.h"

enum snapshot_scope controllers_snapshot_scope(const struct controllers *controllers)
{
    if (controllers->other_controller)
        return other_controller_leaves(controllers->other_controller);
    return controllers->mode == SNAPSHOT_CONTROLLER_ON ? SNAPSHOTS_OF_ALL_DRIVERS
                                                       : SNAPSHOTS_OF_NO_DRIVER;
}

static struct step next(void *context, size_t which, const struct reconcile_context *ctx)
{
    struct controllers *controllers = context;
    controllers->view.snapshot_scope = controllers_snapshot_scope(controllers);
    return controllers->retired ? step_done()
                                : reconcile_with_omitted(&controllers->view, which, ctx);
}

static void start_operation(void *context, const void *operation, struct task *task)
{
    const struct controllers *controllers = context;
    store_call_start(controllers->volumes, operation, task);
}

static struct kube_cache *cache_of(void *context, const struct kube_kind *kind)
{
    const struct controllers *controllers = context;
    enum cache_id cache = 0;
    while (controllers->view.caches[cache].kind != kind)
        cache++;
    return controllers->watches[cache].cache;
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

static struct triggers triggers_of(const struct controllers *controllers)
{
    return (struct triggers){&controllers->view, controllers->runner};
}

static void start_watch(struct controllers *controllers, struct kube_client *client,
                        enum cache_id cache);

// The watch selects pods by the Node's name.
static void restart_pod_watch(struct controllers *controllers)
{
    struct view *view = &controllers->view;
    if (!controllers->watches[PENDING_PODS].cache)
        return;
    VIEW_FOREACH (struct kube_object, pod, view, PENDING_PODS)
        view_note_object(view, PENDING_PODS, pod, NULL);
    kube_cache_stop(controllers->watches[PENDING_PODS].cache);
    view->caches[PENDING_PODS].state = KUBE_CACHE_WAITING;
    start_watch(controllers, controllers->options.client, PENDING_PODS);
}

// Runs before any reconciler sees the change of the Nodes, which queues every key.
static void follow_own_node(struct controllers *controllers)
{
    const struct view *view = &controllers->view;
    const struct node *own =
        view->follows_node && view_is_current(view, NODES) ? own_node_find(view) : NULL;
    if (!own || str_eq(own->meta.name, view->node_name))
        return;
    log_info("this machine's Node is %s, not %s", own->meta.name, view->node_name);
    free(controllers->former_name);
    controllers->former_name = xstrdup(view->node_name);
    controllers->options.rename(controllers->options.context, own->meta.name);
    restart_pod_watch(controllers);
}

// A distribution may mark its class after Orlop's apply, and does so again at every start.
static void follow_default_class(struct controllers *controllers)
{
    if (!view_is_current(&controllers->view, STORAGE_CLASSES))
        return;
    struct default_classes before = controllers->default_classes;
    controllers->default_classes = default_classes_of(&controllers->view);
    if (default_classes_need_apply(before, controllers->default_classes))
        controllers->options.default_class_changed(controllers->options.context);
}

static void follow_cluster(const struct watch *watch)
{
    if (watch->id == NODES)
        follow_own_node(watch->controllers);
    if (watch->id == STORAGE_CLASSES)
        follow_default_class(watch->controllers);
}

static void on_object_changed(void *context, const struct kube_object *old,
                              const struct kube_object *current)
{
    const struct watch *watch = context;
    const struct triggers triggers = triggers_of(watch->controllers);
    view_note_object(&watch->controllers->view, watch->id, old, current);
    if (change_widens_relevance(&watch->controllers->view, watch->id, old, current)) {
        kube_cache_reconsider(watch->controllers->watches[CLAIMS].cache);
        kube_cache_reconsider(watch->controllers->watches[PVS].cache);
    }
    follow_cluster(watch);
    trigger_on_object(&triggers, watch->id, old, current);
}

static bool is_wanted(void *context, const struct kube_object *object)
{
    const struct watch *watch = context;
    return object_is_relevant(&watch->controllers->view, watch->id, object);
}

static void on_item_changed(void *context, enum item_kind kind, const char *id)
{
    struct controllers *controllers = context;
    const struct triggers triggers = triggers_of(controllers);
    if (!id) {
        trigger_on_kept_items(&triggers);
        return;
    }
    view_note_item(&controllers->view, kind, id);
    trigger_on_item(&triggers, kind, id);
}

static void reconcile_everything(void *controllers)
{
    const struct triggers triggers = triggers_of(controllers);
    trigger_everything(&triggers);
}

static void on_pools_changed(void *context)
{
    struct controllers *controllers = context;
    view_note_pools(&controllers->view);
    runner_retry_now(controllers->runner, -ENOMEDIUM);
    reconcile_everything(controllers);
}

// A lost connection ends every watch at once, but the caches report it one by one. So the first
// report copies the states of all.
static void on_cache_state_changed(void *context)
{
    const struct watch *watch = context;
    struct controllers *controllers = watch->controllers;
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if (controllers->watches[cache].cache)
            controllers->view.caches[cache].state =
                kube_cache_state(controllers->watches[cache].cache);
    if (watch->id == PENDING_PODS)
        return;
    follow_cluster(watch);
    view_note_cache_states(&controllers->view);
    reconcile_everything(controllers);
}

static void start_watch(struct controllers *controllers, struct kube_client *client,
                        enum cache_id cache)
{
    auto_arena struct arena arena = {0};
    struct view *view = &controllers->view;
    struct watch *watch = &controllers->watches[cache];
    struct kube_cache_options options = {.kind = view->caches[cache].kind,
                                         .changed = on_object_changed,
                                         .state_changed = on_cache_state_changed,
                                         .context = watch};
    if ((cache == CAPACITIES || cache == NAMESPACES || cache == PENDING_PODS) && !view->volumes)
        return;
    if (cache == CLAIMS || cache == PVS)
        options.is_wanted = is_wanted;
    if (cache == PENDING_PODS)
        options.field_selector =
            arena_printf(&arena, "spec.nodeName=%s,status.phase=Pending", view->node_name);
    if (cache == CAPACITIES) {
        options.namespace = DAEMON_NAMESPACE;
        options.label_selector = arena_printf(&arena, CAPACITY_MANAGER_LABEL "=%s",
                                              capacity_manager(&arena, view->store_id));
    }
    *watch = (struct watch){controllers, cache, kube_cache_new(client, &options)};
    view->caches[cache].by_key = kube_cache_objects(watch->cache);
    view->caches[cache].omissions = kube_cache_omissions(watch->cache);
}

struct controllers *controllers_start(const struct controllers_options *options)
{
    struct controllers *controllers = xzalloc(sizeof(*controllers));
    controllers->options = *options;
    controllers->mode = options->snapshot_controller;
    struct view *view = &controllers->view;
    *view = view_empty();
    view->node_name = options->node_name;
    view->ids = options->ids;
    view->follows_node = options->rename != NULL;
    view->auto_adopt = options->auto_adopt;
    view->backs_up = options->backs_up;
    view->volumes = controllers->volumes = options->volumes;
    if (view->volumes) {
        view->store_id = volumes_store_id(view->volumes);
        volumes_observe(controllers->volumes,
                        (struct volumes_observer){on_item_changed, on_pools_changed, controllers});
    }
    controllers->runner = runner_new(&(struct runner_options){.client = options->client,
                                                              .host = options->node_name,
                                                              .reconcilers = RECONCILER_COUNT,
                                                              .next = next,
                                                              .start = start_operation,
                                                              .cache_of = cache_of,
                                                              .holds_lease = holds_lease,
                                                              .context = controllers});
    view->provisions_in_flight = runner_keys_in_flight(controllers->runner, PROVISION);
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        start_watch(controllers, options->client, cache);
    const struct watch *watches = controllers->watches;
    kube_cache_list_after(watches[CLAIMS].cache, watches[STORAGE_CLASSES].cache);
    kube_cache_list_after(watches[PVS].cache, watches[CLAIMS].cache);
    controllers->leadership =
        leadership_new(options->client, options->node_name, on_lease_acquired, controllers->runner);
    if (controllers->mode == SNAPSHOT_CONTROLLER_AUTO)
        controllers->other_controller =
            other_controller_new(options->client, reconcile_everything, controllers);
    return controllers;
}

void controllers_retry_now(struct controllers *controllers)
{
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++)
        if (controllers->watches[cache].cache)
            kube_cache_retry_now(controllers->watches[cache].cache);
}

void controllers_retire(struct controllers *controllers)
{
    controllers->retired = true;
}

bool controllers_are_retired(const struct controllers *controllers)
{
    return controllers->retired;
}

void controllers_stop(struct controllers *controllers)
{
    if (controllers->volumes)
        volumes_observe(controllers->volumes, (struct volumes_observer){0});
    runner_stop(controllers->runner);
    leadership_stop(controllers->leadership);
    if (controllers->other_controller)
        other_controller_stop(controllers->other_controller);
    // A call that waits for a worker may still ask about the cluster. It must find that nothing is
    // known, since the caches' memory goes now.
    controllers->stopped = true;
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++) {
        if (controllers->watches[cache].cache)
            kube_cache_stop(controllers->watches[cache].cache);
        controllers->watches[cache].cache = NULL;
        controllers->view.caches[cache] = view_empty().caches[cache];
    }
}

void controllers_free(struct controllers *controllers)
{
    runner_free(controllers->runner);
    leadership_free(controllers->leadership);
    if (controllers->other_controller)
        other_controller_free(controllers->other_controller);
    view_free_indexes(&controllers->view);
    free(controllers->former_name);
    free(controllers);
}
