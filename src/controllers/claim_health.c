#include "controllers/claim_health.h"

#include "base/clock.h"
#include "controllers/findings.h"
#include "controllers/reconcilers.h"
#include "controllers/recovery/recovery.h"

#define BINDING_GRACE_NS (30 * NS_PER_SECOND)

static const struct storage_class *own_class_of(const struct view *view, const struct claim *claim)
{
    const struct storage_class *class = view_get(view, STORAGE_CLASSES, claim_class_name(claim));
    return class && str_eq(class->provisioner, HOSTPATH_DRIVER) ? class : NULL;
}

// Both times are the API server's, so this node's clock does not matter.
static bool has_waited(const struct reconcile_context *ctx, const struct kube_object *object)
{
    return ctx->server_now_ns - object->created_ns > BINDING_GRACE_NS;
}

// Whether the claim has been waiting for Kubernetes' own binder for longer than it should.
static bool awaits_kubernetes(const struct view *view, const struct reconcile_context *ctx,
                              const struct claim *claim, const struct storage_class *class)
{
    const struct pv *pv =
        view_get(view, PVS, str_or(claim->pv_name, claim_volume_name(ctx->arena, claim)));
    if (!pv)
        pv = provision_reserved_pv(view, claim);
    if (!has_waited(ctx, &claim->meta))
        return false;
    if (pv)
        return view_is_my_store(view, pv_store(view, pv)) && has_waited(ctx, &pv->meta);
    return !claim->pv_name && !class_waits_for_consumer(class) && !claim->provisioner &&
           !claim->beta_provisioner;
}

// The provisioner changes nothing, so it can be asked what it would say about the claim now.
static const char *why_unprovisioned(const struct view *view, const struct runner *runner,
                                     struct arena *arena, const struct claim *claim)
{
    const struct storage_class *class = own_class_of(view, claim);
    if (!class || claim->meta.terminating)
        return NULL;
    struct reconcile_context ctx = runner_context(runner, arena, claim->meta.key);
    ctx.is_for_report = true;
    for (const struct event *event = provision_next(view, &ctx).event; event; event = event->next)
        if (event->type == EVENT_WARNING)
            return event->message;
    const struct err *failure = runner_failure(runner, PROVISION, claim->meta.key);
    if (failure)
        return failure->msg;
    if (awaits_kubernetes(view, &ctx, claim, class))
        return "Kubernetes has not bound it; see its events, and the log of "
               "kube-controller-manager";
    return NULL;
}

static void report_unprovisioned(const struct view *view, const struct runner *runner,
                                 struct arena *arena, struct list *conditions)
{
    struct findings findings = {0};
    KEY_INDEX_FOREACH (key, &view->unbound_claims, UNBOUND_GROUP) {
        auto_arena struct arena scratch = {0};
        const struct claim *claim = view_get(view, CLAIMS, key);
        const char *why = claim ? why_unprovisioned(view, runner, &scratch, claim) : NULL;
        if (why)
            findings_add(&findings, arena_printf(arena, "claim %s: %s", key, why), NULL);
    }
    findings_report(&findings, conditions, arena, CONDITION_PROBLEM, "Claims", "NotProvisioned");
    if (key_index_count(&view->unbound_claims, UNBOUND_GROUP) &&
        view->caches[PENDING_PODS].state == KUBE_CACHE_FORBIDDEN)
        condition_add_with_remedy(conditions, arena, CONDITION_NOTICE, "Claims", "PodsUnknown",
                                  "the daemon may not list pods, so it cannot tell whether one "
                                  "with spec.nodeName waits for a claim",
                                  "run `orlop apply` as an administrator");
}

static bool is_in_store(const struct view *view, enum item_kind kind, const char *id)
{
    return volumes_find(view->volumes, kind, id) || volumes_is_unreadable(view->volumes, kind, id);
}

static void report_missing_volumes(const struct view *view, struct arena *arena,
                                   struct list *conditions)
{
    struct findings findings = {0};
    VIEW_FOREACH (struct claim, claim, view, CLAIMS) {
        const struct pv *pv = claim_bound_pv(view, claim);
        const char *store = pv_store(view, pv);
        struct err err;
        if (str_eq(claim->phase, "Lost") && own_class_of(view, claim))
            findings_add(
                &findings,
                arena_printf(arena, "claim %s has lost its PersistentVolume", claim->meta.key),
                arena_printf(arena, "run `orlop volume adopt %s` on the node that has its data",
                             claim->meta.key));
        else if (view_check_store_present(view, store, &err) < 0)
            findings_add(
                &findings,
                arena_printf(arena, "claim %s is bound to a volume in store %s, which no node has",
                             claim->meta.key, store),
                "bring back that node or its disk, or import an archive under another claim name. "
                "Deleting the claim erases the volume if that disk returns");
        else if (view_is_my_store(view, store) && !is_in_store(view, ITEM_VOLUME, pv->handle))
            findings_add(&findings,
                         arena_printf(arena,
                                      "claim %s is bound to volume %s, which is not in the store",
                                      claim->meta.key, pv->handle),
                         "try `orlop volume undelete`. Failing that, delete the claim, and make it "
                         "again from a snapshot, a backup, an archive or an "
                         "orphan in `orlop volume list`");
    }
    findings_report(&findings, conditions, arena, CONDITION_PROBLEM, "Claims", "VolumeMissing");
}

