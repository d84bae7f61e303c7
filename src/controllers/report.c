// The controllers' part of `orlop status`.
#include "base/clock.h"
#include "controllers/claim_health.h"
#include "controllers/groups.h"
#include "controllers/own_node.h"
#include "controllers/recovery/recovery.h"
#include "controllers/recovery/retention.h"
#include "controllers/schedule/schedule.h"
#include "controllers/state.h"
#include "model/claim_description.h"
#include "store/access_modes.h"
#include "volume/inline_volume.h"

struct report {
    const struct controllers *controllers;
    struct arena *arena;
    struct list *conditions;
};

static bool report_lag(const struct report *report, const char *type, enum reconciler_id reconciler,
                       bool blocks_boot)
{
    enum cache_id lagging = reconciler_lagging_cache(&report->controllers->view, reconciler);
    if (lagging == NO_CACHE)
        return false;
    const struct kube_cache *cache = report->controllers->watches[lagging].cache;
    const char *plural = kube_cache_kind(cache)->plural;
    const char *problem = str_or(kube_cache_problem(cache), "still listing");
    struct condition *lag;
    if (kube_cache_state(cache) == KUBE_CACHE_NOT_SERVED)
        lag = condition_add_with_remedy(
            report->conditions, report->arena, CONDITION_PROBLEM, type, "MissingCRD",
            arena_printf(report->arena, "the API server does not serve %s", plural),
            "run `orlop apply`");
    else if (kube_cache_state(cache) == KUBE_CACHE_FORBIDDEN)
        lag = condition_add_with_remedy(report->conditions, report->arena, CONDITION_PROBLEM, type,
                                        "Forbidden", problem,
                                        "use credentials from `orlop kubeconfig`");
    else
        lag = condition_add(report->conditions, report->arena, CONDITION_PROBLEM, type, "Waiting",
                            "waiting for %s: %s", plural, problem);
    lag->blocks_boot = blocks_boot;
    return true;
}

static void report_provisioner(const struct report *report)
{
    static const char type[] = "Provisioner";
    const struct view *view = &report->controllers->view;
    struct err duplicate;
    if (!view->volumes || report_lag(report, type, CAPACITY, true))
        return;
    const struct node *own = own_node_misnamed(view);
    if (own)
        condition_add_with_remedy(
            report->conditions, report->arena, CONDITION_PROBLEM, type, "WrongNodeName",
            arena_printf(report->arena,
                         "nodeName is %s, but this machine's Node is %s, whose claims wait",
                         view->node_name, own->meta.name),
            "remove nodeName and --node-name, or correct them, and restart Orlop")
            ->blocks_boot = true;
    else if (view_check_no_duplicate_store(view, &duplicate) < 0)
        condition_add(report->conditions, report->arena, CONDITION_PROBLEM, type, "DuplicateStore",
                      "%s", duplicate.msg);
    else if (!view_get(view, NODES, view->node_name))
        condition_add_with_remedy(
            report->conditions, report->arena, CONDITION_NOTICE, type, "NoNode",
            arena_printf(report->arena, "there is no Node %s, so no pod's claim will come here",
                         view->node_name),
            view->follows_node ? "start the kubelet; Orlop finds its Node under any name"
                               : "start the kubelet, or correct nodeName");
    else if (own_node_is_unconfirmed(view))
        condition_add_with_remedy(report->conditions, report->arena, CONDITION_NOTICE, type,
                                  "NoNode",
                                  arena_printf(report->arena,
                                               "Node %s shows another boot, so it may be another "
                                               "machine, and its claims are not served",
                                               view->node_name),
                                  "start the kubelet; Orlop finds its Node under any name");
    else
        condition_add(report->conditions, report->arena, CONDITION_OK, type, "Running",
                      "serving the claims of node %s", view->node_name);
}

