// Cancels the creation of a volume or snapshot whose claim or content has gone, since a copy can
// run for hours. The reconciler that started it cannot: its key has that operation in flight.
#include "controllers/groups.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"

static bool is_volume_wanted(const struct view *view, const char *id)
{
    KEY_INDEX_FOREACH (key, &view->unbound_claims, UNBOUND_GROUP) {
        const struct claim *claim = view_get(view, CLAIMS, key);
        if (!claim->meta.terminating && str_eq(str_after(id, "pvc-"), claim->meta.uid))
            return true;
    }
    return false;
}

static bool is_snapshot_wanted(const struct view *view, const char *id)
{
    VIEW_FOREACH (struct content, content, view, CONTENTS) {
        auto_arena struct arena scratch = {0};
        if (!content_handle(content) && !(content->meta.terminating && content->being_deleted) &&
            str_eq(hostpath_content_id(view, &scratch, content), id))
            return true;
    }
    VIEW_FOREACH (struct content, group, view, GROUP_CONTENTS) {
        auto_arena struct arena scratch = {0};
        if (!content_is_released(group) && str_eq(hostpath_group_id(view, &scratch, group), id))
            return true;
    }
    return false;
}

struct step abandoned_next(const struct view *view, const struct reconcile_context *ctx)
{
    if (volumes_busy(view->volumes, ITEM_VOLUME, ctx->key) && !is_volume_wanted(view, ctx->key))
        return step_cancel_creation(ctx, ITEM_VOLUME, ctx->key);
    if (volumes_busy(view->volumes, ITEM_SNAPSHOT, ctx->key) && !is_snapshot_wanted(view, ctx->key))
        return step_cancel_creation(ctx, ITEM_SNAPSHOT, ctx->key);
    return step_done();
}
