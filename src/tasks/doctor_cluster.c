// The checks of `orlop doctor` that ask the API server.
#include "tasks/doctor.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/times.h"
#include "kube/client/kubeconfig.h"
#include "model/default_class.h"
#include "model/kinds.h"
#include "net/tls/certificate.h"
#include "tasks/access.h"

enum {
    MOST_SKEW_MS = 60 * 1000,
    RENEW_SECONDS = 30 * 24 * 3600,
    MOST_STUCK_NAMED = 5,
    MOST_FINALIZERS_NAMED = 10
};

#define NAME_FIELDS "metadata.name metadata.namespace "
#define DRIVERS_ANNOTATION "csi.volume.kubernetes.io/nodeid"

struct visit {
    struct doctor *doctor;
    struct kube_sync *api;
    int64_t now_ns; // by the API server's clock, where it tells
    struct map our_classes;
    const struct kube_kind *kind; // that is being searched for stuck objects
    unsigned stuck;
};

static void note_unchecked(struct visit *visit, const char *check, const struct err *err)
{
    doctor_find(visit->doctor, CONDITION_NOTICE, check,
                arena_printf(visit->doctor->arena, "not checked: %s", err->msg),
                "give an administrator's --kubeconfig");
}

// NULL, with a finding, if they cannot be listed.
static const struct json *list(struct visit *visit, const char *check, const struct kube_kind *kind,
                               const char *fields)
{
    struct json *objects;
    struct err err;
    const char *path = kube_sync_list_path(visit->api, kind, NULL);
    if (kube_sync_list(visit->api, path, fields, &objects, &err) == 0)
        return objects;
    note_unchecked(visit, check, &err);
    return NULL;
}

// For the kinds of which tenants can make any number.
static void inspect_each(struct visit *visit, const char *check, const struct kube_kind *kind,
                         const char *fields, kube_visit_fn *inspect)
{
    struct err err;
    visit->kind = kind;
    const char *path = kube_sync_list_path(visit->api, kind, NULL);
    if (kube_sync_each(visit->api, path, fields, inspect, visit, &err) < 0)
        note_unchecked(visit, check, &err);
}

static bool check_connection(struct visit *visit)
{
    struct err err;
    kube_sync_call(visit->api, "GET", "/version", NULL, NULL, &err);
    struct kube_client *client = visit->api->client;
    enum kube_state state = client ? kube_client_state(client) : KUBE_BAD_KUBECONFIG;
    const char *message = client ? kube_client_message(client) : err.msg;
    if (state == KUBE_CONNECTED) {
        doctor_find(visit->doctor, CONDITION_OK, "TLS",
                    arena_printf(visit->doctor->arena, "%s, which accepts %s", message,
                                 tls_build.protocols),
                    NULL);
        return true;
    }
    const char *check = "Credentials";
    const char *remedy = "start Kubernetes, or set `kubeconfig` to a working file";
    if (state == KUBE_WRONG_CLOCK) {
        check = "Clock";
        remedy = "set the clock, as with `timedatectl set-ntp true`, or else renew the certificate";
    } else if (strstr(message, TLS_INSTALL_MBEDTLS)) {
        check = "TLS";
        remedy = "for an API server in FIPS mode or with TLS 1.3 only, " TLS_INSTALL_MBEDTLS;
    } else if (state == KUBE_UNTRUSTED || strstr(message, "TLS")) {
        check = "TLS";
        remedy = arena_printf(
            visit->doctor->arena,
            "let the API server accept %s, and use a kubeconfig that has its authority",
            tls_build.protocols);
    } else if (state == KUBE_UNREACHABLE || state == KUBE_CONNECTING) {
        check = "API";
    }
    doctor_find(visit->doctor, CONDITION_PROBLEM, check, message, remedy);
    return false;
}

// The review is stored nowhere, and is stamped with the server's time.
static const char *check_clock(struct visit *visit)
{
    struct json *review;
    struct err err;
    kube_sync_call(visit->api, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews",
                   json_new(visit->api->arena, JSON_OBJECT), &review, &err);
    int64_t own_ns = visit->now_ns = clock_wall_ns();
    if (!time_parse(json_get_string(review, "metadata.creationTimestamp"), &visit->now_ns)) {
        doctor_find(visit->doctor, CONDITION_NOTICE, "Clock",
                    "the API server does not tell its time", "compare `date` on both machines");
        return NULL;
    }
    int64_t skew_ms = llabs(own_ns - visit->now_ns) / NS_PER_MS;
    if (skew_ms > MOST_SKEW_MS)
        doctor_find(visit->doctor, CONDITION_PROBLEM, "Clock",
                    arena_printf(visit->doctor->arena, "it is %s %s the API server's",
                                 duration_human(skew_ms).text,
                                 own_ns > visit->now_ns ? "ahead of" : "behind"),
                    "set both, as with `timedatectl set-ntp true`");
    else
        doctor_find(visit->doctor, CONDITION_OK, "Clock",
                    arena_printf(visit->doctor->arena, "%s, as on the API server",
                                 time_format(own_ns).text),
                    NULL);
    return json_get_string(review, "status.userInfo.username");
}

