// Grows a volume whose claim asks for more, and reports the new size. The kubelet has nothing to
// do.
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

static struct step grow(const struct view *view, const struct reconcile_context *ctx,
                        const struct claim *claim, const struct pv *pv)
{
    struct arena *arena = ctx->arena;
    struct step step = step_expand_volume(ctx, pv->handle, claim->requested_bytes);
    const struct err *failure = reconcile_failure(ctx, step.name);
    if (failure && !str_eq(claim->resize_error, failure->msg))
        return patch_claim_status(
            view, ctx, claim,
            json_build(arena,
                       "{status: {conditions: [{type: %s, status: 'True', message: %s, "
                       "lastTransitionTime: %s}]}}",
                       RESIZE_ERROR_CONDITION, failure->msg, time_format(ctx->now_ns).text));
    step.event = event_new(arena, &claim_kind, &claim->meta, EVENT_NORMAL, "Resizing",
                           arena_printf(arena, "Growing the volume to %s",
                                        quantity_format(claim->requested_bytes).text));
    step.failure_event =
        event_new(arena, &claim_kind, &claim->meta, EVENT_WARNING, "VolumeResizeFailed", NULL);
    return step;
}

static struct step report_size(const struct view *view, const struct reconcile_context *ctx,
                               const struct claim *claim, const struct pv *pv)
{
    struct arena *arena = ctx->arena;
    const char *size = arena_strdup(arena, quantity_format(pv->capacity_bytes).text);
    struct json *patch = json_build(arena,
                                    "{metadata: {annotations: {%s: 'true'}}, status: {capacity: "
                                    "{storage: %s}, conditions: [{type: %s, '$patch': delete}]}}",
                                    NO_NODE_EXPANSION_ANNOTATION, size, RESIZE_ERROR_CONDITION);
    if (!claim->resize_error)
        json_set(json_member(patch, "status"), "conditions", NULL);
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
        (claim->requested_bytes <= claim->capacity_bytes && !claim->resize_error))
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
