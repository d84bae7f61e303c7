// Volumes and snapshots as the store has them, with what the API server says about each.
#include <sys/param.h>

#include "daemon/rpc/admin.h"

#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"
#include "daemon/rpc/item_health.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/pool_report.h"
#include "model/claim_description.h"
#include "store/access_modes.h"
#include "store/store.h"
#include "volume/health.h"
#include "volume/kept.h"
#include "volume/pool.h"

static struct json *describe_owner(const struct record_owner *owner, struct arena *arena)
{
    if (str_empty(owner->name))
        return NULL;
    return json_build(arena, "{namespace: %s, name: %s, uid: %s}", owner->namespace, owner->name,
                      owner->uid);
}

static struct json *describe_source(const struct record *record, struct arena *arena)
{
    if (str_empty(record->source_id))
        return NULL;
    bool from_snapshot = record->kind == ITEM_VOLUME && record->source_kind == ITEM_SNAPSHOT;
    return json_build(arena, "{kind: %s, id: %s}", from_snapshot ? "snapshot" : "volume",
                      record->source_id);
}

// What kept items have too.
static struct json *describe_record(const struct admin *admin, const struct pool *pool,
                                    const struct record *record, struct arena *arena)
{
    bool is_volume = record->kind == ITEM_VOLUME;
    const char *owner_key = !is_volume ? "volumeSnapshot" : record->ephemeral ? "pod" : "claim";
    struct json *item = json_build(
        arena,
        "{id: %s, %s: %p, class: %s, type: %s, block: %d, fsType: %s, bytes: %ld, createdAt: %s, "
        "source: %p, orphan: %d}",
        record->id, owner_key, describe_owner(&record->owner, arena),
        str_or(record->owner.class_name, NULL), record->type->name, record->block,
        str_or(record->fs_type, NULL), record->bytes, time_format(record->created_ns).text,
        describe_source(record, arena), controllers_is_orphan(admin->controllers, record));
    json_set(item, "pool", json_build(arena, "%s", pool->settings.name));
    json_set(item, "namespaceUid", json_build(arena, "%s", record->namespace_uid));
    json_set(item, "group", admin_describe_group(record, arena));
    return item;
}

struct json *admin_describe_group(const struct record *item, struct arena *arena)
{
    if (!item->group_id)
        return NULL;
    return json_build(arena, "{id: %s, name: %s, size: %ld}", item->group_id, item->group_name,
                      item->group_size);
}

static struct json *describe(const struct admin *admin, const struct record *record,
                             struct arena *arena)
{
    const struct pool *pool = volumes_pool_of(admin->volumes, record);
    struct json *item = describe_record(admin, pool, record, arena);
    json_set(item, "path",
             json_build(arena, "%s",
                        arena_printf(arena, "%s/%s/%s/" ITEM_DATA, pool->store_path,
                                     store_directory_name(record->kind), record->id)));
    json_set(item, "sequence", json_build(arena, "%ld", record_sequence(record)));
    json_set(item, "retained",
             json_build(arena, "%d", controllers_is_retained(admin->controllers, record)));
    json_set(item, "fault", item_health_describe(admin, record, arena));
    if (record->kind == ITEM_VOLUME) {
        struct volume_room room;
        if (health_room(admin->volumes, record, &room))
            item_health_add_room(item, &room, arena);
        const struct json *claim = json_parse_or_null(arena, record->description);
        json_set(item, "schedule", claim_description_schedule(arena, claim));
        json_set(item, "labels", json_copy(arena, json_member(claim, "labels")));
        json_set(item, "annotations", json_copy(arena, json_member(claim, "annotations")));
        json_set(item, "accessModes",
                 json_new_strings(arena, access_modes_names(arena, record->owner.access_modes)));
        json_set(item, "lost",
                 json_build(arena, "%d",
                            controllers_is_lost(admin->controllers, record) &&
                                !admin_has_absent_namesake(admin, record)));
        const char *gap = volumes_why_size_unenforced(admin->volumes, record);
        json_set(item, "pvUid", json_build(arena, "%s", record->pv_uid));
        json_set(item, "ephemeral", json_build(arena, "%d", record->ephemeral));
        json_set(item, "limitEnforced", json_build(arena, "%d", !gap));
        json_set(item, "limitGap", json_build(arena, "%s", gap));
    }
    return item;
}

struct json *admin_list(const struct admin *admin, enum item_kind kind, struct arena *arena)
{
    struct json *items = json_new(arena, JSON_ARRAY), *result = json_new(arena, JSON_OBJECT);
    for (const struct record **each = volumes_list(admin->volumes, kind, arena); *each; each++)
        json_append(items, describe(admin, *each, arena));
    json_set(result, kind == ITEM_VOLUME ? "volumes" : "snapshots", items);
    json_set(result, "absentPools", pools_absent(admin->volumes, arena));
    return result;
}

struct json *admin_list_kept(const struct admin *admin, enum item_kind kind, struct arena *arena)
{
    struct json *items = json_new(arena, JSON_ARRAY),
                *result = json_build(arena, "{deleted: true}");
    LIST_FOREACH (struct kept_item, kept, volumes_kept(admin->volumes)) {
        if (kept->record->kind != kind)
            continue;
        struct json *item = describe_record(admin, kept->pool, kept->record, arena);
        const struct json *more = json_build(
            arena,
            "{path: %s, deletedAt: %s, keptForSeconds: %ld, replaced: %d, objectsLeaving: %d, "
            "heldBytes: %p}",
            arena_printf(arena, "%s/%s/" ITEM_DATA, kept->pool->store_path, kept->path),
            time_format(kept->stamp.wall_seconds * NS_PER_SECOND).text,
            MAX(kept_ms_left(admin->volumes, kept), 0) / 1000, kept->kind == KEPT_REPLACED_DATA,
            !controllers_may_undelete(admin->controllers, kept->record),
            kept->held_bytes < 0 ? NULL : json_build(arena, "%ld", kept->held_bytes));
        JSON_FOREACH (member, more)
            json_set(item, member->key, json_copy(arena, member));
        json_append(items, item);
    }
    json_set(result, kind == ITEM_VOLUME ? "volumes" : "snapshots", items);
    json_set(result, "absentPools", pools_absent(admin->volumes, arena));
    return result;
}

struct json *admin_show(const struct admin *admin, const struct record *record, struct arena *arena)
{
    struct json *item = describe(admin, record, arena);
    if (record->kind == ITEM_SNAPSHOT)
        return item;
    struct json *snapshots = json_new(arena, JSON_ARRAY);
    for (const struct record **each = volumes_snapshots_of(admin->volumes, record->id, arena);
         *each; each++)
        json_append(snapshots, describe(admin, *each, arena));
    json_set(item, "snapshots", snapshots);
    return item;
}
