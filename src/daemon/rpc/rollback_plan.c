#include "daemon/rpc/rollback_plan.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/str.h"
#include "codec/times.h"
#include "daemon/rpc/lookup.h"
#include "kube/name.h"
#include "volume/group.h"
#include "volume/kept.h"

// Returns NULL if the volume has gone.
static struct json *describe_member(const struct admin *admin, const char *volume_id,
                                    const char *snapshot_id, struct arena *arena)
{
    const struct record *volume = volumes_find(admin->volumes, ITEM_VOLUME, volume_id);
    if (!volume)
        return NULL;
    return json_build(arena, "{volume: %s, claim: %s, snapshot: %s}", volume_id,
                      kube_key(arena, volume->owner.namespace, volume->owner.name), snapshot_id);
}

// Says for how long the data that this replaces will be kept. Where blocks are shared it takes
// less space than is assumed here.
static void add_keeping(const struct admin *admin, struct json *plan, struct arena *arena)
{
    const struct record *named =
        volumes_find(admin->volumes, ITEM_VOLUME,
                     json_get_string(json_first(json_member(plan, "members")), "volume"));
    int64_t ms = INT64_MAX,
            spare = named ? pool_space(volumes_pool_of(admin->volumes, named)).spare_bytes : 0;
    JSON_FOREACH (member, json_member(plan, "members")) {
        const struct record *volume =
            volumes_find(admin->volumes, ITEM_VOLUME, json_get_string(member, "volume"));
        struct volume_fill fill;
        bool is_measured =
            !volume_is_preallocated(volume) && volume_last_fill(admin->volumes, volume->id, &fill);
        spare = MAX(spare, 0) - (is_measured ? fill.used_bytes : volume->bytes);
        ms = MIN(ms, spare < 0 ? 0 : kept_duration_ms(admin->volumes, volume));
    }
    json_set(plan, "keptForSeconds", json_build(arena, "%ld", ms / 1000));
}

const struct kept_item **rollback_replaced_data(const struct admin *admin, const char *volume_id,
                                                const struct json *params, struct arena *arena)
{
    return volumes_kept_of_rollback(admin->volumes, volume_id, json_get_int(params, "steps", 1),
                                    json_get_bool(params, "alone"), arena);
}

static int plan_undoing(const struct admin *admin, const struct record *volume,
                        const struct json *params, struct arena *arena, struct json **ret,
                        struct err *err)
{
    const struct kept_item **replaced = rollback_replaced_data(admin, volume->id, params, arena);
    bool is_alone = json_get_bool(params, "alone");
    if (!*replaced)
        return err_set(
            err, -ENOENT,
            "nothing is kept of that rollback of volume %s: there was none, or the data has "
            "expired or given way to other needs; see `orlop volume list --deleted`",
            volume->id);
    struct json *members = json_new(arena, JSON_ARRAY);
    for (const struct kept_item **each = replaced; *each; each++) {
        struct json *member = describe_member(admin, (*each)->record->id, NULL, arena);
        if (!member)
            return err_set(err, -ENOENT,
                           "it was rolled back with volume %s, which has gone; undelete that "
                           "first, or pass --alone",
                           (*each)->record->id);
        json_append(members, member);
    }
    if (!is_alone && (*replaced)->stamp.item_count != (int64_t)members->length)
        return err_set(err, -ENOENT,
                       "it was rolled back with other volumes, whose data is no longer kept. To "
                       "undo it for this volume by itself, pass --alone");
    *ret = json_build(arena,
                      "{volume: %s, undo: true, steps: %ld, alone: %d, takenAt: %s, members: %p}",
                      volume->id, json_get_int(params, "steps", 1), is_alone,
                      time_format((*replaced)->stamp.wall_seconds * NS_PER_SECOND).text, members);
    add_keeping(admin, *ret, arena);
    return 0;
}

// The name may also be that of a group, and then stands for its member that shows this volume.
static const struct record *find_snapshot(const struct admin *admin, const struct record *volume,
                                          const char *name, struct arena *arena, struct err *err)
{
    const struct record *found = admin_lookup(admin, ITEM_SNAPSHOT, name, err);
    if (found || err->code != -ENOENT)
        return found;
    for (const struct record **each = volumes_snapshots_of(admin->volumes, volume->id, arena);
         *each; each++)
        if ((*each)->group_id &&
            (str_eq((*each)->group_id, name) ||
             str_eq(kube_key(arena, (*each)->owner.namespace, (*each)->group_name), name)))
            found = *each;
    if (!found)
        err_format(err, -ENOENT,
                   "%s. A group's name will do only if the group shows this very volume", err->msg);
    return found;
}

static int list_group(const struct admin *admin, const struct record *snapshot, struct arena *arena,
                      struct json *members, struct err *err)
{
    const struct record **group = group_members(admin->volumes, snapshot->group_id, arena);
    int r = group_check_whole(group, err);
    for (; r == 0 && *group; group++) {
        struct json *member = describe_member(admin, (*group)->source_id, (*group)->id, arena);
        if (member)
            json_append(members, member);
        else
            r = err_set(err, -ENOENT,
                        "the group also shows volume %s, which has gone; try `orlop volume "
                        "undelete` on it first",
                        (*group)->source_id);
    }
    return r < 0 ? err_set(err, r, "%s. To roll back this volume by itself, pass --alone", err->msg)
                 : 0;
}

int rollback_plan(const struct admin *admin, const struct json *params, struct arena *arena,
                  struct json **ret, struct err *err)
{
    const struct record *volume =
        admin_lookup(admin, ITEM_VOLUME, json_get_string(params, "volume"), err);
    if (!volume)
        return err_code(err);
    if (json_get_bool(params, "undo"))
        return plan_undoing(admin, volume, params, arena, ret, err);
    const struct record *snapshot =
        find_snapshot(admin, volume, json_get_string(params, "snapshot"), arena, err);
    if (!snapshot)
        return err_code(err);

    // The store refuses a snapshot of another volume, with the remedy.
    bool is_alone = json_get_bool(params, "alone") || !snapshot->group_id ||
                    !str_eq(snapshot->source_id, volume->id);
    struct json *members = json_new(arena, JSON_ARRAY);
    if (is_alone)
        json_append(members, describe_member(admin, volume->id, snapshot->id, arena));
    else if (list_group(admin, snapshot, arena, members, err) < 0)
        return err_code(err);
    *ret = json_build(arena, "{volume: %s, snapshot: %s, takenAt: %s, alone: %d, members: %p}",
                      volume->id, snapshot->id, time_format(snapshot->created_ns).text, is_alone,
                      members);
    add_keeping(admin, *ret, arena);
    return 0;
}
