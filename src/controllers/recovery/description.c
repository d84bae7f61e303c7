// Keeps in a volume's record what it takes to make its claim again: after the claim was deleted,
// after the cluster has lost it, or from an export or a backup. Also tells a claim that an earlier
// one of its name can be had back.
#include "controllers/recovery/description.h"

#include "base/clock.h"
#include "codec/times.h"
#include "controllers/reconcilers.h"
#include "controllers/store_steps.h"
#include "model/claim_description.h"
#include "store/access_modes.h"
#include "volume/kept.h"

// One that is being deleted, or that an old cache shows, may have been made again since.
static const char *namespace_uid_of(const struct view *view, const struct claim *claim)
{
    const struct kube_object *namespace = view_get(view, NAMESPACES, claim->meta.namespace);
    return namespace && !namespace->terminating && view_is_current(view, NAMESPACES)
               ? namespace->uid
               : NULL;
}

// Such a claim is named after its pod. A StatefulSet that is scaled down may make a pod the owner
// too, but of a claim that was meant to last.
static bool is_generic_ephemeral(const struct claim *claim)
{
    return claim->owning_pod && str_after(str_after(claim->meta.name, claim->owning_pod), "-");
}

struct description description_of(const struct view *view, struct arena *arena,
                                  const struct claim *claim, const char *earlier)
{
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    if (class && !str_eq(class->provisioner, HOSTPATH_DRIVER))
        class = NULL;
    bool is_read_only_copy = access_modes_parse(claim->access_modes) == READ_ONLY_MANY &&
                             (claim_restores_snapshot(claim) || claim_clones_claim(claim));
    return (struct description){claim_description_text(arena, claim, class, earlier),
                                namespace_uid_of(view, claim),
                                is_generic_ephemeral(claim) || is_read_only_copy};
}

// A namespace that was made again is another tenant's, and hears nothing.
static struct event *predecessor_event(const struct view *view, struct arena *arena,
                                       const struct claim *claim)
{
    const struct kept_item *kept =
        volumes_kept_predecessor(view->volumes, namespace_uid_of(view, claim), claim->meta.name);
    if (!kept)
        return NULL;
    return event_new(
        arena, &claim_kind, &claim->meta, EVENT_NORMAL, "DeletedVolumeKept",
        arena_printf(arena,
                     "An earlier claim of this name was deleted at %s, and node %s keeps its data "
                     "for up to %s, unless this claim or another needs the space. To get it back, "
                     "run `orlop volume undelete %s --claim "
                     "%s/NEW-NAME` there",
                     time_format(kept->stamp.wall_seconds * NS_PER_SECOND).text, view->node_name,
                     duration_human(kept->keep_ms).text, kept->record->id, claim->meta.namespace));
}

struct step description_next(const struct view *view, const struct reconcile_context *ctx)
{
    const struct claim *claim = view_get(view, CLAIMS, ctx->key);
    if (!claim || claim->meta.terminating)
        return step_done();
    const struct pv *pv = claim_bound_pv(view, claim);
    const struct record *volume = view_is_my_store(view, pv_store(view, pv))
                                      ? volumes_find(view->volumes, ITEM_VOLUME, pv->handle)
                                      : NULL;
    struct step step = step_done();
    if (volume && str_eq(volume->owner.uid, claim->meta.uid)) {
        const struct description description =
            description_of(view, ctx->arena, claim, volume->description);
        struct record wanted = *volume;
        wanted.description = description.text;
        wanted.namespace_uid = str_or(description.namespace_uid, volume->namespace_uid);
        wanted.disposable = description.disposable;
        if (!str_eq(wanted.description, volume->description) ||
            !str_eq(wanted.namespace_uid, volume->namespace_uid) ||
            wanted.disposable != volume->disposable)
            step = step_amend(ctx, &wanted, AMEND_DESCRIPTION);
    }
    return step_with_event(step, predecessor_event(view, ctx->arena, claim));
}
