#include "apply/install/health.h"

#include "base/str.h"

enum { SENTENCES_SHOWN = 5 };

struct collector {
    struct arena *arena;
    const struct manifest *workload;
    struct json *checks;
};

static void add_check(struct collector *collector, const char *kind, const char *path,
                      const char *name, bool optional)
{
    JSON_FOREACH (check, collector->checks)
        if (str_eq(json_get_string(check, "path"), path) &&
            json_get_int(check, "cluster", 0) == collector->workload->cluster)
            return;
    struct arena *arena = collector->arena;
    json_append(
        collector->checks,
        json_build(arena, "{cluster: %ld, kind: %s, path: %s, optional: %d, title: %s}",
                   (int64_t)collector->workload->cluster, kind, path, optional,
                   arena_printf(arena, "%s %s/%s", kind, collector->workload->namespace, name)));
}

// Finds the accounts, Secrets and ConfigMaps without which a pod cannot start.
static void add_inputs(struct collector *collector, const struct json *value)
{
    enum { SECRET_VOLUME = 1 };
    static const struct {
        const char *key, *field, *kind, *plural;
    } references[] = {
        {"serviceAccountName", "", "ServiceAccount", "serviceaccounts"},
        [SECRET_VOLUME] = {"secret", "secretName", "Secret", "secrets"},
        {"secret", "name", "Secret", "secrets"},
        {"secretRef", "name", "Secret", "secrets"},
        {"secretKeyRef", "name", "Secret", "secrets"},
        {"configMap", "name", "ConfigMap", "configmaps"},
        {"configMapRef", "name", "ConfigMap", "configmaps"},
        {"configMapKeyRef", "name", "ConfigMap", "configmaps"},
    };
    for (size_t i = 0; i < ARRAY_LEN(references); i++) {
        const char *name = json_get_string(value, references[i].field);
        bool optional = json_get_bool(value, "optional");
        // A bundle's optional Secret volume is the likeliest reason if its pods are not available.
        if (str_eq(value->key, references[i].key) && !str_empty(name) &&
            (!optional || (i == SECRET_VOLUME && collector->workload->bundle->embedded)))
            add_check(collector, references[i].kind,
                      kube_path(collector->arena, "v1", references[i].plural,
                                collector->workload->namespace, name),
                      name, optional);
    }
    JSON_FOREACH (child, value)
        add_inputs(collector, child);
}

static bool is_workload_kind(const char *kind)
{
    return str_eq(kind, "Deployment") || str_eq(kind, "DaemonSet") || str_eq(kind, "StatefulSet");
}

static const char *summarise(struct arena *arena, const struct json *sentences)
{
    auto_buf struct buf text = {0};
    size_t shown = 0;
    JSON_FOREACH (sentence, sentences)
        if (shown++ < SENTENCES_SHOWN)
            buf_printf(&text, "%s%s", text.length ? "; " : "", sentence->text);
    if (shown > SENTENCES_SHOWN)
        buf_printf(&text, "; and %zu more", shown - SENTENCES_SHOWN);
    return arena_strdup(arena, text.data);
}

struct json *health_checklist(struct arena *arena, const struct apply_plan *plan)
{
    struct json *checklist = json_new(arena, JSON_ARRAY);
    LIST_FOREACH (struct bundle, bundle, &plan->bundles) {
        struct collector collector = {.arena = arena, .checks = json_new(arena, JSON_ARRAY)};
        int64_t present = 0, absent = 0;
        LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
            if (manifest->bundle != bundle || manifest->outcome == OUTCOME_PRUNED)
                continue;
            bool is_there = manifest->settled && manifest->outcome < OUTCOME_FAILED;
            ++*(is_there ? &present : &absent);
            if (!is_there || !manifest->path || !manifest->namespace)
                continue;
            collector.workload = manifest;
            if (str_after(manifest->api_version, "apps/") && is_workload_kind(manifest->kind))
                add_check(&collector, manifest->kind, manifest->path, manifest->name, false);
            if (manifest_pod_spec(manifest) && manifest->outcome != OUTCOME_FOREIGN)
                add_inputs(&collector, manifest_pod_spec(manifest));
        }
        if (!bundle->embedded && !present && !absent && !bundle->problems->first)
            continue;
        json_append(checklist,
                    json_build(arena,
                               "{name: %s, prefix: %s, objects: %ld, incomplete: %d, reason: %s, "
                               "problems: %s, checks: %p}",
                               bundle->name, bundle->prefix, present,
                               absent || (!present && bundle->problems->first), bundle->reason,
                               summarise(arena, bundle->problems), (void *)collector.checks));
    }
    return checklist;
}

