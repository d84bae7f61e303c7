#include "daemon/rpc/backup_plan.h"

#include "base/condition.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/times.h"
#include "daemon/backup_scheduler.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/pool_report.h"
#include "kube/name.h"
#include "model/backup_policy.h"
#include "store/access_modes.h"
#include "volume/kept.h"
#include "volume/state.h"

// A volume whose claim was deleted is an orphan, and one that has had no mount holds nothing.
static bool serves_a_claim(const struct record *volume)
{
    return !volume->ephemeral && !volume->provisional && !volume->released &&
           kube_is_label_name(str_or(volume->owner.namespace, "")) &&
           kube_is_name(str_or(volume->owner.name, ""));
}

// Of several volumes that bear one claim's name: the one that the cluster uses, or else the newest.
static bool is_preferred(const struct admin *admin, const struct record *volume,
                         const struct record *other)
{
    bool is_orphan = controllers_is_orphan(admin->controllers, volume);
    return is_orphan == controllers_is_orphan(admin->controllers, other)
               ? record_compare_age(volume, other) > 0
               : !is_orphan;
}

// An archive's manifest has the same form.
static struct json *describe(const struct record *volume, const struct json *kept,
                             struct arena *arena)
{
    const struct record_owner *owner = &volume->owner;
    return json_build(
        arena,
        "{orlop: 1, claim: {namespace: %s, name: %s, accessModes: %p, labels: %p, annotations: %p, "
        "annotationsOmitted: %p, requestedBytes: %p}, class: %s, classSpec: %p, type: %s, "
        "fsType: %s, block: %d, bytes: %ld, diskBytes: %p}",
        owner->namespace, owner->name,
        json_new_strings(arena, access_modes_names(arena, owner->access_modes)),
        json_member(kept, "labels"), json_member(kept, "annotations"),
        json_member(kept, "annotationsOmitted"), json_member(kept, "requestedBytes"),
        owner->class_name, json_member(kept, "class"), volume->type->name, volume->fs_type,
        volume->block, volume->bytes,
        volume->block ? json_build(arena, "%ld", record_stored_bytes(volume)) : NULL);
}

static struct json *entry_of(const struct admin *admin, const struct record *volume,
                             const char *key, bool with_description, struct arena *arena)
{
    auto_arena struct arena scratch = {0};
    const struct json *kept = json_parse_or_null(&scratch, volume->description);
    const struct backup_policy policy = backup_policy_of(&scratch, kept, volume->disposable);
    struct json *entry = json_build(
        arena, "{claim: %s, volume: %s, skip: %s, mistake: %s, createdAt: %s}", key, volume->id,
        policy.why_skipped, policy.mistake, time_format(volume->created_ns).text);
    if (!with_description)
        return entry;
    const char *group = kube_key(&scratch, volume->owner.namespace, policy.group);
    int64_t absent_members = 0;
    POOLS_FOREACH (pool, admin->volumes)
        absent_members += group ? (int64_t)roster_count_in_group(&pool->roster, group) : 0;
    const struct json *more = json_build(
        &scratch,
        "{group: %s, absentMembers: %ld, exclude: %p, bestEffort: %d, neverPauses: %d, maxPause: "
        "%s, lost: %d, "
        "description: %p, poolPath: %s, poolReturnedMs: %ld}",
        group, absent_members, json_new_strings(&scratch, policy.excluded),
        policy.takes_best_effort, policy.never_pauses, policy.max_pause,
        controllers_is_lost(admin->controllers, volume), describe(volume, kept, &scratch),
        volumes_pool_of(admin->volumes, volume)->store_path,
        volumes_pool_of(admin->volumes, volume)->roster.returned_ms);
    JSON_FOREACH (member, more)
        json_set(entry, arena_strdup(arena, member->key), json_copy(arena, member));
    return entry;
}

