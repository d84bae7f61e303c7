#include "daemon/rpc/item_health.h"

#include "base/str.h"
#include "codec/times.h"
#include "kube/name.h"

enum { NEAR_LIMIT_PERCENT = 85, MOST_NAMES = 3 };
enum { SLOW_MOUNT_MS = 10 * 1000, STALLED_AFTER_MS = 60 * 1000 };

#define RESTORE "restore a snapshot or an export from before the damage into a new PVC"
#define LOOK_FOR_ERRORS "look for disk errors in `dmesg`, "
#define REMOUNT "then stop all its pods and start them again, which mounts it anew"

static const struct wording {
    const char *reason, *state, *remedy;
} wordings[FAULTS] = {
    [FAULT_DATA_MISSING] = {"DataMissing", "the data is missing",
                            "move the data back if it was moved, or " RESTORE},
    [FAULT_UNREADABLE] = {"Unreadable", "the data cannot be read",
                          LOOK_FOR_ERRORS "then repair the store's filesystem and reboot"},
    [FAULT_CUT_SHORT] = {"CutShort", "the image has been cut short", "stop its pods, and " RESTORE},
    [FAULT_UNMOUNTABLE] = {"Unmountable", "the filesystem in the image cannot be mounted",
                           "see `dmesg`, and correct the PV's mountOptions, or " RESTORE},
    [FAULT_STOPPED] = {"Stopped", "the filesystem has stopped after an error",
                       LOOK_FOR_ERRORS REMOUNT},
    [FAULT_READ_ONLY] = {"ReadOnly", "the filesystem has gone read-only", LOOK_FOR_ERRORS REMOUNT},
    [FAULT_NEEDS_REPAIR] = {"NeedsRepair", "the filesystem in the image has met errors",
                            "take a snapshot, stop its pods, and run `e2fsck -f` on the file that "
                            "the store's by-claim/NAMESPACE/NAME leads to; or " RESTORE},
    [FAULT_NOT_GROWN] = {"NotGrown", "the filesystem could not be grown to the volume's size",
                         "mend the cause that `journalctl -u orlop` gives, " REMOUNT},
    [FAULT_LOST_QUOTA] =
        {"LostQuota", "the quota is lost, so nothing limits or counts its size",
         "stop its pods, and replace the PVC with a clone, which will have a quota"},
    [FAULT_FULL] = {"Full", "it is full", "expand the PVC, or delete files from it"},
    [FAULT_NO_INODES] = {"NoInodes", "it has run out of inodes",
                         "expand the PVC, which adds inodes, or delete files from it"},
    [FAULT_OVER_SIZE] = {"OverSize", "it holds more than its size, which no quota enforces",
                         "expand the PVC, so that the space is set aside for it"},
};

// A directory volume that exceeds its size is only a notice: no quota stops its writes, so its pods
// keep working.
static enum condition_level level_of(enum fault fault)
{
    return fault == FAULT_OVER_SIZE ? CONDITION_NOTICE : CONDITION_PROBLEM;
}

static struct wording wording_of(enum item_kind kind, enum fault fault, struct arena *arena)
{
    struct wording wording = wordings[fault];
    if (kind == ITEM_SNAPSHOT && fault != FAULT_UNREADABLE) {
        wording.state = str_join(arena, wording.state, ", so it cannot be restored", NULL);
        wording.remedy = "take a new snapshot of its PVC, then delete this one";
    }
    return wording;
}

struct json *item_health_describe(const struct admin *admin, const struct record *record,
                                  struct arena *arena)
{
    enum fault fault = health_fault(admin->volumes, record);
    if (fault == FAULT_NONE)
        return NULL;
    struct wording wording = wording_of(record->kind, fault, arena);
    return json_build(arena, "{reason: %s, level: %s, message: %s}", wording.reason,
                      condition_level_name(level_of(fault)),
                      condition_text(arena, wording.state, wording.remedy));
}

static bool has_fault(const void *volumes, const struct record *record)
{
    return health_fault(volumes, record) != FAULT_NONE;
}

// "volume shop/db (pvc-1234)"
static void add_name(struct buf *names, const struct record *record, struct arena *arena)
{
    const char *name = kube_key(arena, record->owner.namespace, record->owner.name);
    buf_printf(names, "%s%s ", names->length ? ", " : "", item_kind_name(record->kind));
    if (name)
        buf_printf(names, "%s (%s)", name, record->id);
    else
        buf_add_text(names, record->id);
}