bool health_entry_is_valid(const struct json *entry)
{
    bool is_valid = json_get_string(entry, "name") && json_get_string(entry, "prefix") &&
                    (json_get_string(entry, "reason") ? json_get_string(entry, "problems") != NULL
                                                      : !json_get_bool(entry, "incomplete"));
    JSON_FOREACH (check, json_member(entry, "checks"))
        is_valid &= json_get_int(check, "cluster", 0) == CLUSTER_GUEST &&
                    json_get_string(check, "kind") && json_get_string(check, "title") &&
                    str_after(json_get_string(check, "path"), "/api");
    return is_valid;
}

bool health_has_workloads(const struct json *checklist)
{
    JSON_FOREACH (bundle, checklist)
        if (json_first(json_member(bundle, "checks")))
            return true;
    return false;
}

enum aspect { AVAILABLE, PROGRESSING, DEGRADED, ASPECTS };

// The reasons why one bundle is not healthy, for each type of condition.
struct findings {
    struct arena *arena;
    const char *reason[ASPECTS];
    struct json sentences[ASPECTS];
};

static void find(struct findings *findings, enum aspect aspect, const char *reason,
                 const char *sentence)
{
    JSON_FOREACH (earlier, &findings->sentences[aspect])
        if (str_eq(earlier->text, sentence))
            return;
    findings->reason[aspect] = str_or(findings->reason[aspect], reason);
    json_append(&findings->sentences[aspect], json_build(findings->arena, "%s", sentence));
}

static void judge_workload(struct findings *findings, const char *kind, const char *title,
                           const struct json *workload)
{
    struct arena *arena = findings->arena;
    const struct json *status = json_member(workload, "status");
    bool per_node = str_eq(kind, "DaemonSet");
    int64_t wanted = per_node ? json_get_int(status, "desiredNumberScheduled", 0)
                              : json_get_int(workload, "spec.replicas", 1);
    int64_t available = json_get_int(status, per_node ? "numberAvailable" : "availableReplicas", 0);
    int64_t updated =
        json_get_int(status, per_node ? "updatedNumberScheduled" : "updatedReplicas", 0);
    int64_t observed = json_get_int(status, "observedGeneration", 0);
    const char *counts = arena_printf(arena, "%s has %ld of %ld pods available and %ld up to date",
                                      title, available, wanted, updated);
    if (!observed)
        counts = arena_printf(arena, "%s has not been started yet", title);
    if (!observed || (wanted && !available))
        find(findings, AVAILABLE, "Deploying", counts);
    if (observed < json_get_int(workload, "metadata.generation", 0) || updated < wanted ||
        available < wanted || json_get_int(status, "replicas", 0) > updated)
        find(findings, PROGRESSING, "Deploying", counts);
    JSON_FOREACH (condition, json_member(status, "conditions")) {
        const char *type = json_get_string(condition, "type");
        bool holds = str_eq(json_get_string(condition, "status"), "True");
        bool stalled = str_eq(type, "Progressing") &&
                       str_eq(json_get_string(condition, "reason"), "ProgressDeadlineExceeded");
        if (stalled || (str_eq(type, "ReplicaFailure") && holds))
            find(findings, DEGRADED, "WorkloadFailing",
                 arena_printf(arena, "%s: %s", title,
                              str_or(json_get_string(condition, "message"), type)));
    }
}

