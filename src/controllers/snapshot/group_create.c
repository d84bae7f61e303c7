// From a VolumeGroupSnapshot's selector to its content: finds the claims and the class, protects
// the group, and then creates the content.
#include "controllers/snapshot/group.h"
#include "controllers/snapshot/secret_template.h"
#include "model/node_selector.h"
#include "volume/group.h"

#define CREATION_FAILED "GroupSnapshotContentCreationFailed"

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct claim *const *)a)->meta.name,
                  (*(const struct claim *const *)b)->meta.name);
}

const struct claim **group_selected_claims(const struct group_run *run)
{
    struct arena *arena = run->ctx->arena;
    const struct json *selector = json_parse_or_null(arena, run->selector);
    const struct claim **claims =
        arena_alloc(arena, (run->view->caches[CLAIMS].by_key->count + 1) * sizeof *claims);
    size_t count = 0;
    VIEW_FOREACH (struct claim, claim, run->view, CLAIMS) {
        auto_arena struct arena scratch = {0};
        if (str_eq(claim->meta.namespace, run->group->meta.namespace) &&
            label_selector_matches(selector, json_parse_or_null(&scratch, claim->labels)))
            claims[count++] = claim;
    }
    qsort(claims, count, sizeof *claims, by_name);
    return claims;
}

static struct step create_content(const struct group_run *run, const struct snapshot_class *class,
                                  const struct claim *const *claims)
{
    const struct view *view = run->view;
    struct arena *arena = run->ctx->arena;
    const struct kube_object *group = &run->group->meta;
    const struct secret_subject subject = {group->namespace, group->name,
                                           group_content_name(arena, run->group), .is_group = true};
    struct secret_reference secret;
    struct err err;
    if (secret_template_resolve(arena, json_parse_or_null(arena, class->parameters), &subject,
                                &secret, &err) < 0)
        return group_fail(run, CREATION_FAILED, "VolumeGroupSnapshotClass %s: %s", class->meta.name,
                          err.msg);
    struct step step = group_protect(run, class->meta.name);
    if (step.kind != STEP_DONE)
        return step;

    struct json *handles = json_new(arena, JSON_ARRAY);
    for (const struct claim *const *claim = claims; *claim; claim++)
        json_append(handles, json_build(arena, "%s", claim_bound_pv(view, *claim)->handle));
    struct json *metadata =
        json_build(arena, "{name: %s, finalizers: [%s], annotations: {%s: %s, %s: %s, %s: %s}}",
                   subject.content_name, GROUP_CONTENT_FINALIZER, GROUP_SECRET_NAME_ANNOTATION,
                   secret.name, GROUP_SECRET_NAMESPACE_ANNOTATION, secret.namespace,
                   STORE_ANNOTATION, pv_store(view, claim_bound_pv(view, *claims)));
    struct json *spec = json_build(
        arena,
        "{volumeGroupSnapshotRef: {apiVersion: %s, kind: %s, namespace: %s, name: %s, uid: %s}, "
        "source: {volumeHandles: %p}, volumeGroupSnapshotClassName: %s, driver: %s, "
        "deletionPolicy: %s}",
        group_snapshot_kind.api_version, group_snapshot_kind.kind, group->namespace, group->name,
        group->uid, handles, class->meta.name, class->driver, class->deletion_policy);
    step = step_create(run->ctx, &view->caches[GROUP_CONTENTS],
                       json_build(arena, "{metadata: %p, spec: %p}", metadata, spec));
    step.event = group_event(run, EVENT_NORMAL, "CreatingGroupSnapshot",
                             "Waiting for the driver to take the group snapshot");
    return group_step_or_failure(run, "CreateGroupSnapshotContentFailed", step);
}

static struct step find_class(const struct group_run *run, const char *driver,
                              const struct claim *const *claims)
{
    const struct cached_objects *classes = &run->view->caches[GROUP_CLASSES];
    const char *name = run->group->class_name;
    const struct snapshot_class *class = cached_object(classes, NULL, name);
    unsigned defaults = name ? 1 : view_default_class(run->view, GROUP_CLASSES, driver, &class);
    if (defaults != 1)
        return group_fail(run, "SetDefaultGroupSnapshotClassFailed",
                          "driver %s has %u default VolumeGroupSnapshotClasses; set "
                          "spec.volumeGroupSnapshotClassName, or annotate exactly one "
                          "with " DEFAULT_GROUP_CLASS_ANNOTATION "=true",
                          driver, defaults);
    if (!class && kube_is_name(name) && !reconcile_has_refreshed(run->ctx, classes, NULL, name))
        return step_refresh(run->ctx, classes, NULL, name);
    if (!class)
        return group_fail(
            run, "GetGroupSnapshotClassFailed",
            "VolumeGroupSnapshotClass %s does not exist; create it, or make the group "
            "again with another",
            name);
    if (!str_eq(class->driver, driver))
        return group_fail(run, CREATION_FAILED,
                          "VolumeGroupSnapshotClass %s is for driver %s; name a class of %s, which "
                          "the claims' volumes belong to",
                          class->meta.name, class->driver, driver);
    return create_content(run, class, claims);
}

static struct step report_unbound(const struct group_run *run, const struct claim *claim)
{
    const struct cached_objects *pvs = &run->view->caches[PVS];
    if (claim->pv_name && kube_is_name(claim->pv_name) &&
        !reconcile_has_refreshed(run->ctx, pvs, NULL, claim->pv_name))
        return step_refresh(run->ctx, pvs, NULL, claim->pv_name);
    return group_fail(run, CREATION_FAILED,
                      "claim %s is not bound yet; the group snapshot waits for it",
                      claim->meta.name);
}

struct step group_make_content(const struct group_run *run)
{
    const struct view *view = run->view;
    struct arena *arena = run->ctx->arena;
    const char *namespace = run->group->meta.namespace;
    // The cache may not have a label that was set a moment ago, and a group that lacked a claim
    // would look whole.
    struct step list =
        step_refresh_selected(run->ctx, &view->caches[CLAIMS], namespace,
                              label_selector_text(arena, json_parse_or_null(arena, run->selector)),
                              MOST_GROUP_MEMBERS + 1);
    if (!reconcile_has_read(run->ctx, &list))
        return group_step_or_failure(run, CREATION_FAILED, list);

    const struct claim **claims = group_selected_claims(run);
    if (!*claims)
        return group_fail(run, CREATION_FAILED,
                          "the selector matches no claim in namespace %s; label the claims",
                          namespace);
    const struct pv *first = claim_bound_pv(view, *claims);
    for (const struct claim **claim = claims; *claim; claim++) {
        const struct pv *pv = claim_bound_pv(view, *claim);
        if (!pv)
            return report_unbound(run, *claim);
        if (!pv->driver)
            return group_fail(run, CREATION_FAILED,
                              "the volume of claim %s belongs to no CSI driver, so it cannot have "
                              "snapshots",
                              (*claim)->meta.name);
        if (!str_eq(pv->driver, first->driver))
            return group_fail(run, CREATION_FAILED,
                              "claim %s belongs to driver %s and claim %s to %s; select the claims "
                              "of one driver",
                              claims[0]->meta.name, first->driver, (*claim)->meta.name, pv->driver);
    }
    return find_class(run, first->driver, claims);
}
