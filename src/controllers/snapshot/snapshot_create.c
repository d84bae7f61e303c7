// From a VolumeSnapshot of a claim to its content: finds the class, protects the snapshot and the
// claim, and then creates the content.
#include "controllers/snapshot/secret_template.h"
#include "controllers/snapshot/snapshot.h"
#include "model/node_selector.h"

#define CREATION_FAILED "SnapshotContentCreationFailed"

struct request {
    const struct view *view;
    const struct reconcile_context *ctx;
    const struct snapshot *snapshot;
    const struct claim *claim;
    const struct pv *pv;
    const struct snapshot_class *class;
};

// The node whose sidecar is to serve the content, for drivers that run one on each node.
static const char *node_of_volume(const struct request *request)
{
    struct arena *arena = request->ctx->arena;
    const struct json *terms = json_parse_or_null(arena, request->pv->foreign_affinity);
    const struct node *best = NULL;
    VIEW_FOREACH (struct node, node, request->view, NODES) {
        bool is_better =
            !best || node->ready > best->ready ||
            (node->ready == best->ready && strcmp(node->meta.name, best->meta.name) < 0);
        if (terms && is_better && strlen(node->meta.name) <= KUBE_LONGEST_LABEL &&
            node_selector_matches(terms, node->meta.name, json_parse_or_null(arena, node->labels)))
            best = node;
    }
    return best ? best->meta.name : NULL;
}

static struct step create_content(const struct request *request, const char *name,
                                  const struct secret_reference *secret)
{
    const struct reconcile_context *ctx = request->ctx;
    const struct kube_object *snapshot = &request->snapshot->meta;
    struct json *metadata = json_build(
        ctx->arena,
        "{name: %s, finalizers: [%s], labels: {%s: %s}, annotations: {%s: %s, %s: %s, %s: %s}}",
        name, CONTENT_FINALIZER, CONTENT_NODE_LABEL, node_of_volume(request),
        SECRET_NAME_ANNOTATION, secret->name, SECRET_NAMESPACE_ANNOTATION, secret->namespace,
        STORE_ANNOTATION, pv_store(request->view, request->pv));
    struct json *spec = json_build(
        ctx->arena,
        "{volumeSnapshotRef: {apiVersion: %s, kind: %s, namespace: %s, name: %s, uid: %s}, source: "
        "{volumeHandle: %s}, volumeSnapshotClassName: %s, driver: %s, deletionPolicy: %s, "
        "sourceVolumeMode: %s}",
        snapshot_kind.api_version, snapshot_kind.kind, snapshot->namespace, snapshot->name,
        snapshot->uid, request->pv->handle, request->class->meta.name, request->class->driver,
        request->class->deletion_policy, request->pv->volume_mode);
    struct step step =
        step_create(ctx, &request->view->caches[CONTENTS],
                    json_build(ctx->arena, "{metadata: %p, spec: %p}", metadata, spec));

    const struct err *failure = reconcile_failure(ctx, step.name);
    if (failure) {
        struct step report = snapshot_fail(request->view, ctx, request->snapshot,
                                           "CreateSnapshotContentFailed", "%s", failure->msg);
        if (report.kind != STEP_DONE)
            return report;
    }
    return step_with_event(step,
                           snapshot_event(ctx, request->snapshot, EVENT_NORMAL, "CreatingSnapshot",
                                          "Waiting for the driver to take the snapshot"));
}

static struct step with_class(const struct request *request)
{
    const struct view *view = request->view;
    const struct reconcile_context *ctx = request->ctx;
    const struct snapshot *snapshot = request->snapshot;
    const struct snapshot_class *class = request->class;
    if (!str_eq(class->driver, request->pv->driver))
        return snapshot_fail(view, ctx, snapshot, CREATION_FAILED,
                             "VolumeSnapshotClass %s is for driver %s; name a class of %s, which "
                             "the claim's volume belongs to",
                             class->meta.name, class->driver, request->pv->driver);
    struct secret_subject subject = {snapshot->meta.namespace, snapshot->meta.name,
                                     snapshot_content_name(view, ctx->arena, snapshot),
                                     .is_group = false};
    struct secret_reference secret;
    struct err err;
    if (secret_template_resolve(ctx->arena, json_parse_or_null(ctx->arena, class->parameters),
                                &subject, &secret, &err) < 0)
        return snapshot_fail(view, ctx, snapshot, CREATION_FAILED, "VolumeSnapshotClass %s: %s",
                             class->meta.name, err.msg);

