#include "apply/install/default_class.h"

#include "base/str.h"

static bool is_bundles_class(const struct manifest *manifest)
{
    return manifest->json && manifest->bundle->embedded && str_eq(manifest->kind, "StorageClass");
}

static bool plan_has_secret(const struct apply_plan *plan, const char *namespace, const char *name)
{
    LIST_FOREACH (struct manifest, manifest, &plan->manifests)
        if (manifest_is(manifest, "", "Secret") && str_eq(manifest->name, name) &&
            str_eq(manifest->namespace, namespace))
            return true;
    return false;
}

// A hosted controller's class never waits: its platform was chosen, and no local class competes.
static const struct json *find_needs(struct apply_plan *plan, const struct manifest *class)
{
    struct arena *arena = &plan->arena;
    LIST_FOREACH (struct manifest, controller, &plan->manifests) {
        if (controller->bundle != class->bundle || controller->cluster != CLUSTER_GUEST ||
            !str_eq(controller->kind, "Deployment"))
            continue;
        const char *namespace = controller->namespace;
        JSON_FOREACH (volume, json_get(controller->json, "spec.template.spec.volumes")) {
            const char *secret = json_get_string(volume, "secret.secretName");
            if (secret && !plan_has_secret(plan, namespace, secret))
                return json_build(
                    arena, "{class: %s, secret: %s, controller: %s, until: %s}",
                    kube_path(arena, class->api_version, "storageclasses", NULL, class->name),
                    kube_path(arena, "v1", "secrets", namespace, secret),
                    kube_path(arena, "apps/v1", "deployments", namespace, controller->name),
                    arena_printf(arena, "Secret %s/%s exists or %s is available", namespace, secret,
                                 manifest_title(arena, controller)));
        }
    }
    return NULL;
}

// 1 if the class must wait, 0 if not, or an error.
static int must_wait(struct cluster *guest, const struct json *needs, struct err *err)
{
    // Each object ends the wait if it has that field. The class's is also there if somebody has
    // set it to "false".
    static const char *const signs[][3] = {
        {"class", "metadata.annotations", "storageclass.kubernetes.io/is-default-class"},
        {"secret", "metadata", "name"},
        {"controller", "status", "availableReplicas"}, // absent if 0
    };
    auto_arena struct arena scratch = {0};
    for (size_t i = 0; i < ARRAY_LEN(signs); i++) {
        const char *const *sign = signs[i];
        struct kube_answer answer =
            cluster_get_fields(guest, &scratch, json_get_string(needs, sign[0]),
                               "metadata.name metadata.annotations status.availableReplicas");
        if (answer_is_transient(&answer))
            return err_set(err, -EAGAIN, "%s", answer.message);
        if (!answer.message && json_member(json_get(answer.body, sign[1]), sign[2]))
            return 0;
    }
    return 1;
}

int default_class_hold(struct apply_plan *plan, struct cluster *guest, struct err *err)
{
    LIST_FOREACH (struct manifest, class, &plan->manifests) {
        bool competes = class->outranked_by ? class->outranked_by->bundle->embedded
                                            : class->awaits || manifest_is_default_class(class);
        const struct json *needs =
            competes && is_bundles_class(class) ? find_needs(plan, class) : NULL;
        if (!needs)
            continue;
        int waits = must_wait(guest, needs, err);
        if (waits < 0)
            return waits;
        class->awaits = waits ? needs : NULL;
        class->outranked_by = NULL;
        manifest_set_metadata(&plan->arena, class, "annotations", default_class_annotation(class),
                              waits ? NULL : "true");
    }
    apply_plan_choose_defaults(plan);
    return 0;
}

void default_class_release(const struct installer *installer)
{
    struct apply_plan *plan = installer->plan;
    bool waited = false;
    LIST_FOREACH (struct manifest, class, &plan->manifests)
        waited |= class->awaits != NULL;
    struct err err;
    if (!waited || default_class_hold(plan, &installer->clusters[CLUSTER_GUEST], &err) < 0)
        return;
    LIST_FOREACH (struct manifest, class, &plan->manifests) {
        enum outcome first = class->outcome;
        if (!is_bundles_class(class))
            continue;
        class->outcome = OUTCOME_PENDING;
        class->settled = false;
        if (!install_pass(installer))
            break;
        if (class->outcome == OUTCOME_UNCHANGED ||
            (class->outcome == OUTCOME_CHANGED && first == OUTCOME_CREATED))
            class->outcome = first;
    }
    install_give_up(installer);
}

const struct json *default_class_report(struct apply_plan *plan)
{
    struct json *awaited = json_new(&plan->arena, JSON_ARRAY);
    LIST_FOREACH (struct manifest, class, &plan->manifests) {
        if (!class->awaits || !class->settled || class->outcome > OUTCOME_UNCHANGED)
            continue;
        apply_plan_note(plan, class->bundle,
                        "StorageClass %s is not made the default until %s; then run `orlop apply`",
                        class->name, json_get_string(class->awaits, "until"));
        json_append(awaited, json_copy(&plan->arena, class->awaits));
    }
    return awaited->first ? awaited : NULL;
}

bool default_class_is_due(struct cluster *guest, const struct json *awaited)
{
    struct err err;
    JSON_FOREACH (needs, awaited)
        if (must_wait(guest, needs, &err) == 0)
            return true;
    return false;
}