static void check_credentials(struct visit *visit, const char *user)
{
    struct doctor *doctor = visit->doctor;
    auto_kubeconfig struct kubeconfig file = {0};
    struct certificate certificate;
    struct err err;
    if (kubeconfig_load_first(visit->api->kubeconfig_paths, &file, &err) < 0)
        return;
    const struct credentials *own = file.target.credentials;
    user = str_or(user, file.path);
    if (credentials_client_certificate(own, &certificate) &&
        certificate.not_after < visit->now_ns / NS_PER_SECOND + RENEW_SECONDS)
        doctor_find(doctor, CONDITION_NOTICE, "Credentials",
                    arena_printf(doctor->arena, "the certificate in %s expires at %s", file.path,
                                 time_format(certificate.not_after * NS_PER_SECOND).text),
                    "renew it");

    bool has_store = doctor->config->hostpath;
    const char *resource = has_store ? pv_kind.plural : content_kind.plural;
    if (access_is_allowed(visit->api, "create", has_store ? "" : SNAPSHOT_GROUP, resource, &err) <=
        0)
        doctor_find(doctor, CONDITION_PROBLEM, "Credentials",
                    arena_printf(doctor->arena, "%s may not create %s", user, resource),
                    "use a file from `orlop kubeconfig`");
    else if (doctor->config->apply && access_require_administrator(visit->api, &err) < 0)
        doctor_find(doctor, CONDITION_PROBLEM, "Credentials",
                    arena_printf(doctor->arena, "%s may not apply the bundles", user),
                    "on a worker, set `apply: false`");
    else
        doctor_find(doctor, CONDITION_OK, "Credentials",
                    arena_printf(doctor->arena, "%s has the rights of user %s", file.path, user),
                    NULL);
}

static void check_registration(struct visit *visit)
{
    struct doctor *doctor = visit->doctor;
    const struct config *config = doctor->config;
    const struct json *nodes = list(visit, "Registration", &node_kind,
                                    NAME_FIELDS "metadata.annotations[" DRIVERS_ANNOTATION "]");
    const struct json *own = NULL;
    JSON_FOREACH (node, nodes)
        if (str_eq(json_get_string(node, "metadata.name"), config->node_name))
            own = node;
    // The kubelet notes its drivers here too, and unlike a CSINode the daemon's role may read it.
    const char *drivers =
        json_string(json_member(json_get(own, "metadata.annotations"), DRIVERS_ANNOTATION));
    if (nodes && !own)
        doctor_find(doctor, CONDITION_PROBLEM, "Registration",
                    arena_printf(doctor->arena, "there is no Node %s", config->node_name),
                    "start the kubelet and Orlop, and correct nodeName if it is set");
    else if (own && !strstr(str_or(drivers, ""), "\"" HOSTPATH_DRIVER "\""))
        doctor_find(doctor, CONDITION_PROBLEM, "Registration",
                    arena_printf(doctor->arena,
                                 "the kubelet of %s has not registered " HOSTPATH_DRIVER,
                                 config->node_name),
                    arena_printf(doctor->arena,
                                 "start Orlop, and set kubeletDir if the kubelet's root is not %s",
                                 config->kubelet_dir));
    else if (own)
        doctor_find(doctor, CONDITION_OK, "Registration",
                    arena_printf(doctor->arena, "the kubelet of %s has " HOSTPATH_DRIVER,
                                 config->node_name),
                    NULL);
}

// As in the daemon, a Deployment counts unless its account is known to lack the rights.
static bool is_denied(struct kube_sync *api, const struct deployment *deployment)
{
    // Tenants can make any number of Deployments, so the answers are not kept.
    auto_arena struct arena scratch = {0};
    struct arena *kept = api->arena;
    struct json *review = deployment_access_review(&scratch, deployment);
    struct err ignored;
    api->arena = &scratch;
    int r = kube_sync_call(api, "POST", ACCESS_REVIEW_PATH, review, &review, &ignored);
    api->arena = kept;
    return r == 0 && !json_get_bool(review, "status.allowed");
}

