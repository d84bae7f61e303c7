#include "apply/install/install.h"

#include "apply/install/diff.h"
#include "apply/install/prune.h"
#include "apply/install/users.h"
#include "base/clock.h"
#include "base/names.h"
#include "base/str.h"
#include "codec/times.h"

// One try at one manifest.
struct attempt {
    const struct installer *installer;
    struct apply_plan *plan;
    struct cluster *cluster;
    struct manifest *manifest;
    struct arena scratch;
    const char *collection; // the path of its kind, outside namespaces
    const struct json *live;
};

static void settle(struct manifest *manifest, enum outcome outcome)
{
    manifest->outcome = outcome;
    manifest->settled = true;
}

static const char *locate_in_file(struct attempt *attempt, const char *message)
{
    const struct manifest *manifest = attempt->manifest;
    return arena_printf(&attempt->plan->arena, "%s:%u: %s: %s", manifest->file,
                        manifest->json->line, manifest_title(&attempt->scratch, manifest), message);
}

static void leave_alone(struct attempt *attempt)
{
    attempt->manifest->uid =
        arena_strdup(&attempt->plan->arena, json_get_string(attempt->live, "metadata.uid"));
    settle(attempt->manifest, OUTCOME_FOREIGN);
}

// These three return false, for "go no further".
static bool fail(struct attempt *attempt, const char *reason, const char *message)
{
    apply_plan_problem(attempt->plan, attempt->manifest->bundle, reason, "%s",
                       locate_in_file(attempt, message));
    settle(attempt->manifest, OUTCOME_FAILED);
    return false;
}

static bool postpone(struct attempt *attempt, const char *message)
{
    const char *lost = attempt->cluster->lost;
    attempt->manifest->reason = lost ? attempt->cluster->reason : "NotApplied";
    attempt->manifest->obstacle =
        lost ? arena_strdup(&attempt->plan->arena, lost) : locate_in_file(attempt, message);
    return false;
}

static const char *remedy_for_immutable(const struct manifest *manifest)
{
    if (kind_holds_data(manifest->api_version, manifest->kind))
        return "; undo the change, since deleting this object can erase data";
    return str_eq(manifest->kind, "StatefulSet") ? "; delete it with --cascade=orphan, which keeps "
                                                   "its pods and claims, and apply again"
                                                 : "; delete the object and apply again";
}

static bool refused(struct attempt *attempt, const struct kube_answer *answer)
{
    struct arena *scratch = &attempt->scratch;
    if (answer->status == 404 || answer_is_transient(answer))
        return postpone(attempt, answer->message);
    const struct manifest *manifest = attempt->manifest;
    if (answer->status == 403 && manifest->if_forbidden) {
        apply_plan_note(attempt->plan, manifest->bundle, "this user may not apply %s in %s; %s",
                        manifest_title(scratch, manifest), attempt->cluster->title,
                        manifest->if_forbidden);
        leave_alone(attempt);
        return false;
    }
    const char *rules = strstr(answer->message, "not currently held:\n");
    if (answer->status == 403 && rules) {
        char *list = arena_strdup(scratch, strchr(rules, '\n') + 1);
        for (char *newline = list; (newline = strchr(newline, '\n'));)
            *newline = ' ';
        return fail(attempt, "MissingRules",
                    arena_printf(scratch,
                                 "Kubernetes lets nobody grant rules that they lack; apply as an "
                                 "administrator, or give this user the missing rules: %s",
                                 list));
    }
    bool immutable =
        attempt->live && answer->status == 422 &&
        (strstr(answer->message, "immutable") || strstr(answer->message, "updates to"));
    return fail(attempt, answer->status == 403 ? "Forbidden" : "Refused",
                arena_printf(scratch, "%s%s", answer->message,
                             immutable ? remedy_for_immutable(attempt->manifest) : ""));
}

static const struct manifest *find_namespace(const struct attempt *attempt)
{
    LIST_FOREACH (struct manifest, other, &attempt->plan->manifests)
        if (manifest_is(other, "", "Namespace") && other->cluster == attempt->manifest->cluster &&
            str_eq(other->name, attempt->manifest->namespace))
            return other;
    return NULL;
}

// The server lacks the manifest's CRD or Namespace; `needed` is the one in the plan, if any.
static bool lacks(struct attempt *attempt, const struct manifest *needed, const char *message)
{
    struct manifest *manifest = attempt->manifest;
    if (needed && needed->outcome >= OUTCOME_FAILED)
        return fail(attempt, "NotApplied",
                    arena_printf(&attempt->scratch, "it needs %s, which was not applied",
                                 manifest_title(&attempt->scratch, needed)));
    if (!attempt->installer->dry_run || (needed && !needed->settled))
        return postpone(attempt, message);
    if (!needed || needed->outcome > OUTCOME_CHANGED)
        return fail(attempt, "NotApplied", message);
    // A dry run has not made the CRD or Namespace, so the server cannot validate this manifest.
    manifest->diff = diff_objects(&attempt->plan->arena, NULL, manifest->json);
    settle(manifest, OUTCOME_CREATED);
    return false;
}

