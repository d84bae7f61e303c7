#include "controllers/recovery/recovery.h"

#include <assert.h>

#include "controllers/own_node.h"
#include "controllers/reconcilers.h"
#include "controllers/recovery/retention.h"
#include "controllers/store_steps.h"
#include "model/adoption.h"

// An object's annotations may take 256 KiB in all.
enum { LONGEST_LIST_BYTES = 64 * 1024, RECHECK_MS = 5 * 60 * 1000, AWAIT_RELEASE_MS = 15 * 1000 };

static bool accounts_for(const struct view *view, const struct pv *pv, const struct record *volume)
{
    return str_eq(pv->meta.uid, volume->pv_uid) ||
           (str_eq(pv->phase, "Bound") && pv_is_named_by_its_claim(view, pv));
}

static bool serves_a_claim(const struct record *volume)
{
    return !volume->provisional && !volume->ephemeral && !volume->released &&
           !str_empty(volume->owner.namespace) && !str_empty(volume->owner.name);
}

bool volume_is_lost(const struct view *view, const struct record *volume)
{
    if (!serves_a_claim(volume) || !view_is_current(view, PVS) || !view_is_current(view, CLAIMS))
        return false;
    VOLUME_PVS_FOREACH (pv, view, volume->id)
        if (accounts_for(view, pv, volume))
            return false;
    return true;
}

void recovery_note_volume(struct view *view, const char *id)
{
    if (!view->volumes)
        return;
    const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, id);
    const struct pv *pv = view_next_pv_of(view, id, &(struct pv_cursor){0});
    if (!volume || (pv && str_eq(pv->meta.name, id) && str_eq(pv->meta.uid, volume->pv_uid)))
        key_index_remove(&view->maybe_lost_volumes, MAYBE_LOST_GROUP, id);
    else if (view_is_current(view, PVS))
        key_index_add(&view->maybe_lost_volumes, MAYBE_LOST_GROUP, id);
}

// The lost volumes that bear one claim's name.
struct candidates {
    const struct record *volume; // one of this store's
    const struct node *node;     // one of the other nodes that have any
    unsigned count;
};