static int inspect_deployment(void *context, const struct json *object)
{
    struct visit *visit = context;
    struct doctor *doctor = visit->doctor;
    auto_free struct deployment *other = (void *)kube_object_decode(&deployment_kind, object);
    if (!other || !other->runs_snapshot_controller || other->wanted == 0 ||
        is_denied(visit->api, other))
        return 0;
    bool competes = doctor->config->snapshot_controller == CONFIG_ON;
    bool is_down = other->available == 0;
    doctor_find(doctor, competes ? CONDITION_PROBLEM : CONDITION_NOTICE, "Controllers",
                arena_printf(doctor->arena, "Deployment %s is another snapshot controller%s",
                             other->meta.key,
                             competes  ? ", and `snapshotController: on` competes with it"
                             : is_down ? ", and is not running, so other drivers' snapshots wait"
                                       : ", so Orlop's stands down"),
                arena_printf(doctor->arena,
                             "to leave the work to Orlop, run `kubectl -n %s delete deployment %s`",
                             other->meta.namespace, other->meta.name));
    return 0;
}

static void check_other_controllers(struct visit *visit)
{
    struct doctor *doctor = visit->doctor;
    size_t before = doctor->findings->length;
    inspect_each(visit, "Controllers", &deployment_kind,
                 NAME_FIELDS
                 "spec.replicas status.replicas status.availableReplicas "
                 "spec.template.spec.serviceAccountName "
                 "spec.template.spec.containers.name spec.template.spec.containers.image",
                 inspect_deployment);
    if (doctor->findings->length == before)
        doctor_find(doctor, CONDITION_OK, "Controllers", "no other snapshot controller is deployed",
                    NULL);
}

static void check_classes(struct visit *visit)
{
    struct doctor *doctor = visit->doctor;
    const char *ours = NULL, *other = NULL, *remedy = NULL;
    const struct json *classes =
        list(visit, "DefaultClass", &storage_class_kind,
             NAME_FIELDS "provisioner metadata.annotations[" DEFAULT_STORAGE_CLASS_ANNOTATION "] "
                         "metadata.annotations[" BETA_DEFAULT_STORAGE_CLASS_ANNOTATION "] "
                         "metadata.annotations[" K3S_ADDON_ANNOTATION "]");
    JSON_FOREACH (class, classes) {
        const char *name = json_get_string(class, "metadata.name");
        bool is_ours = str_eq(json_get_string(class, "provisioner"), HOSTPATH_DRIVER);
        if (is_ours)
            map_put(&visit->our_classes, name, class);
        auto_free struct storage_class *decoded =
            (void *)kube_object_decode(&storage_class_kind, class);
        if (!decoded || !class_is_default(decoded))
            continue;
        *(is_ours ? &ours : &other) = name;
        if (!is_ours)
            remedy = default_class_remedy(doctor->arena, decoded);
    }
    if (!classes || !doctor->config->hostpath)
        return;
    if (visit->our_classes.count == 0)
        doctor_find(doctor, CONDITION_PROBLEM, "DefaultClass",
                    "no StorageClass uses " HOSTPATH_DRIVER, "start Orlop, or run `orlop apply`");
    else if (other)
        doctor_find(doctor, CONDITION_NOTICE, "DefaultClass",
                    arena_printf(doctor->arena, "claims that name no class %s go to %s",
                                 ours ? "may" : "will", other),
                    remedy);
    else if (!ours)
        doctor_find(
            doctor, CONDITION_NOTICE, "DefaultClass",
            "there is none, so claims that name no class wait",
            "run `kubectl annotate --overwrite storageclass orlop " DEFAULT_STORAGE_CLASS_ANNOTATION
            "=true`");
    else
        doctor_find(doctor, CONDITION_OK, "DefaultClass",
                    arena_printf(doctor->arena, "%s is the default", ours), NULL);
}

static bool is_old(const struct visit *visit, const struct json *object, const char *path)
{
    int64_t then_ns;
    return time_parse(json_get_string(object, path), &then_ns) &&
           (visit->now_ns - then_ns) / NS_PER_MS >= visit->doctor->stuck_after_ms;
}

static const char *describe_holders(struct arena *arena, const struct json *finalizers)
{
    struct json *named = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (finalizer, finalizers)
        if (named->length < MOST_FINALIZERS_NAMED)
            json_append(named, json_copy(arena, finalizer));
    return arena_printf(arena, "is being deleted, and held by %s%s", json_text(arena, named),
                        finalizers && finalizers->length > named->length ? " and more" : "");
}

// All that why_stuck reads.
#define STUCK_FIELDS                                                                               \
    NAME_FIELDS "metadata.creationTimestamp metadata.deletionTimestamp metadata.finalizers "       \
                "metadata.annotations[" PROVISIONER_ANNOTATION                                     \
                "] spec.storageClassName spec.csi.driver "                                         \
                "spec.persistentVolumeReclaimPolicy status.phase status.lastPhaseTransitionTime "  \
                "status.error.time status.readyToUse"