// Group snapshots are optional, and somebody else's CRDs for them may be older than v1. The CRD is
// asked, not discovery, which also lacks a kind that is about to be served.
static bool fit_definition(struct attempt *attempt)
{
    struct manifest *manifest = attempt->manifest;
    if (!manifest->bundle->embedded || !manifest_is_group_class(manifest))
        return true;
    const struct manifest *crd = apply_plan_find_definition(attempt->plan, manifest);
    if (!crd || crd->outcome != OUTCOME_FOREIGN)
        return true;
    struct kube_answer answer = cluster_get_fields(attempt->cluster, &attempt->scratch, crd->path,
                                                   "spec.versions.name spec.versions.served");
    if (answer.message)
        return refused(attempt, &answer);
    const char *wanted = strchr(manifest->api_version, '/') + 1;
    JSON_FOREACH (version, json_get(answer.body, "spec.versions"))
        if (str_eq(json_get_string(version, "name"), wanted) && json_get_bool(version, "served"))
            return true;
    apply_plan_note(attempt->plan, manifest->bundle,
                    "%s is left out, because someone else's CRD %s does not serve %s; for group "
                    "snapshots, upgrade their CRDs and run `orlop apply`",
                    manifest_title(&attempt->scratch, manifest), crd->name, wanted);
    list_remove(&attempt->plan->manifests, &manifest->link);
    manifest->settled = true;
    return false;
}

static bool find_path(struct attempt *attempt)
{
    struct manifest *manifest = attempt->manifest;
    struct arena *arena = &attempt->plan->arena;
    struct kube_answer served = cluster_discover(attempt->cluster, manifest->api_version);
    if (served.message && served.status != 404)
        return refused(attempt, &served);
    const struct json *resource = discovery_find_kind(served.body, manifest->kind);
    if (!resource)
        return lacks(
            attempt, apply_plan_find_definition(attempt->plan, manifest),
            arena_printf(&attempt->scratch,
                         "%s does not serve this kind in %s; check the spelling, or install "
                         "its CRD",
                         attempt->cluster->title, manifest->api_version));
    const char *plural = json_get_string(resource, "name");
    manifest_set_namespace(
        arena, manifest,
        json_get_bool(resource, "namespaced") ? str_or(manifest->namespace, "default") : NULL);
    attempt->collection = kube_path(&attempt->scratch, manifest->api_version, plural, NULL, NULL);
    manifest->path =
        kube_path(arena, manifest->api_version, plural, manifest->namespace, manifest->name);
    return true;
}

static bool read_live(struct attempt *attempt)
{
    struct kube_answer answer =
        cluster_get(attempt->cluster, &attempt->scratch, attempt->manifest->path);
    if (answer.message && answer.status != 404)
        return refused(attempt, &answer);
    attempt->live = answer.message ? NULL : answer.body;
    if (json_get_string(attempt->live, "metadata.deletionTimestamp"))
        return postpone(attempt, "it is being deleted");
    return true;
}

static bool came_from_files(const struct json *live)
{
    const struct json *label = json_member(json_get(live, "metadata.labels"), BUNDLE_LABEL);
    return str_eq(json_string(label), FILES_BUNDLE);
}

bool install_is_foreign(const struct json *live)
{
    const struct json *label = json_member(json_get(live, "metadata.labels"), MANAGED_BY_LABEL);
    return live && (!str_eq(json_string(label), FIELD_MANAGER) || came_from_files(live));
}

// Blocks the whole bundle if somebody else has installed a CSIDriver of the same name.
static bool guard_bundle(struct attempt *attempt)
{
    struct bundle *bundle = attempt->manifest->bundle;
    if (bundle->guarded || !bundle->embedded)
        return true;
    LIST_FOREACH (struct manifest, driver, &attempt->plan->manifests) {
        if (driver->bundle != bundle || !manifest_is(driver, "storage.k8s.io", "CSIDriver"))
            continue;
        struct cluster *cluster = &attempt->installer->clusters[driver->cluster];
        struct kube_answer answer = cluster_get(
            cluster, &attempt->scratch,
            kube_path(&attempt->scratch, driver->api_version, "csidrivers", NULL, driver->name));
        if (answer.message && answer.status != 404) {
            attempt->cluster = cluster;
            return refused(attempt, &answer);
        }
        if (answer.message || !install_is_foreign(answer.body))
            continue;
        apply_plan_problem(
            attempt->plan, bundle, "ForeignDriver",
            "someone else installed CSIDriver %s; remove that installation, or %s to hand it over",
            driver->name,
            came_from_files(answer.body) ? "remove its label " BUNDLE_LABEL
                                         : "label it " MANAGED_BY_LABEL "=" FIELD_MANAGER);
        LIST_FOREACH (struct manifest, manifest, &attempt->plan->manifests)
            if (manifest->bundle == bundle)
                settle(manifest, OUTCOME_BLOCKED);
        return false;
    }
    return bundle->guarded = true;
}