static void report_snapshot_controller(const struct report *report)
{
    static const char type[] = "SnapshotController";
    const struct controllers *controllers = report->controllers;
    const char *lease_problem = leadership_problem(controllers->leadership);
    if (controllers->mode == SNAPSHOT_CONTROLLER_OFF)
        condition_add(report->conditions, report->arena, CONDITION_OK, type, "Off",
                      "switched off in the configuration");
    else if (report_lag(report, type, SNAPSHOT, true))
        return;
    else if (controllers_snapshot_scope(controllers) != SNAPSHOTS_OF_ALL_DRIVERS)
        other_controller_report(controllers->other_controller, &controllers->view, type,
                                report->arena, report->conditions);
    else if (lease_problem)
        condition_add(report->conditions, report->arena, CONDITION_PROBLEM, type, "NoLease",
                      "other drivers' snapshots wait for the Lease: %s", lease_problem);
    else
        condition_add(report->conditions, report->arena, CONDITION_OK, type, "Running",
                      "serving the snapshots of every driver");
}

static void report_schedules(const struct report *report)
{
    const struct view *view = &report->controllers->view;
    if (reconciler_lagging_cache(view, SCHEDULE) == NO_CACHE) {
        schedule_report(view, report->controllers->runner, report->arena, report->conditions);
        return;
    }
    // Otherwise the snapshot controller's condition tells of the lag.
    if (report->controllers->mode != SNAPSHOT_CONTROLLER_OFF)
        return;
    VIEW_FOREACH (struct claim, claim, view, CLAIMS)
        if (schedule_is_annotated(view, claim) && !str_eq(claim->schedule.interval, "off")) {
            report_lag(report, "Schedules", SCHEDULE, false);
            return;
        }
}

// Another snapshot controller serves groups only if its feature gate is on.
static void report_unserved_groups(const struct report *report)
{
    enum { GRACE_SECONDS = 30 };
    const struct view *view = &report->controllers->view;
    int64_t now_ns = kube_client_server_time_ns(report->controllers->options.client);
    if (controllers_snapshot_scope(report->controllers) != SNAPSHOTS_OF_NO_DRIVER ||
        !view_is_current(view, GROUPS))
        return;
    VIEW_FOREACH (struct snapshot, group, view, GROUPS)
        if (!group->has_ready && !group->error &&
            now_ns - group->meta.created_ns > GRACE_SECONDS * NS_PER_SECOND) {
            condition_add_with_remedy(
                report->conditions, report->arena, CONDITION_PROBLEM, "SnapshotController",
                "GroupsNotServed",
                arena_printf(report->arena,
                             "the cluster's snapshot controller does not take group snapshot %s",
                             group->meta.key),
                "run it with --feature-gates=CSIVolumeGroupSnapshot=true, or remove it so that "
                "Orlop takes over; on MicroShift set storage.optionalCsiComponents: [none]");
            return;
        }
}

// A member is not deleted while it is unknown whether its group still exists.
static void report_waiting_members(const struct report *report)
{
    const struct view *view = &report->controllers->view;
    if (groups_are_known(view) || reconciler_lagging_cache(view, SNAPSHOT) != NO_CACHE)
        return;
    VIEW_FOREACH (struct snapshot, snapshot, view, SNAPSHOTS)
        if (snapshot->meta.terminating && (snapshot->group_uid || snapshot->group_name)) {
            report_lag(report, "SnapshotController", GROUP_SNAPSHOT, false);
            return;
        }
}

static void report_retries(const struct report *report)
{
    const char *example = NULL;
    size_t count = runner_failing(report->controllers->runner, report->arena, &example);
    if (count > 0)
        condition_add(report->conditions, report->arena, CONDITION_NOTICE, "Work", "Retrying",
                      "steps that keep failing: %zu, such as %s", count, example);
}

// Once the cluster's database is lost, adoption knows a reclaim policy only from the item's record.
static void report_records(const struct report *report)
{
    const struct view *view = &report->controllers->view;
    struct findings findings = {0};
    retention_find_unsaved(view, report->controllers->runner, report->arena, &findings);
    findings_report(&findings, report->conditions, report->arena, CONDITION_PROBLEM, "Records",
                    "NotSaved");
}

