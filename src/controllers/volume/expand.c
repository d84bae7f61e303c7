// Grows a volume whose claim asks for more, and keeps the claim's status as upstream's resizer
// does. The kubelet has nothing to do.
#include "codec/quantity.h"
#include "codec/times.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

static struct step patch_claim_status(const struct view *view, const struct reconcile_context *ctx,
                                      const struct claim *claim, struct json *patch)
{
    struct step step = step_patch_status(ctx, &view->caches[CLAIMS], &claim->meta, patch);
    step.request.content_type = "application/strategic-merge-patch+json"; // merges conditions
    return step;
}

static struct json *condition_removal(struct arena *arena, const char *type, bool is_there)
{
    return is_there ? json_build(arena, "{type: %s, '$patch': delete}", type) : NULL;
}

// A server without the feature gate RecoverVolumeExpansionFailure drops the allocated size, so
// there the condition alone tells.
static bool is_announced(const struct claim *claim)
{
    return claim->is_resizing &&
           (claim->allocated_bytes == 0 || claim->allocated_bytes == claim->requested_bytes);
}

// A ResourceQuota counts the allocated size, so lowering the request afterwards cannot cheat it.
static struct step announce(const struct view *view, const struct reconcile_context *ctx,
                            const struct claim *claim)
{
    return patch_claim_status(
        view, ctx, claim,
        json_build(ctx->arena,
                   "{status: {allocatedResources: {storage: %s}, allocatedResourceStatuses: "
                   "{storage: ControllerResizeInProgress}, conditions: [{type: %s, status: 'True', "
                   "lastTransitionTime: %s}, %p]}}",
                   quantity_format(claim->requested_bytes).text, RESIZING_CONDITION,
                   time_format(ctx->now_ns).text,
                   condition_removal(ctx->arena, RESIZE_ERROR_CONDITION, claim->resize_error)));
}

// Upstream calls only INVALID_ARGUMENT, OUT_OF_RANGE and NOT_FOUND infeasible. A lack of room is
// not among them, since it can pass.
static struct step report_failure(const struct view *view, const struct reconcile_context *ctx,
                                  const struct claim *claim, const struct err *failure)
{
    bool infeasible =
        failure->code == -EINVAL || failure->code == -ERANGE || failure->code == -ENOENT;
    return patch_claim_status(
        view, ctx, claim,
        json_build(ctx->arena,
                   "{status: {allocatedResourceStatuses: {storage: %s}, conditions: [{type: %s, "
                   "status: 'True', message: %s, lastTransitionTime: %s}]}}",
                   infeasible ? "ControllerResizeInfeasible" : "ControllerResizeInProgress",
                   RESIZE_ERROR_CONDITION, failure->msg, time_format(ctx->now_ns).text));
}

static struct step grow(const struct view *view, const struct reconcile_context *ctx,
                        const struct claim *claim, const struct pv *pv)
{
    struct arena *arena = ctx->arena;
    if (!is_announced(claim))
        return announce(view, ctx, claim);
    struct step step = step_expand_volume(ctx, pv->handle, claim->requested_bytes);
    const struct err *failure = reconcile_failure(ctx, step.name);
    if (failure && !str_eq(claim->resize_error, failure->msg))
        return report_failure(view, ctx, claim, failure);
    step.event = event_new(arena, &claim_kind, &claim->meta, EVENT_NORMAL, "Resizing",
                           arena_printf(arena, "Growing the volume to %s",
                                        quantity_format(claim->requested_bytes).text));
    step.failure_event =
        event_new(arena, &claim_kind, &claim->meta, EVENT_WARNING, "VolumeResizeFailed", NULL);
    return step;
}

// A request that was lowered too late leaves the volume with the size that was announced.
static int64_t granted_bytes(const struct claim *claim, const struct pv *pv)
{
    return claim->allocated_bytes > claim->requested_bytes &&
                   claim->allocated_bytes <= pv->capacity_bytes
               ? claim->allocated_bytes
               : claim->requested_bytes;
}

static struct step report_size(const struct view *view, const struct reconcile_context *ctx,
                               const struct claim *claim, const struct pv *pv)
{
    struct arena *arena = ctx->arena;
    const char *size = arena_strdup(arena, quantity_format(pv->capacity_bytes).text);
    struct json *conditions = json_build(
        arena, "[%p, %p]", condition_removal(arena, RESIZING_CONDITION, claim->is_resizing),
        condition_removal(arena, RESIZE_ERROR_CONDITION, claim->resize_error));
    struct json *patch = json_build(
        arena,
        "{metadata: {annotations: {%s: 'true'}}, status: {capacity: {storage: %s}, "
        "allocatedResources: {storage: %s}, allocatedResourceStatuses: {storage: null}, "
        "conditions: %p}}",
        NO_NODE_EXPANSION_ANNOTATION, size, quantity_format(granted_bytes(claim, pv)).text,
        conditions->first ? conditions : NULL);
    return step_with_event(patch_claim_status(view, ctx, claim, patch),
                           event_new(arena, &claim_kind, &claim->meta, EVENT_NORMAL,
                                     "VolumeResizeSuccessful",
                                     arena_printf(arena, "The volume now has %s", size)));
}

struct step expand_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct claim *claim = view_get(view, CLAIMS, ctx->key);
    const struct pv *pv = claim_bound_pv(view, claim);
    if (!pv || !view_is_my_store(view, pv_store(view, pv)) ||
        (claim->requested_bytes <= claim->capacity_bytes && !claim->is_resizing &&
         !claim->resize_error))
        return step_done();

    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, pv->handle);
    if (!volume || volume->bytes < claim->requested_bytes)
        return grow(view, ctx, claim, pv);
    if (pv->capacity_bytes < volume->bytes)
        return step_patch(ctx, &view->caches[PVS], &pv->meta,
                          json_build(ctx->arena, "{spec: {capacity: {storage: %s}}}",
                                     quantity_format(volume->bytes).text));
    return report_size(view, ctx, claim, pv);
}