// What is wrong with the object, or NULL. Of claims and volumes only Orlop's count.
static const char *why_stuck(struct arena *arena, const struct visit *visit,
                             const struct kube_kind *kind, const struct json *object)
{
    const char *phase = json_get_string(object, "status.phase");
    bool is_snapshot = kind == &snapshot_kind || kind == &group_snapshot_kind;
    if (kind == &claim_kind &&
        !map_get(&visit->our_classes, json_get_string(object, "spec.storageClassName")))
        return NULL;
    if (kind == &pv_kind && !str_eq(json_get_string(object, "spec.csi.driver"), HOSTPATH_DRIVER))
        return NULL;
    if (is_old(visit, object, "metadata.deletionTimestamp"))
        return describe_holders(arena, json_get(object, "metadata.finalizers"));
    if (str_eq(phase, "Lost"))
        return "has lost its PersistentVolume, which `orlop volume adopt` makes again";
    if (str_eq(phase, "Released") && is_old(visit, object, "status.lastPhaseTransitionTime") &&
        str_eq(json_get_string(object, "spec.persistentVolumeReclaimPolicy"), "Delete"))
        return "is released but not erased";
    if (json_get(object, "status.error"))
        return is_snapshot ? "has failed" : NULL;
    if (!is_old(visit, object, "metadata.creationTimestamp"))
        return NULL;
    if (is_snapshot && !json_get_bool(object, "status.readyToUse"))
        return "is not ready";
    // Until it has this annotation, a claim is only waiting for its first pod.
    bool is_due = json_member(json_get(object, "metadata.annotations"), PROVISIONER_ANNOTATION);
    return is_due && str_eq(phase, "Pending") ? "is still pending" : NULL;
}

static int inspect_stuck(void *context, const struct json *object)
{
    struct visit *visit = context;
    auto_arena struct arena arena = {0};
    const char *why = why_stuck(&arena, visit, visit->kind, object);
    const char *name = json_get_string(object, "metadata.name");
    const char *namespace = json_get_string(object, "metadata.namespace");
    if (why && visit->stuck++ < MOST_STUCK_NAMED)
        doctor_find(visit->doctor, CONDITION_PROBLEM, "Stuck",
                    arena_printf(visit->doctor->arena, "%s %s %s", visit->kind->kind, name, why),
                    arena_printf(
                        visit->doctor->arena, "its events say why: `kubectl%s%s describe %s %s`",
                        namespace ? " -n " : "", str_or(namespace, ""), visit->kind->plural, name));
    return 0;
}

static void check_stuck(struct visit *visit)
{
    const struct kube_kind *const kinds[] = {&claim_kind,          &pv_kind,
                                             &snapshot_kind,       &content_kind,
                                             &group_snapshot_kind, &group_content_kind};
    struct doctor *doctor = visit->doctor;
    size_t before = doctor->findings->length;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        inspect_each(visit, "Stuck", kinds[i], STUCK_FIELDS, inspect_stuck);
    if (visit->stuck > MOST_STUCK_NAMED)
        doctor_find(doctor, CONDITION_PROBLEM, "Stuck",
                    arena_printf(doctor->arena, "%u more objects are stuck",
                                 visit->stuck - MOST_STUCK_NAMED),
                    "deal with those above, and run this again");
    if (doctor->findings->length == before)
        doctor_find(doctor, CONDITION_OK, "Stuck", "no claim, volume or snapshot is stuck", NULL);
}

// With no API server to compare with, only a date long past can be noticed, as on a board whose
// clock has no battery.
static void check_clock_alone(struct doctor *doctor)
{
    enum { START_OF_2025 = 1735689600 };
    if (clock_wall_ns() / NS_PER_SECOND < START_OF_2025)
        doctor_find(doctor, CONDITION_PROBLEM, "Clock",
                    arena_printf(doctor->arena,
                                 "it shows %s, which is before this program was written",
                                 time_format(clock_wall_ns()).text),
                    "set it, as with `timedatectl set-ntp true`");
}

void doctor_check_cluster(struct doctor *doctor, struct kube_sync *api)
{
    struct visit visit = {.doctor = doctor, .api = api};
    if (!check_connection(&visit)) {
        check_clock_alone(doctor);
        return;
    }
    check_credentials(&visit, check_clock(&visit));
    if (doctor->config->hostpath)
        check_registration(&visit);
    check_other_controllers(&visit);
    check_classes(&visit);
    doctor_check_schedules(doctor, api);
    check_stuck(&visit);
    map_free(&visit.our_classes);
}
