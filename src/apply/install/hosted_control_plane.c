#include "apply/install/hosted_control_plane.h"

#include "apply/extend.h"
#include "base/str.h"

#define API_VERSION "hypershift.openshift.io/v1beta1"
#define RESTART_DATE "hypershift.openshift.io/restart-date"
#define OWN_PRIORITY_CLASS "hypershift.openshift.io/control-plane-priority-class"
#define BUILT_IN_PRIORITY_CLASS "system-cluster-critical"

enum { HTTP_FORBIDDEN = 403 };

static const char *annotation(const struct json *object, const char *key)
{
    return str_or(json_string(json_member(json_get(object, "metadata.annotations"), key)), NULL);
}

static struct json *pod_settings(struct arena *arena, const struct json *control_plane)
{
    const char *date = annotation(control_plane, RESTART_DATE);
    const struct json *spec = json_member(control_plane, "spec");
    struct json *tolerations = json_member(spec, "tolerations");
    return json_build(arena,
                      "{metadata: {labels: %p, annotations: %p}, spec: {nodeSelector: %p, "
                      "tolerations: %p, imagePullSecrets: [{name: 'pull-secret'}]}}",
                      (void *)json_member(spec, "labels"),
                      (void *)(date ? json_build(arena, "{%s: %s}", RESTART_DATE, date) : NULL),
                      (void *)json_member(spec, "nodeSelector"), (void *)tolerations);
}

static bool is_unanswered(struct cluster *cluster, const struct kube_answer *answer)
{
    if (!cluster->lost && answer_is_transient(answer))
        cluster->lost = arena_printf(&cluster->arena, "%s: %s", cluster->title, answer->message);
    return cluster->lost != NULL;
}

static bool is_management_deployment(const struct manifest *manifest)
{
    return manifest->cluster == CLUSTER_MANAGEMENT && manifest_is(manifest, "apps", "Deployment");
}

bool hosted_control_plane_follow(struct apply_plan *plan, struct cluster *management,
                                 const char *namespace)
{
    struct bundle *first = NULL;
    LIST_FOREACH (struct manifest, manifest, &plan->manifests)
        if (!first && is_management_deployment(manifest))
            first = manifest->bundle;
    if (!first)
        return true;

    auto_arena struct arena scratch = {0};
    struct kube_answer list = cluster_discover(management, API_VERSION);
    bool is_hypershift = !list.message;
    if (is_hypershift)
        list = cluster_get_fields(
            management, &scratch,
            kube_path(&scratch, API_VERSION, "hostedcontrolplanes", namespace, NULL),
            "items.metadata.annotations items.spec.labels items.spec.nodeSelector "
            "items.spec.tolerations");
    struct kube_answer class =
        cluster_get(management, &scratch,
                    "/apis/scheduling.k8s.io/v1/priorityclasses/" HYPERSHIFT_PRIORITY_CLASS);
    if (is_unanswered(management, &list) || is_unanswered(management, &class))
        return false;
    if (is_hypershift && list.status == HTTP_FORBIDDEN)
        apply_plan_note(plan, first,
                        "the pods in %s do not follow its HostedControlPlane; allow this user to "
                        "list hostedcontrolplanes there",
                        namespace);

    const struct json *control_plane = json_first(json_member(list.body, "items"));
    const char *class_name = annotation(control_plane, OWN_PRIORITY_CLASS);
    // A pod that names a missing class is refused.
    bool lacks_class =
        !class_name && class.message && !(is_hypershift && class.status == HTTP_FORBIDDEN);
    class_name = lacks_class ? BUILT_IN_PRIORITY_CLASS : class_name;
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        if (!is_management_deployment(manifest))
            continue;
        if (control_plane)
            object_extend(&plan->arena, json_get(manifest->json, "spec.template"),
                          pod_settings(&scratch, control_plane));
        struct json *pod = manifest_pod_spec(manifest);
        if (!class_name ||
            !str_eq(json_get_string(pod, "priorityClassName"), HYPERSHIFT_PRIORITY_CLASS))
            continue;
        json_set(pod, "priorityClassName", json_build(&plan->arena, "%s", class_name));
        if (lacks_class)
            apply_plan_note(plan, manifest->bundle,
                            "%s gets the PriorityClass %s, since %s shows no %s", manifest->name,
                            class_name, management->title, HYPERSHIFT_PRIORITY_CLASS);
    }
    return true;
}
