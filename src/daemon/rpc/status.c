// Gathers every part's conditions. The daemon is healthy while none of them is a problem.
#include "daemon/rpc/admin.h"

#include "base/names.h"
#include "base/str.h"
#include "base/version.h"
#include "daemon/rpc/backup_health.h"
#include "daemon/rpc/item_health.h"
#include "daemon/rpc/space_report.h"
#include "volume/activity.h"
#include "volume/kept.h"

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

static void report_limits(struct report *report)
{
    const char *why_unenforced = volumes_why_size_unenforced(report->admin->volumes, NULL),
               *why_for_some = NULL;
    size_t unlimited = 0;
    const struct record *volume;
    for (size_t at = 0; (volume = volumes_next(report->admin->volumes, ITEM_VOLUME, &at));) {
        const char *why_for_this = volumes_why_size_unenforced(report->admin->volumes, volume);
        unlimited += why_for_this != NULL;
        why_for_some = why_for_this ? why_for_this : why_for_some;
    }
    if (why_unenforced)
        REPORT(report, CONDITION_NOTICE, "Limits", "NotEnforced",
               "sizes of directory volumes are not enforced: %s", why_unenforced);
    else if (why_for_some)
        REPORT(report, CONDITION_NOTICE, "Limits", "NotEnforced",
               "the size is not enforced for %zu of the volumes (see `orlop volume list`): %s",
               unlimited, why_for_some);
    else
        REPORT(report, CONDITION_OK, "Limits", "Enforced", "every volume is held to its size");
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

static struct json *report_store(struct report *report)
{
    const struct admin *admin = report->admin;
    const char *const *damaged = volumes_damaged(admin->volumes);
    for (size_t i = 0; i < strv_length(damaged); i++)
        REPORT_WITH_REMEDY(report, CONDITION_PROBLEM, "Store", "Damaged",
                           arena_printf(report->arena, "%s/%s", admin->state_dir, damaged[i]),
                           "its data is untouched: repair the record, or move the directory away, "
                           "and restart Orlop");

    struct counts volumes = count_items(admin, ITEM_VOLUME);
    struct counts snapshots = count_items(admin, ITEM_SNAPSHOT);
    int64_t kept_count = 0;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(admin->volumes))
        kept_count++;
    report_limits(report);
    return json_build(
        report->arena,
        "{path: %s, filesystem: %s, limitsEnforced: %d, volumes: %ld, "
        "snapshots: %ld, orphans: %ld, orphansKnown: %d, kept: %ld, keptGivenUp: %ld}",
        admin->state_dir, volumes_filesystem(admin->volumes),
        !volumes_why_size_unenforced(admin->volumes, NULL), volumes.items, snapshots.items,
        volumes.orphans + snapshots.orphans, controllers_know_orphans(admin->controllers),
        kept_count, volumes_kept_given_up(admin->volumes));
}

// A controller's problem fails the boot check only if the API server is connected and free space is
// above the reserve. Controllers cannot work without the API server, which a full disk also stops,
// and rolling back the OS image would fix neither.
static void report_controllers(struct report *report)
{
    const struct admin *admin = report->admin;
    bool could_work = kube_client_state(admin->client) == KUBE_CONNECTED &&
                      !(admin->volumes && volumes_space(admin->volumes).below_reserve);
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
        json_append(
            conditions,
            json_build(report->arena,
                       "{type: %s, level: %s, reason: %s, message: %s, remedy: %s, blocksBoot: %d}",
                       each->type, condition_level_name(each->level), each->reason,
                       condition_text(report->arena, each->message, each->remedy), each->remedy,
                       each->blocks_boot));
    }
    return json_build(report->arena, "{healthy: %d, working: %d, conditions: %p}", healthy, working,
                      conditions);
}

struct json *admin_status(const struct admin *admin, struct arena *arena)
{
    struct report report = {.admin = admin, .arena = arena};
    struct json *api = report_api(&report), *space = NULL, *store = NULL, *exports = NULL;
    if (admin->applier)
        applier_report(admin->applier, arena, &report.conditions);
    report_controllers(&report);
    if (admin->volumes) {
        report_kubelet(&report);
        space = space_report(admin, arena, &report.conditions);
        store = report_store(&report);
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
    return json_build(arena,
                      "{healthy: %p, working: %p, version: %s, nodeName: %s, kubeletDir: %s, "
                      "storeId: %s, api: %p, store: %p, space: %p, nearLimit: %p, work: %p, "
                      "exports: %p, backup: %p, conditions: %p}",
                      json_member(summary, "healthy"), json_member(summary, "working"),
                      ORLOP_VERSION, admin->node_name, admin->kubelet_dir,
                      volumes ? volumes_store_id(volumes) : NULL, api, store, space,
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
