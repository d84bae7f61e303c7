// Gathers every part's conditions. The daemon is healthy while none of them is a problem.
#include "daemon/rpc/admin.h"

#include "base/names.h"
#include "base/str.h"
#include "base/version.h"
#include "daemon/rpc/backup_health.h"
#include "daemon/rpc/item_health.h"
#include "daemon/rpc/pool_report.h"
#include "volume/activity.h"
#include "volume/kept.h"
#include "volume/pool.h"

struct report {
    const struct admin *admin;
    struct arena *arena;
    struct list conditions;
};

#define REPORT(report, ...) condition_add(&(report)->conditions, (report)->arena, __VA_ARGS__)
#define REPORT_WITH_REMEDY(report, ...)                                                            \
    condition_add_with_remedy(&(report)->conditions, (report)->arena, __VA_ARGS__)

static struct json *report_api(struct report *report)
{
    enum kube_state state = kube_client_state(report->admin->client);
    const char *name = kube_state_name(state),
               *message = kube_client_message(report->admin->client);
    REPORT(report, state == KUBE_CONNECTED ? CONDITION_OK : CONDITION_PROBLEM, "API", name, "%s",
           message);
    return json_build(report->arena, "{state: %s, message: %s, kubeconfig: %s}", name, message,
                      report->admin->kubeconfig);
}

static void report_kubelet(struct report *report)
{
    const char *refusal = NULL;
    if (hostpath_registered(report->admin->hostpath, &refusal))
        REPORT(report, CONDITION_OK, "Kubelet", "Registered",
               "the kubelet has registered " HOSTPATH_DRIVER);
    else if (refusal)
        REPORT(report, CONDITION_PROBLEM, "Kubelet", "Refused",
               "the kubelet refused " HOSTPATH_DRIVER ": %s", refusal)
            ->blocks_boot = true;
    else if (report->admin->awaits_kubelet_dir)
        REPORT_WITH_REMEDY(report, CONDITION_NOTICE, "Kubelet", "NotRegistered",
                           "no Kubernetes distribution is installed yet",
                           "install one, and Orlop will find its kubelet; or set kubeletDir");
    else
        REPORT_WITH_REMEDY(report, CONDITION_NOTICE, "Kubelet", "NotRegistered",
                           "no kubelet has registered the driver yet",
                           arena_printf(report->arena,
                                        "if one is running and its root is not %s, set kubeletDir",
                                        report->admin->kubelet_dir));
}

struct counts {
    int64_t items, orphans;
};

static struct counts count_items(const struct admin *admin, enum item_kind kind)
{
    struct counts counts = {0};
    const struct record *record;
    for (size_t at = 0; (record = volumes_next(admin->volumes, kind, &at)); counts.items++)
        counts.orphans += controllers_is_orphan(admin->controllers, record);
    return counts;
}

// The counts are of the whole node, and the rest is of the pool default.
static struct json *describe_store(const struct report *report, const struct json *pool)
{
    const struct admin *admin = report->admin;
    struct counts volumes = count_items(admin, ITEM_VOLUME);
    struct counts snapshots = count_items(admin, ITEM_SNAPSHOT);
    int64_t kept_count = 0;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(admin->volumes))
        kept_count++;
    return json_build(
        report->arena,
        "{path: %s, filesystem: %s, limitsEnforced: %d, volumes: %ld, "
        "snapshots: %ld, orphans: %ld, orphansKnown: %d, kept: %ld, keptGivenUp: %ld}",
        admin->state_dir, json_get_string(pool, "filesystem"),
        json_get_bool(pool, "limitsEnforced"), volumes.items, snapshots.items,
        volumes.orphans + snapshots.orphans, controllers_know_orphans(admin->controllers),
        kept_count, volumes_kept_given_up(admin->volumes));
}

// A controller's problem fails the boot check only if the API server is connected and free space is
// above the reserve. Controllers cannot work without the API server, which a full disk also stops,
// and rolling back the OS image would fix neither.
static void report_controllers(struct report *report)
{
    const struct admin *admin = report->admin;
    bool could_work =
        kube_client_state(admin->client) == KUBE_CONNECTED &&
        !(admin->volumes && pool_space(volumes_next_pool(admin->volumes, NULL)).below_reserve);
    struct list found = {0};
    controllers_report(admin->controllers, report->arena, &found);
    LIST_FOREACH (struct condition, each, &found) {
        each->blocks_boot &= could_work;
        list_remove(&found, &each->link);
        list_append(&report->conditions, &each->link);
    }
}

static struct json *summarise(struct report *report)
{
    struct json *conditions = json_new(report->arena, JSON_ARRAY);
    bool healthy = true, working = true;
    LIST_FOREACH (struct condition, each, &report->conditions) {
        healthy &= each->level != CONDITION_PROBLEM;
        working &= !each->blocks_boot;
        json_append(conditions,
                    json_build(report->arena,
                               "{type: %s, level: %s, reason: %s, message: %s, remedy: %s, "
                               "blocksBoot: %d, pool: %s}",
                               each->type, condition_level_name(each->level), each->reason,
                               condition_text(report->arena, each->message, each->remedy),
                               each->remedy, each->blocks_boot, each->pool));
    }
    return json_build(report->arena, "{healthy: %d, working: %d, conditions: %p}", healthy, working,
                      conditions);
}

struct json *admin_status(const struct admin *admin, struct arena *arena)
{
    struct report report = {.admin = admin, .arena = arena};
    struct json *api = report_api(&report), *pools = NULL, *store = NULL, *exports = NULL;
    if (admin->applier)
        applier_report(admin->applier, arena, &report.conditions);
    report_controllers(&report);
    if (admin->volumes) {
        report_kubelet(&report);
        pools = pools_report(admin, arena, &report.conditions);
        store = describe_store(&report, pools->first);
        item_health_report(admin, arena, &report.conditions);
        exports = export_log_status(admin->exports, arena, &report.conditions);
    }
    struct json *backup = backup_health_report(admin, arena, &report.conditions);
    host_health_report(admin->host_health, arena, &report.conditions);
    shares_report(admin->shares, arena, &report.conditions);
    if (admin->metrics_problem)
        REPORT(&report, CONDITION_PROBLEM, "Metrics", "NotListening", "%s", admin->metrics_problem);
    const struct json *summary = summarise(&report);
    struct volumes *volumes = admin->volumes;
    return json_build(
        arena,
        "{healthy: %p, working: %p, version: %s, nodeName: %s, kubeletDir: %s, "
        "storeId: %s, api: %p, store: %p, space: %p, pools: %p, nearLimit: %p, work: %p, "
        "exports: %p, backup: %p, conditions: %p}",
        json_member(summary, "healthy"), json_member(summary, "working"), ORLOP_VERSION,
        admin->node_name, admin->kubelet_dir, volumes ? volumes_store_id(volumes) : NULL, api,
        store, json_member(json_first(pools), "space"), pools,
        volumes ? item_health_near_limit(admin, arena) : NULL,
        volumes ? volumes_work(volumes, arena) : NULL, exports, backup,
        json_member(summary, "conditions"));
}

struct json *admin_status_unreachable(struct arena *arena, const char *why)
{
    struct report report = {.arena = arena};
    REPORT(&report, CONDITION_PROBLEM, "Daemon", "Unreachable", "%s", why)->blocks_boot = true;
    return summarise(&report);
}