    const struct kube_object *claim = &request->claim->meta;
    bool claim_is_held = has_finalizer(claim, CLAIM_SOURCE_FINALIZER);
    if (claim->terminating && !claim_is_held)
        return snapshot_fail(view, ctx, snapshot, "ErrorPVCFinalizer",
                             "claim %s is being deleted, so it gets no new snapshot", claim->name);
    struct step step =
        snapshot_protect(view, ctx, snapshot, class->deletion_policy, class->meta.name);
    if (step.kind != STEP_DONE)
        return step;
    if (claim_is_held)
        return create_content(request, subject.content_name, &secret);
    step = step_change_finalizers(ctx, &view->caches[CLAIMS], claim, NAMES(CLAIM_SOURCE_FINALIZER),
                                  NULL);
    step.failure_event = snapshot_event(ctx, snapshot, EVENT_WARNING, "ErrorPVCFinalizer", NULL);
    return step;
}

static struct step with_default_class(struct request *request)
{
    unsigned count =
        view_default_class(request->view, SNAPSHOT_CLASSES, request->pv->driver, &request->class);
    if (count == 1)
        return with_class(request);
    return snapshot_fail(request->view, request->ctx, request->snapshot,
                         "SetDefaultSnapshotClassFailed",
                         "driver %s has %u default VolumeSnapshotClasses; set "
                         "spec.volumeSnapshotClassName, or annotate exactly one "
                         "with " DEFAULT_CLASS_ANNOTATION "=true",
                         request->pv->driver, count);
}

// An object that the cache lacks may just not have arrived. It is read afresh before an error is
// reported, because backup tools give up at the first error.
static bool needs_refresh(const struct request *request, enum cache_id cache, const char *namespace,
                          const char *name)
{
    return name && kube_is_name(name) &&
           !reconcile_has_refreshed(request->ctx, &request->view->caches[cache], namespace, name);
}

struct step snapshot_make_content(const struct view *view, const struct reconcile_context *ctx,
                                  const struct snapshot *snapshot)
{
    const char *namespace = snapshot->meta.namespace;
    struct request request = {.view = view, .ctx = ctx, .snapshot = snapshot};
    request.claim = view_find(view, CLAIMS, namespace, snapshot->source_claim);
    request.pv = claim_bound_pv(view, request.claim);
    if (!request.pv && needs_refresh(&request, CLAIMS, namespace, snapshot->source_claim))
        return step_refresh(ctx, &view->caches[CLAIMS], namespace, snapshot->source_claim);
    if (!request.claim)
        return snapshot_fail(view, ctx, snapshot, "SnapshotPVCSourceMissing",
                             "claim %s does not exist in namespace %s", snapshot->source_claim,
                             namespace);
    if (!request.pv && needs_refresh(&request, PVS, NULL, request.claim->pv_name))
        return step_refresh(ctx, &view->caches[PVS], NULL, request.claim->pv_name);
    if (!request.pv)
        return snapshot_fail(view, ctx, snapshot, CREATION_FAILED,
                             "claim %s is not bound yet; the snapshot waits for it",
                             snapshot->source_claim);
    if (!request.pv->driver)
        return snapshot_fail(view, ctx, snapshot, CREATION_FAILED,
                             "volume %s belongs to no CSI driver, so it cannot have snapshots",
                             request.pv->meta.name);

    if (!snapshot->class_name)
        return with_default_class(&request);
    request.class = view_get(view, SNAPSHOT_CLASSES, snapshot->class_name);
    if (request.class)
        return with_class(&request);
    if (needs_refresh(&request, SNAPSHOT_CLASSES, NULL, snapshot->class_name))
        return step_refresh(ctx, &view->caches[SNAPSHOT_CLASSES], NULL, snapshot->class_name);
    return snapshot_fail(view, ctx, snapshot, "GetSnapshotClassFailed",
                         "VolumeSnapshotClass %s does not exist; create it, or name another",
                         snapshot->class_name);
}