struct class_conflict {
    struct attempt *attempt;
    bool yields;
};

static void note_conflicting_class(void *context, const struct json *other)
{
    struct class_conflict *class_conflict = context;
    struct attempt *attempt = class_conflict->attempt;
    const struct manifest *manifest = attempt->manifest;
    if (!default_class_conflicts(manifest, other))
        return;
    class_conflict->yields = true;
    if (!manifest->bundle->embedded)
        apply_plan_note(
            attempt->plan, manifest->bundle, "%s is not made the default, because %s is",
            manifest_title(&attempt->scratch, manifest), json_get_string(other, "metadata.name"));
}

static bool yield_default(struct attempt *attempt)
{
    struct manifest *manifest = attempt->manifest;
    const char *annotation = default_class_annotation(manifest);
    if (manifest->outranked_by && manifest->outranked_by->outcome == OUTCOME_BLOCKED)
        manifest_set_metadata(&attempt->plan->arena, manifest, "annotations", annotation, "true");
    if (!manifest_is_default_class(manifest))
        return true;
    const struct json *choice =
        json_member(json_get(attempt->live, "metadata.annotations"), annotation);
    // If an administrator has set the annotation to "false", a bundle does not set it back.
    struct class_conflict class_conflict = {attempt, manifest->bundle->embedded &&
                                                         str_eq(json_string(choice), "false")};
    struct kube_answer classes = cluster_each(
        attempt->cluster, &attempt->scratch, attempt->collection,
        "driver metadata.name metadata.annotations", note_conflicting_class, &class_conflict);
    if (classes.message)
        return refused(attempt, &classes);
    if (class_conflict.yields)
        manifest_set_metadata(&attempt->plan->arena, manifest, "annotations", annotation, NULL);
    return true;
}

// A CRD is settled only once its kind is served.
static void await_established(struct attempt *attempt, const struct json *crd)
{
    const char *obstacle = "it is not established yet";
    JSON_FOREACH (condition, json_get(crd, "status.conditions")) {
        const char *type = json_get_string(condition, "type");
        bool holds = str_eq(json_get_string(condition, "status"), "True");
        if (str_eq(type, "Established") && holds)
            return;
        if (str_eq(type, "NamesAccepted") && !holds)
            obstacle = str_or(json_get_string(condition, "message"), obstacle);
    }
    attempt->manifest->settled = postpone(attempt, obstacle);
}

static void send_object(struct attempt *attempt)
{
    struct manifest *manifest = attempt->manifest;
    struct arena *arena = &attempt->plan->arena;
    bool dry_run = attempt->installer->dry_run;
    if (manifest->source)
        manifest_set_metadata(arena, manifest, "annotations", SOURCE_ANNOTATION, manifest->source);
    struct kube_answer answer =
        cluster_apply(attempt->cluster, &attempt->scratch, manifest->path, manifest->json, dry_run);
    if (answer.status == 404) {
        lacks(attempt, find_namespace(attempt), answer.message);
        return;
    }
    if (answer.message) {
        refused(attempt, &answer);
        return;
    }
    const struct json *diff = diff_objects(&attempt->scratch, attempt->live, answer.body);
    manifest->uid = arena_strdup(arena, json_get_string(answer.body, "metadata.uid"));
    settle(manifest, !attempt->live ? OUTCOME_CREATED
                     : diff->first  ? OUTCOME_CHANGED
                                    : OUTCOME_UNCHANGED);
    if (dry_run) {
        manifest->diff = json_copy(arena, diff);
        return;
    }
    install_announce(attempt->installer, manifest);
    if (manifest_is_crd(manifest))
        await_established(attempt, answer.body);
}