static void report_kind(const struct admin *admin, enum item_kind kind, struct arena *arena,
                        struct list *conditions)
{
    const struct record **faulty =
        volumes_select(admin->volumes, kind, has_fault, admin->volumes, arena);
    for (enum fault fault = FAULT_NONE + 1; fault < FAULTS; fault++) {
        auto_buf struct buf names = {0};
        size_t count = 0;
        for (const struct record **each = faulty; *each; each++)
            if (health_fault(admin->volumes, *each) == fault && count++ < MOST_NAMES)
                add_name(&names, *each, arena);
        if (count > MOST_NAMES)
            buf_printf(&names, " and %zu more (see `orlop %s list --json`)", count - MOST_NAMES,
                       item_kind_name(kind));
        struct wording wording = wording_of(kind, fault, arena);
        if (count)
            condition_add_with_remedy(
                conditions, arena, level_of(fault), kind == ITEM_VOLUME ? "Volumes" : "Snapshots",
                wording.reason, arena_printf(arena, "%s: %s", buf_text(&names), wording.state),
                wording.remedy);
    }
}

static void report_slow_mount(const struct admin *admin, struct arena *arena,
                              struct list *conditions)
{
    const char *id = NULL;
    int64_t waited_ms = health_slowest_mount_ms(admin->volumes, &id);
    if (waited_ms >= SLOW_MOUNT_MS)
        condition_add_with_remedy(
            conditions, arena, waited_ms < STALLED_AFTER_MS ? CONDITION_NOTICE : CONDITION_PROBLEM,
            "Mounts", "Slow",
            arena_printf(arena, "a pod has waited %s for the mount of volume %s",
                         duration_human(waited_ms).text, id),
            "let a copy of the volume or the labelling of its files end. If it is being moved, "
            "stop its other pods. Otherwise look for a "
            "hung disk in `dmesg`");
}

void item_health_report(const struct admin *admin, struct arena *arena, struct list *conditions)
{
    report_kind(admin, ITEM_VOLUME, arena, conditions);
    report_kind(admin, ITEM_SNAPSHOT, arena, conditions);
    report_slow_mount(admin, arena, conditions);
    int64_t overrun_ms = survey_overrun_ms(admin->volumes);
    if (overrun_ms)
        condition_add_with_remedy(
            conditions, arena, overrun_ms < STALLED_AFTER_MS ? CONDITION_NOTICE : CONDITION_PROBLEM,
            "Volumes", "NotChecked",
            arena_printf(
                arena,
                "the check of the volumes has not ended after %s, so a fault may be missing here",
                duration_human(overrun_ms).text),
            "ask again, and if this lasts, look for a hung disk in `dmesg`");
}

void item_health_add_room(struct json *object, const struct volume_room *room, struct arena *arena)
{
    json_set(object, "usedBytes", json_build(arena, "%ld", room->used_bytes));
    json_set(object, "usableBytes", json_build(arena, "%ld", room->usable_bytes));
    json_set(object, "availableBytes", json_build(arena, "%ld", room->available_bytes));
    json_set(object, "usedInodes", json_build(arena, "%ld", room->used_inodes));
    json_set(object, "availableInodes", json_build(arena, "%ld", room->available_inodes));
}

static bool is_mostly_used(int64_t used, int64_t total)
{
    return total > 0 && (double)used * 100 >= (double)total * NEAR_LIMIT_PERCENT;
}

// "bytes", "inodes" or NULL.
static const char *near_limit_of(const struct volume_room *room)
{
    if (is_mostly_used(room->used_bytes, room->usable_bytes))
        return "bytes";
    return is_mostly_used(room->used_inodes, room->used_inodes + room->available_inodes) ? "inodes"
                                                                                         : NULL;
}

static bool is_near_limit(const void *volumes, const struct record *volume)
{
    struct volume_room room;
    return health_room(volumes, volume, &room) && near_limit_of(&room);
}

struct json *item_health_near_limit(const struct admin *admin, struct arena *arena)
{
    struct json *list = json_new(arena, JSON_ARRAY);
    const struct record **each =
        volumes_select(admin->volumes, ITEM_VOLUME, is_near_limit, admin->volumes, arena);
    for (struct volume_room room; *each; each++) {
        const struct record_owner *owner = &(*each)->owner;
        if (!health_room(admin->volumes, *each, &room))
            continue;
        struct json *volume =
            json_build(arena, "{id: %s, name: %s, limit: %s}", (*each)->id,
                       kube_key(arena, owner->namespace, owner->name), near_limit_of(&room));
        item_health_add_room(volume, &room, arena);
        json_append(list, volume);
    }
    return list;
}