static bool is_listed(const char *list, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = list; at && (at = strstr(at, key)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static struct candidates find_candidates(const struct view *view, const struct claim *claim)
{
    struct candidates found = {0};
    KEY_INDEX_FOREACH (id, &view->maybe_lost_volumes, MAYBE_LOST_GROUP) {
        const struct record *volume = volumes_find(view->volumes, ITEM_VOLUME, id);
        if (volume && str_eq(volume->owner.name, claim->meta.name) &&
            str_eq(volume->owner.namespace, claim->meta.namespace) &&
            volume_is_lost(view, volume)) {
            found.volume = volume;
            found.count++;
        }
    }
    VIEW_FOREACH (struct node, node, view, NODES)
        if (!str_eq(node->meta.name, view->node_name) && !view_is_my_store(view, node->store) &&
            is_listed(node->lost_claims, claim->meta.key)) {
            found.node = node;
            found.count++;
        }
    return found;
}

static struct step wait_with_event(const struct reconcile_context *ctx, const struct claim *claim,
                                   const char *node_name, const char *remedy)
{
    const char *message = arena_printf(
        ctx->arena,
        "node %s has the data of an earlier claim of this name, which the cluster has forgotten. "
        "To get it back, %s. To start empty and keep that data as an orphan, annotate this claim "
        "with " RECOVERY_ANNOTATION "=" RECOVERY_START_EMPTY,
        node_name, remedy);
    return step_with_event(step_wake(RECHECK_MS), event_new(ctx->arena, &claim_kind, &claim->meta,
                                                            EVENT_WARNING, "VolumeLost", message));
}

// What a person can do about the plan's refusal; NULL if the step is none that needs a person.
static const char *remedy_for(struct arena *arena, const struct adoption *adoption,
                              enum adoption_step step)
{
    switch (step) {
    case ADOPTION_PV_AWAITS_OTHER_CLAIM:
        assert(adoption->claim_of_pv);
        return arena_printf(arena, "use claim %s, which is adopting it",
                            adoption->claim_of_pv->meta.key);
    case ADOPTION_CLAIM_HAS_NOT_ASKED:
        return arena_printf(arena, "run `orlop volume adopt %s` there", adoption->claim->meta.key);
    case ADOPTION_SEVERAL_VOLUMES:
        return "choose among the several lost volumes with `orlop volume adopt ID` on its node";
    case ADOPTION_OTHER_VOLUME_MODE:
        return arena_printf(arena, "make the claim again with volumeMode %s",
                            adoption->volume->block ? "Block" : "Filesystem");
    default:
        return NULL;
    }
}

static struct step grow(const struct view *view, const struct reconcile_context *ctx,
                        const struct adoption *adoption)
{
    const struct claim *claim = adoption->claim;
    int64_t growth = claim->requested_bytes - record_most_bytes(adoption->volume);
    if (growth <= volume_room_to_grow(view->volumes, adoption->volume))
        return step_expand_volume(ctx, adoption->volume->id, claim->requested_bytes);
    return step_with_measuring(wait_with_event(
        ctx, claim, view->node_name,
        arena_printf(ctx->arena,
                     "delete this claim, which asks for more than the volume has room to grow to, "
                     "and run `orlop volume adopt %s` there",
                     claim->meta.key)));
}

static struct step follow_plan(const struct view *view, const struct reconcile_context *ctx,
                               const struct adoption *adoption, const struct storage_class *class)
{
    enum adoption_step next = adoption_next(adoption);
    const char *remedy = remedy_for(ctx->arena, adoption, next);
    struct err err;
    if (!remedy && view_check_no_duplicate_store(view, &err) < 0)
        remedy = err.msg;
    if (remedy)
        return wait_with_event(ctx, adoption->claim, view->node_name, remedy);
    switch (next) {
    case ADOPTION_GROW_VOLUME:
        return grow(view, ctx, adoption);
    case ADOPTION_CREATE_PV:
        return step_create(ctx, &view->caches[PVS],
                           adoption_pv_body(ctx->arena, adoption, view->store_id, class));
    case ADOPTION_REDIRECT_PV:
        return step_patch(ctx, &view->caches[PVS], &adoption->pv->meta,
                          adoption_pv_patch(ctx->arena, adoption));
    case ADOPTION_PV_IS_TAKEN: // it may name another claim, and then its release queues only that
        return step_wake(AWAIT_RELEASE_MS);
    default:
        return step_done();
    }
}

static struct step adopt(const struct view *view, const struct reconcile_context *ctx,
                         const struct claim *claim, const struct storage_class *class,
                         const struct candidates *found)
{
    struct record volume = *found->volume;
    volume.retained = retention_is_wanted(view, found->volume);
    // A saved copy that was applied again, or one that is about to be bound.
    const struct pv *pv = view_next_pv_of(view, volume.id, &(struct pv_cursor){0});
    const struct adoption adoption = {.volume = &volume,
                                      .rules = {view->auto_adopt ? WAITING_CLAIM_TAKES_AUTOMATICALLY
                                                                 : WAITING_CLAIM_TAKES_IF_ASKING,
                                                .may_redirect_pv = true, .may_grow = true,
                                                .is_one_of_several = found->count > 1},
                                      .claim = claim,
                                      .pv = pv,
                                      .claim_of_pv = pv ? pv_claim(view, pv) : NULL};
    struct step step = follow_plan(view, ctx, &adoption, class);
    if (step.kind == STEP_REQUEST)
        step.event = event_new(ctx->arena, &claim_kind, &claim->meta, EVENT_NORMAL, "Adopted",
                               arena_printf(ctx->arena, "Adopted volume %s", volume.id));
    if (step.kind == STEP_REQUEST || step.kind == STEP_OPERATION)
        step.failure_event = event_new(ctx->arena, &claim_kind, &claim->meta, EVENT_WARNING,
                                       "ProvisioningFailed", NULL);
    return step;
}

bool recovery_holds(const struct view *view, const struct reconcile_context *ctx,
                    const struct claim *claim, const struct storage_class *class, struct step *ret)
{
    if (str_eq(claim->recovery, RECOVERY_START_EMPTY))
        return false;
    // Whether that volume is lost cannot be told until its record can be read.
    const char *pool_name;
    if (volumes_absent_claim(view->volumes, claim->meta.key, &pool_name)) {
        *ret = step_with_event(
            step_wake(RECHECK_MS),
            event_new(ctx->arena, &claim_kind, &claim->meta, EVENT_WARNING, "PoolAbsent",
                      arena_printf(ctx->arena,
                                   "pool %s of node %s has the data of an earlier claim of this "
                                   "name, and is absent. Bring it back. "
                                   "To start empty, annotate this claim with " RECOVERY_ANNOTATION
                                   "=" RECOVERY_START_EMPTY,
                                   pool_name, view->node_name)));
        return true;
    }
    struct candidates found = find_candidates(view, claim);
    if (!found.volume) {
        // The node that has the data sends the event itself, unless it is down.
        *ret = found.node && !found.node->ready
                   ? wait_with_event(ctx, claim, found.node->meta.name, "bring that node back")
                   : step_done();
        return found.node != NULL;
    }
    *ret = adopt(view, ctx, claim, class, &found);
    return true;
}

static bool is_lost(const void *view, const struct record *volume)
{
    return volume_is_lost(view, volume);
}

struct step lost_claims_next(const struct view *view, const struct reconcile_context *ctx)
{
    auto_buf struct buf list = {0};
    const struct record **each =
        volumes_select(view->volumes, ITEM_VOLUME, is_lost, view, ctx->arena);
    for (; *each; each++) {
        const struct record_owner *owner = &(*each)->owner;
        const struct claim *claim = view_find(view, CLAIMS, owner->namespace, owner->name);
        if (claim && str_eq(claim->recovery, RECOVERY_START_EMPTY) &&
            !str_eq(claim->meta.uid, owner->uid))
            return step_release_volume(ctx, (*each)->id);
        if (list.length < LONGEST_LIST_BYTES)
            buf_printf(&list, "%s%s/%s", list.length ? "," : "", owner->namespace, owner->name);
    }
    // Other nodes must not give such a claim an empty volume either.
    for (const char **key = volumes_absent_claims(view->volumes, ctx->arena); *key; key++) {
        const char *id = volumes_absent_claim(view->volumes, *key, &(const char *){NULL});
        if (!view_next_pv_of(view, id, &(struct pv_cursor){0}) && list.length < LONGEST_LIST_BYTES)
            buf_printf(&list, "%s%s", list.length ? "," : "", *key);
    }
    const struct node *node = view_get(view, NODES, view->node_name);
    if (!node || own_node_is_unconfirmed(view) || str_eq(node->lost_claims, list.data))
        return step_done();
    struct json *value =
        list.length ? json_build(ctx->arena, "%s", list.data) : json_new(ctx->arena, JSON_NULL);
    return step_patch(ctx, &view->caches[NODES], &node->meta,
                      json_build(ctx->arena, "{metadata: {annotations: {%s: %p}}}",
                                 LOST_CLAIMS_ANNOTATION, value));
}