struct json *backup_claims(const struct admin *admin, bool with_descriptions, struct arena *arena)
{
    const struct record **all = volumes_list(admin->volumes, ITEM_VOLUME, arena);
    struct json *claims = json_new(arena, JSON_ARRAY);
    struct map chosen = {0};
    for (int is_choosing = 1; is_choosing >= 0; is_choosing--)
        for (const struct record **each = all; *each; each++) {
            const struct record *volume = *each;
            // An orphan must not be backed up in place of a volume that is only out of reach.
            if (!serves_a_claim(volume) || (admin_has_absent_namesake(admin, volume) &&
                                            (!controllers_know_orphans(admin->controllers) ||
                                             controllers_is_orphan(admin->controllers, volume))))
                continue;
            const char *key = kube_key(arena, volume->owner.namespace, volume->owner.name);
            const struct record *other = map_get(&chosen, key);
            if (is_choosing && (!other || is_preferred(admin, volume, other)))
                map_put(&chosen, key, (void *)volume);
            else if (!is_choosing && other == volume)
                json_append(claims, entry_of(admin, volume, key, with_descriptions, arena));
        }
    map_free(&chosen);
    return claims;
}

// A volume that is damaged, away or has vanished is not in the plan either, but nobody has deleted
// it.
static bool may_lack_volumes(const struct admin *admin, struct arena *arena)
{
    struct list conditions = {0};
    bool may_lack = !controllers_know_orphans(admin->controllers) ||
                    pools_absent(admin->volumes, arena) || admin->volumes->arrivals.first;
    POOLS_FOREACH (pool, admin->volumes)
        may_lack |= strv_length(pool->damaged) > 0;
    controllers_report(admin->controllers, arena, &conditions);
    LIST_FOREACH (struct condition, condition, &conditions)
        may_lack |= str_eq(condition->reason, "VolumeMissing");
    return may_lack;
}

// The claim and the volume's id of each deleted volume that is still kept.
static struct json *deleted_claims(const struct volumes *volumes, struct arena *arena)
{
    struct json *claims = json_new(arena, JSON_ARRAY);
    LIST_FOREACH (struct kept_item, kept, volumes_kept(volumes)) {
        const struct record_owner *owner = &kept->record->owner;
        if (kept->kind == KEPT_VOLUME && owner->name)
            json_append(claims, json_build(arena, "{claim: %s, volume: %s}",
                                           kube_key(arena, owner->namespace, owner->name),
                                           kept->record->id));
    }
    return claims;
}

// Those that are present.
static struct json *describe_pools(const struct volumes *volumes, struct arena *arena)
{
    struct json *pools = json_new(arena, JSON_ARRAY);
    POOLS_FOREACH (pool, volumes)
        if (pool_is_present(pool))
            json_append(pools, json_build(arena, "{name: %s, path: %s, totalBytes: %ld}",
                                          pool->settings.name, pool->settings.path,
                                          pool_space(pool).total_bytes));
    return pools;
}

void admin_plan_backup(void *context, struct control_call *call, const struct json *params)
{
    const struct admin *admin = context;
    struct arena *arena = control_call_arena(call);
    struct volumes *volumes = admin->volumes;
    struct json *plan =
        json_build(arena, "{settings: %p, nodeName: %s, stateDir: %s, storeId: %s}", admin->backup,
                   admin->node_name, volumes ? admin->state_dir : NULL,
                   volumes ? volumes_store_id(volumes) : NULL);
    if (volumes)
        json_set(plan, "pools", describe_pools(volumes, arena));
    if (volumes && json_get_bool(params, "claims")) {
        json_set(plan, "claims", backup_claims(admin, true, arena));
        json_set(plan, "deleted", deleted_claims(volumes, arena));
        json_set(plan, "hasKeptItems",
                 json_build(arena, "%d", volumes_kept(volumes)->first != NULL));
        json_set(plan, "absentPools", pools_absent(volumes, arena));
        json_set(plan, "mayLackVolumes", json_build(arena, "%d", may_lack_volumes(admin, arena)));
    }
    control_reply(call, plan);
}

void admin_report_backup(void *context, struct control_call *call, const struct json *params)
{
    (void)params;
    const struct admin *admin = context;
    if (admin->backups)
        backup_scheduler_reload(admin->backups, call);
    else
        control_reply(call, json_new(control_call_arena(call), JSON_OBJECT));
}