void controllers_report(const struct controllers *controllers, struct arena *arena,
                        struct list *conditions)
{
    struct report report = {controllers, arena, conditions};
    if (controllers->stopped) {
        condition_add(conditions, arena, CONDITION_PROBLEM, "Provisioner", "Stopping",
                      "Orlop is shutting down");
        return;
    }
    if (controllers->retired) {
        condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, "Provisioner",
                                  "Uninstalled", "`orlop uninstall` has stopped the controllers",
                                  "disable the service, or restart it to install Orlop again");
        return;
    }
    report_provisioner(&report);
    if (controllers->former_name)
        own_node_report_rename(&controllers->view, controllers->former_name, arena, conditions);
    if (controllers->view.volumes && view_is_current(&controllers->view, STORAGE_CLASSES))
        default_classes_report(&controllers->view, arena, conditions);
    report_snapshot_controller(&report);
    report_unserved_groups(&report);
    report_waiting_members(&report);
    report_schedules(&report);
    report_retries(&report);
    report_records(&report);
    if (controllers->view.volumes &&
        reconciler_lagging_cache(&controllers->view, PROVISION) == NO_CACHE)
        claim_health_report(&controllers->view, controllers->runner, arena, conditions);
}

static bool has_content(const struct view *view, const struct record *snapshot)
{
    auto_free char *name = xprintf("snapcontent-%s", str_or(snapshot->owner.uid, ""));
    if (view_get(view, CONTENTS, name) || group_content_of(view, snapshot))
        return true;
    VIEW_FOREACH (struct content, content, view, CONTENTS)
        if (str_eq(content_handle(content), snapshot->id))
            return true;
    return false;
}

bool controllers_is_orphan(const struct controllers *controllers, const struct record *record)
{
    const struct view *view = &controllers->view;
    if (record->kind == ITEM_SNAPSHOT)
        return view_is_current(view, CONTENTS) && !has_content(view, record) &&
               (!record->group_id || groups_are_known(view));
    if (record->ephemeral)
        return volume_inline_is_abandoned(view->volumes, record);
    return !record->provisional && view_is_current(view, PVS) &&
           !view_next_pv_of(view, record->id, &(struct pv_cursor){0});
}

// Objects that are in use although their item was deleted have come from a backup of the cluster.
bool controllers_may_undelete(const struct controllers *controllers, const struct record *record)
{
    const struct view *view = &controllers->view;
    bool has_object = false, is_leaving = false;
    if (record->kind == ITEM_SNAPSHOT) {
        VIEW_FOREACH (struct content, content, view, CONTENTS)
            if (str_eq(content_handle(content), record->id)) {
                has_object = view_is_current(view, CONTENTS);
                is_leaving |= content->meta.terminating || content->being_deleted;
            }
    } else {
        struct pv_cursor cursor = {0};
        for (const struct pv *pv; (pv = view_next_pv_of(view, record->id, &cursor));) {
            has_object = view_is_current(view, PVS);
            is_leaving |= pv->meta.terminating || !str_eq(pv->phase, "Bound");
        }
    }
    return has_object ? !is_leaving : controllers_is_orphan(controllers, record);
}

struct json *controllers_describe_claim(const struct controllers *controllers,
                                        const struct record *volume, struct arena *arena)
{
    const struct record_owner *owner = &volume->owner;
    const struct claim *claim =
        view_find(&controllers->view, CLAIMS, owner->namespace, owner->name);
    bool known = claim && str_eq(claim->meta.uid, owner->uid);
    const struct json *kept = json_parse_or_null(
        arena, known ? claim_description_text(arena, claim, NULL, NULL) : volume->description);
    return json_build(
        arena,
        "{namespace: %s, name: %s, labels: %p, annotations: %p, annotationsOmitted: "
        "%p, accessModes: %p}",
        owner->namespace, owner->name,
        known ? json_parse_or_null(arena, claim->labels) : json_member(kept, "labels"),
        json_member(kept, "annotations"), json_member(kept, "annotationsOmitted"),
        json_new_strings(arena, known ? claim->access_modes
                                      : access_modes_names(arena, owner->access_modes)));
}

bool controllers_is_retained(const struct controllers *controllers, const struct record *record)
{
    return retention_is_wanted(&controllers->view, record);
}

bool controllers_is_lost(const struct controllers *controllers, const struct record *volume)
{
    return volume_is_lost(&controllers->view, volume);
}

bool controllers_know_orphans(const struct controllers *controllers)
{
    const struct view *view = &controllers->view;
    return view_is_current(view, CLAIMS) && view_is_current(view, PVS) &&
           view_is_current(view, CONTENTS);
}
