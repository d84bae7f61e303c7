#include "daemon/rpc/rollback_plan.h"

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

static int plan_undoing(const struct admin *admin, const struct record *volume, struct arena *arena,
                        struct json **ret, struct err *err)
{
    const struct kept_item **replaced =
        volumes_kept_of_last_rollback(admin->volumes, volume->id, arena);
    if (!*replaced)
        return err_set(
            err, -ENOENT,
            "nothing is kept of a rollback of volume %s: there was none, or the data has "
            "expired or given way to other needs",
            volume->id);
    struct json *members = json_new(arena, JSON_ARRAY);
    for (const struct kept_item **each = replaced; *each; each++) {
        struct json *member = describe_member(admin, (*each)->record->id, NULL, arena);
        if (!member)
            return err_set(err, -ENOENT,
                           "it was rolled back with volume %s, which has gone; undelete that first",
                           (*each)->record->id);
        json_append(members, member);
    }
    *ret = json_build(arena, "{volume: %s, undo: true, takenAt: %s, members: %p}", volume->id,
                      time_format((*replaced)->stamp.wall_seconds * NS_PER_SECOND).text, members);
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
            r = err_set(err, -ENOENT, "the group also shows volume %s, which has gone",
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
        return plan_undoing(admin, volume, arena, ret, err);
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
    *ret = json_build(arena,
                      "{volume: %s, snapshot: %s, takenAt: %s, alone: %d, members: %p, "
                      "keptForSeconds: %ld}",
                      volume->id, snapshot->id, time_format(snapshot->created_ns).text, is_alone,
                      members, kept_duration_ms(admin->volumes, volume) / 1000);
    return 0;
}
