#include "apply/install/cluster_operator.h"

#include "apply/install/health.h"
#include "base/clock.h"
#include "base/names.h"
#include "base/str.h"
#include "base/version.h"
#include "codec/times.h"

#define API_VERSION "config.openshift.io/v1"
#define SNAPSHOT_CONTROLLER "csi-snapshot-controller" // its Deployment and its ClusterOperator

static const char *const summed_types[] = {"Available", "Progressing", "Degraded", "Upgradeable",
                                           NULL};

// The cluster-version operator makes the object too, but writes no conditions.
static bool another_reports(const struct json *live)
{
    JSON_FOREACH (entry, json_get(live, "metadata.managedFields"))
        if (json_get(entry, "fieldsV1.f:status.f:conditions") &&
            !str_eq(json_get_string(entry, "manager"), FIELD_MANAGER))
            return true;
    return false;
}

static const struct json *find_type(const struct json *conditions, const char *type)
{
    JSON_FOREACH (condition, conditions)
        if (str_eq(json_get_string(condition, "type"), type))
            return condition;
    return NULL;
}

static struct json *sum_up(struct arena *arena, const struct json *parts, const char *type)
{
    auto_buf struct buf reason = {0}, message = {0};
    JSON_FOREACH (part, parts) {
        const char *name = json_get_string(part, "type");
        if (!str_ends_with(name, type) || health_condition_is_good(part))
            continue;
        buf_printf(&reason, "%s%.*s_%s", reason.length ? "::" : "",
                   (int)(strlen(name) - strlen(type)), name,
                   str_or(json_get_string(part, "reason"), "Unknown"));
        buf_printf(&message, "%s%s: %s", message.length ? "\n" : "", name,
                   str_or(json_get_string(part, "message"), ""));
    }
    bool true_is_good = str_eq(type, "Available") || str_eq(type, "Upgradeable");
    return json_build(arena, "{type: %s, status: %s, reason: %s, message: %s}", type,
                      true_is_good == !reason.length ? "True" : "False",
                      str_or(reason.data, "AsExpected"), message.data);
}

static struct json *merge(struct arena *arena, const struct json *old, const struct json *bundles,
                          bool partial)
{
    struct json *parts = json_new(arena, JSON_ARRAY), *all = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (bundle, bundles)
        JSON_FOREACH (condition, json_member(bundle, "conditions"))
            if (!str_eq(json_get_string(bundle, "name"), FILES_BUNDLE))
                json_append(parts, json_copy(arena, condition));
    JSON_FOREACH (condition, partial ? old : NULL) {
        const char *type = json_get_string(condition, "type");
        if (!strv_contains(summed_types, type) && !find_type(parts, type))
            json_append(parts, json_copy(arena, condition));
    }
    if (!parts->first)
        return NULL;
    for (const char *const *type = summed_types; *type; type++)
        json_append(all, sum_up(arena, parts, *type));
    JSON_FOREACH (part, parts)
        json_append(all, json_copy(arena, part));

    struct time_text now = time_format(clock_wall_ns());
    JSON_FOREACH (condition, all) {
        const struct json *before = find_type(old, json_get_string(condition, "type"));
        bool same = json_equal(json_member(before, "status"), json_member(condition, "status"));
        const char *since = same ? json_get_string(before, "lastTransitionTime") : NULL;
        json_set(condition, "lastTransitionTime", json_build(arena, "%s", str_or(since, now.text)));
    }
    return all;
}

static bool same_conditions(const struct json *old, const struct json *new)
{
    JSON_FOREACH (condition, new)
        if (!json_equal(condition, find_type(old, json_get_string(condition, "type"))))
            return false;
    return old && old->length == new->length;
}

static int report(struct cluster *cluster, const char *name, const struct json *bundles,
                  bool partial, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *path = kube_path(&arena, API_VERSION, "clusteroperators", NULL, name);
    struct kube_answer answer =
        cluster_get_fields(cluster, &arena, path,
                           "status metadata.managedFields.manager "
                           "metadata.managedFields.fieldsV1.f:status.f:conditions");
    // A 404 names the object only where its kind is served.
    bool absent = answer.status == 404 && json_get_string(answer.body, "details.name");
    if ((answer.message && !absent) || another_reports(answer.body))
        return 0;
    const struct json *old = json_get(answer.body, "status.conditions");
    struct json *conditions = merge(&arena, old, bundles, partial);
    struct json *versions = json_build(&arena, "[{name: operator, version: %s}]", ORLOP_VERSION);
    if (!conditions || (same_conditions(old, conditions) &&
                        json_equal(versions, json_get(answer.body, "status.versions"))))
        return 0;

    struct json *object = json_build(
        &arena, "{apiVersion: %s, kind: ClusterOperator, metadata: {name: %s}, spec: {}}",
        API_VERSION, name);
    if (absent)
        answer = cluster_apply(cluster, &arena, path, object, false);
    json_set(
        object, "status",
        json_build(&arena, "{conditions: %p, versions: %p}", (void *)conditions, (void *)versions));
    if (!answer.message)
        answer =
            cluster_apply(cluster, &arena, arena_printf(&arena, "%s/status", path), object, false);
    return answer.message ? err_set(err, -EIO, "ClusterOperator %s: %s", name, answer.message) : 0;
}

int cluster_operator_report(struct cluster *cluster, const struct json *bundles, bool partial,
                            struct err *err)
{
    return report(cluster, "storage", bundles, partial, err);
}

static struct json *controller_health(struct arena *arena, const struct manifest *deployment,
                                      const struct json *bundles)
{
    if (deployment->outcome == OUTCOME_PRUNED)
        return json_build(arena, "[{conditions: [{type: SnapshotAvailable, status: 'False', "
                                 "reason: Pruned, message: 'apply again with the image orlop'}]}]");
    JSON_FOREACH (bundle, bundles)
        if (str_eq(json_get_string(bundle, "name"), deployment->bundle->name))
            return json_build(arena, "[%p]", (void *)bundle);
    return NULL;
}

void cluster_operator_report_hosted(struct cluster *guest, struct apply_plan *plan,
                                    const struct json *bundles)
{
    struct err err;
    LIST_FOREACH (struct manifest, manifest, &plan->manifests)
        if (manifest->cluster == CLUSTER_MANAGEMENT && str_eq(manifest->kind, "Deployment") &&
            str_eq(manifest->name, SNAPSHOT_CONTROLLER) && manifest->outcome != OUTCOME_FOREIGN &&
            report(guest, SNAPSHOT_CONTROLLER, controller_health(&plan->arena, manifest, bundles),
                   false, &err) < 0)
            apply_plan_note(plan, manifest->bundle, "%s", err.msg);
}