// MicroShift puts its own spec into the snapshot CRDs at every start, and keeps their labels. If
// Orlop wrote its own back, the two would take turns, and each turn ends every watch of the kind.
// A change that was made with kubectl is made only once, and so is corrected like any other.
static bool yield_definition(struct attempt *attempt)
{
    if (!attempt->live || !attempt->manifest->bundle->embedded ||
        !manifest_is_crd(attempt->manifest))
        return true;
    struct kube_answer answer = cluster_get_fields(
        attempt->cluster, &attempt->scratch, attempt->manifest->path,
        "metadata.managedFields.manager metadata.managedFields.fieldsV1.f:spec.f:versions");
    if (answer.message)
        return refused(attempt, &answer);
    bool is_taken = false;
    JSON_FOREACH (entry, json_get(answer.body, "metadata.managedFields")) {
        const char *manager = json_get_string(entry, "manager");
        if (!json_get(entry, "fieldsV1.f:spec.f:versions"))
            continue;
        if (str_eq(manager, FIELD_MANAGER))
            return true;
        is_taken |= !str_after(manager, "kubectl");
    }
    if (is_taken)
        leave_alone(attempt);
    return !is_taken;
}

// Pods must not be switched to a Secret or ConfigMap that this run has yet to make.
static bool await_inputs(struct attempt *attempt)
{
    const struct manifest *manifest = attempt->manifest;
    const struct json *pod = manifest->bundle->embedded ? NULL : manifest_pod_spec(manifest);
    LIST_FOREACH (struct manifest, input, &attempt->plan->manifests) {
        if (!pod || input == manifest)
            break;
        if ((!input->settled || input->outcome >= OUTCOME_FAILED) &&
            (manifest_is(input, "", "Secret") || manifest_is(input, "", "ConfigMap")) &&
            str_eq(input->namespace, manifest->namespace) && users_need(pod, input))
            return lacks(attempt, input,
                         str_join(&attempt->scratch, "it waits for ",
                                  manifest_title(&attempt->scratch, input), NULL));
    }
    return true;
}

static void try_manifest(struct attempt *attempt)
{
    struct manifest *manifest = attempt->manifest;
    if (!guard_bundle(attempt) || !fit_definition(attempt) || !find_path(attempt) ||
        !read_live(attempt))
        return;
    if (manifest->outcome != OUTCOME_PENDING && attempt->live) {
        manifest->settled = true;
        await_established(attempt, attempt->live);
    } else if (manifest->bundle->embedded && install_is_foreign(attempt->live)) {
        leave_alone(attempt);
    } else if (yield_definition(attempt) && yield_default(attempt) && await_inputs(attempt)) {
        send_object(attempt);
    }
}

bool install_pass(const struct installer *installer)
{
    bool complete = true;
    LIST_FOREACH (struct manifest, manifest, &installer->plan->manifests) {
        if (manifest->settled)
            continue;
        struct attempt attempt = {.installer = installer,
                                  .plan = installer->plan,
                                  .cluster = &installer->clusters[manifest->cluster],
                                  .manifest = manifest};
        try_manifest(&attempt);
        arena_free(&attempt.scratch);
        complete &= manifest->settled;
    }
    return complete;
}

void install_give_up(const struct installer *installer)
{
    LIST_FOREACH (struct manifest, manifest, &installer->plan->manifests)
        if (!manifest->settled)
            apply_plan_problem(installer->plan, manifest->bundle, manifest->reason, "%s",
                               manifest->obstacle);
}

void install_announce(const struct installer *installer, const struct manifest *manifest)
{
    static const char *const words[][2] = {
        [OUTCOME_CREATED] = {"Created", "created"},
        [OUTCOME_CHANGED] = {"Updated", "updated"},
        [OUTCOME_PRUNED] = {"Deleted", "pruned"},
    };
    if (manifest->outcome >= ARRAY_LEN(words) || !words[manifest->outcome][0])
        return;
    auto_arena struct arena arena = {0};
    const char *const *word = words[manifest->outcome];
    const char *namespace = str_or(manifest->namespace, "default");
    struct time_text now = time_format(clock_wall_ns());
    const struct json *event = json_build(
        &arena,
        "{apiVersion: v1, kind: Event, metadata: {generateName: orlop-apply-}, type: Normal, "
        "involvedObject: {apiVersion: %s, kind: %s, namespace: %s, name: %s, uid: %s}, reason: %s, "
        "message: %s, source: {component: %s, host: %s}, firstTimestamp: %s, lastTimestamp: %s, "
        "count: 1}",
        manifest->api_version, manifest->kind, manifest->namespace, manifest->name, manifest->uid,
        arena_printf(&arena, "%s%s", manifest->kind, word[0]),
        arena_printf(&arena, "Orlop %s %s of bundle %s", word[1], manifest_title(&arena, manifest),
                     manifest->bundle->name),
        FIELD_MANAGER, installer->host, now.text, now.text);
    cluster_send(&installer->clusters[manifest->cluster], &arena, "POST",
                 kube_path(&arena, "v1", "events", namespace, NULL), event);
}