// Orlop gives such a claim no volume, but the provisioner of its old class does.
static void report_unfinished_migrations(const struct view *view, struct arena *arena,
                                         struct list *conditions)
{
    struct findings findings = {0};
    VIEW_FOREACH (struct claim, claim, view, CLAIMS) {
        const struct pv *old_pv = claim->pv_name ? claim_unfinished_migration(view, claim) : NULL;
        if (old_pv && !str_eq(str_after(claim->pv_name, MIGRATED_PREFIX), old_pv->meta.uid))
            findings_add(&findings,
                         arena_printf(arena,
                                      "claim %s was made again on another volume, while its data "
                                      "is still that of PersistentVolume %s",
                                      claim->meta.key, old_pv->meta.name),
                         arena_printf(arena, "`orlop volume migrate %s` says how to keep either",
                                      claim->meta.key));
    }
    findings_report(&findings, conditions, arena, CONDITION_PROBLEM, "Claims",
                    "MigrationUnfinished");
}

static void report_missing_snapshots(const struct view *view, struct arena *arena,
                                     struct list *conditions)
{
    struct findings findings = {0};
    VIEW_FOREACH (struct content, content, view, CONTENTS)
        if (content_handle(content) && !content->meta.terminating &&
            view_is_my_store(view, content_store(view, content)) &&
            !is_in_store(view, ITEM_SNAPSHOT, content_handle(content)))
            findings_add(&findings,
                         arena_printf(arena,
                                      "snapshot %s/%s is not in the store, and cannot be restored",
                                      content->snapshot_namespace, content->snapshot_name),
                         arena_printf(arena,
                                      "try `orlop snapshot undelete`. Failing that, delete it and "
                                      "VolumeSnapshotContent %s, and take another",
                                      content->meta.name));
    findings_report(&findings, conditions, arena, CONDITION_PROBLEM, "Claims", "SnapshotMissing");
}

// The claim that has a lost volume's name, and runs on another volume without having asked to.
static const struct claim *claim_in_place_of(const struct view *view, const struct record *lost)
{
    const struct claim *claim = view_find(view, CLAIMS, lost->owner.namespace, lost->owner.name);
    const struct pv *pv = claim_bound_pv(view, claim);
    return pv && !str_eq(pv->handle, lost->id) && !str_eq(claim->recovery, RECOVERY_START_EMPTY)
               ? claim
               : NULL;
}

static void report_lost_volumes(const struct view *view, struct arena *arena,
                                struct list *conditions)
{
    struct findings replaced = {0};
    const struct record *volume, *example = NULL;
    size_t count = 0;
    for (size_t cursor = 0; (volume = volumes_next(view->volumes, ITEM_VOLUME, &cursor));) {
        if (!volume_is_lost(view, volume))
            continue;
        const struct claim *claim = claim_in_place_of(view, volume);
        example = claim ? example : volume;
        count += !claim;
        if (claim)
            findings_add(
                &replaced,
                arena_printf(
                    arena,
                    "claim %s runs on another volume, while its earlier data lies in volume %s",
                    claim->meta.key, volume->id),
                arena_printf(arena,
                             "get that back with `orlop volume adopt %s --claim NAMESPACE/NAME`, "
                             "or accept it by annotating the claim with " RECOVERY_ANNOTATION
                             "=" RECOVERY_START_EMPTY,
                             volume->id));
    }
    if (example)
        condition_add_with_remedy(
            conditions, arena, CONDITION_NOTICE, "Recovery", "LostVolumes",
            arena_printf(arena,
                         "the cluster has forgotten %zu of the volumes, such as that of %s/%s",
                         count, example->owner.namespace, example->owner.name),
            "run `orlop volume adopt --all`");
    findings_report(&replaced, conditions, arena, CONDITION_PROBLEM, "Recovery", "VolumeReplaced");
}

void claim_health_report(const struct view *view, const struct runner *runner, struct arena *arena,
                         struct list *conditions)
{
    report_unprovisioned(view, runner, arena, conditions);
    report_missing_volumes(view, arena, conditions);
    report_unfinished_migrations(view, arena, conditions);
    if (view_is_current(view, CONTENTS))
        report_missing_snapshots(view, arena, conditions);
    report_lost_volumes(view, arena, conditions);
}