static void run_check(struct findings *findings, struct cluster clusters[CLUSTER_ROLES],
                      const struct json *check)
{
    auto_arena struct arena scratch = {0};
    struct cluster *cluster = &clusters[json_get_int(check, "cluster", 0)];
    const char *kind = json_get_string(check, "kind"), *title = json_get_string(check, "title");
    struct kube_answer answer =
        cluster_get_fields(cluster, &scratch, json_get_string(check, "path"),
                           "metadata.generation spec.replicas status");
    bool is_workload = is_workload_kind(kind);
    if (!answer.message) {
        if (is_workload)
            judge_workload(findings, kind, title, answer.body);
        return;
    }
    if (json_get_bool(check, "optional")) {
        if (answer.status == 404 && findings->reason[AVAILABLE])
            find(
                findings, AVAILABLE, NULL,
                arena_printf(&scratch, "%s is missing, so the pods need other credentials", title));
        return;
    }
    const char *reason = "Unreadable", *sentence = answer.message;
    if (cluster->lost) {
        reason = cluster->reason;
    } else if (answer.status == 404) {
        reason = is_workload ? "WorkloadMissing" : "InputMissing";
        sentence = arena_printf(&scratch, "%s is missing in %s; %s", title, cluster->title,
                                is_workload ? "run orlop apply" : "create it");
    }
    find(findings, DEGRADED, reason, sentence);
    if (is_workload)
        find(findings, AVAILABLE, reason, sentence);
}

static struct json *read_bundle(struct arena *arena, struct cluster clusters[CLUSTER_ROLES],
                                const struct json *bundle)
{
    static const char *const types[] = {"Available", "Progressing", "Degraded"};
    auto_arena struct arena scratch = {0};
    struct findings findings = {.arena = &scratch};
    const char *reason = json_get_string(bundle, "reason");
    if (reason)
        find(&findings, DEGRADED, reason, json_get_string(bundle, "problems"));
    if (json_get_bool(bundle, "incomplete"))
        find(&findings, AVAILABLE, reason, "not all of its objects are applied");
    JSON_FOREACH (check, json_member(bundle, "checks"))
        run_check(&findings, clusters, check);

    const char *const all_well[] = {
        arena_printf(&scratch, "%ld objects are in place", json_get_int(bundle, "objects", 0)),
        "nothing is rolling out", "nothing is wrong"};
    struct json *conditions = json_new(&scratch, JSON_ARRAY);
    for (int aspect = 0; aspect < ASPECTS; aspect++) {
        bool good = !findings.sentences[aspect].first;
        json_append(
            conditions,
            json_build(
                &scratch, "{type: %s, status: %s, reason: %s, message: %s}",
                arena_printf(&scratch, "%s%s", json_get_string(bundle, "prefix"), types[aspect]),
                good == (aspect == AVAILABLE) ? "True" : "False",
                str_or(findings.reason[aspect], "AsExpected"),
                good ? all_well[aspect] : summarise(&scratch, &findings.sentences[aspect])));
    }
    return json_build(arena, "{name: %s, conditions: %p}", json_get_string(bundle, "name"),
                      (void *)conditions);
}

struct json *health_read(struct arena *arena, struct cluster clusters[CLUSTER_ROLES],
                         const struct json *checklist)
{
    struct json *bundles = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (bundle, checklist)
        json_append(bundles, read_bundle(arena, clusters, bundle));
    return bundles;
}

bool health_condition_is_good(const struct json *condition)
{
    return str_eq(json_get_string(condition, "status"),
                  str_ends_with(json_get_string(condition, "type"), "Available") ? "True"
                                                                                 : "False");
}

bool health_is_good(const struct json *bundles)
{
    JSON_FOREACH (bundle, bundles)
        JSON_FOREACH (condition, json_member(bundle, "conditions"))
            if (!health_condition_is_good(condition))
                return false;
    return true;
}
