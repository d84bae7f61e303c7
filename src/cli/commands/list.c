// orlop volume list and show, and the same for snapshots.
#include <stdio.h>

#include "base/clock.h"
#include "base/str.h"
#include "cli/kept_list.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"
#include "codec/times.h"

static const char *owner_of(const struct json *item, const char *key, struct arena *arena)
{
    const struct json *owner = json_member(item, key);
    if (!owner)
        return NULL;
    return arena_printf(arena, "%s/%s%s", str_or(json_get_string(owner, "namespace"), ""),
                        str_or(json_get_string(owner, "name"), ""),
                        str_eq(key, "pod") ? " (pod)" : "");
}

static const char *size_of(const struct json *item, struct arena *arena)
{
    return arena_strdup(arena, quantity_human(json_get_int(item, "bytes", 0)).text);
}

static const char *used_of(const struct json *item, struct arena *arena)
{
    int64_t bytes = json_get_int(item, "usedBytes", -1);
    return bytes < 0 ? NULL : arena_strdup(arena, quantity_human(bytes).text);
}

static const char *type_of(const struct json *item)
{
    return json_get_bool(item, "block") ? "block" : json_get_string(item, "type");
}

static const char *age_of(const struct json *item, struct arena *arena)
{
    int64_t created_ns;
    if (!time_parse(json_get_string(item, "createdAt"), &created_ns))
        return NULL;
    return arena_strdup(arena,
                        duration_human(clock_wall_ns() / NS_PER_MS - created_ns / NS_PER_MS).text);
}

static const char *yes_or_no(const struct json *item, const char *key)
{
    return json_get_bool(item, key) ? "yes" : "no";
}

static const char *group_of(const struct json *item)
{
    return str_or(json_get_string(item, "group.name"), json_get_string(item, "group.id"));
}

// Where all is in the pool default, the tables leave out their last column.
static void print_with_pools(struct table *table, const struct json *result, const char *key)
{
    bool has_other = false;
    JSON_FOREACH (item, json_member(result, key))
        has_other |= !str_eq(str_or(json_get_string(item, "pool"), CONFIG_DEFAULT_POOL),
                             CONFIG_DEFAULT_POOL);
    table->columns -= !has_other;
    table_print(table);
    if (remote_absence(result, table->arena))
        command_fail(EXIT_DONE, "%s", remote_absence(result, table->arena));
}

static void show_kept(const struct json *result, struct arena *arena)
{
    const struct json *volumes = json_member(result, "volumes");
    struct table table = {.arena = arena};
    table_add(&table, "ID", volumes ? "CLAIM" : "VOLUMESNAPSHOT", "TYPE", "SIZE", "HOLDS",
              "DELETED", volumes ? "BY" : "GROUP", "KEPT-FOR", "POOL");
    JSON_FOREACH (item, volumes ? volumes : json_member(result, "snapshots")) {
        int64_t held = json_get_int(item, "heldBytes", -1);
        table_add(&table, json_get_string(item, "id"), listed_owner_key(arena, item), type_of(item),
                  size_of(item, arena), held < 0 ? NULL : quantity_human(held).text,
                  json_get_string(item, "deletedAt"),
                  !volumes                          ? group_of(item)
                  : json_get_bool(item, "replaced") ? "rollback"
                                                    : "deletion",
                  duration_human(json_get_int(item, "keptForSeconds", 0) * 1000).text,
                  json_get_string(item, "pool"));
    }
    print_with_pools(&table, result, volumes ? "volumes" : "snapshots");
}

static void show_volumes(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "ID", "CLAIM", "TYPE", "SIZE", "USED", "ENFORCED", "ORPHAN", "AGE", "POOL");
    JSON_FOREACH (item, json_member(result, "volumes"))
        table_add(&table, json_get_string(item, "id"),
                  owner_of(item, json_get_bool(item, "ephemeral") ? "pod" : "claim", arena),
                  type_of(item), size_of(item, arena), used_of(item, arena),
                  yes_or_no(item, "limitEnforced"), yes_or_no(item, "orphan"), age_of(item, arena),
                  json_get_string(item, "pool"));
    print_with_pools(&table, result, "volumes");
}

static void show_snapshots(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "ID", "VOLUMESNAPSHOT", "VOLUME", "TYPE", "SIZE", "ORPHAN", "AGE", "GROUP",
              "POOL");
    JSON_FOREACH (item, json_member(result, "snapshots"))
        table_add(&table, json_get_string(item, "id"), owner_of(item, "volumeSnapshot", arena),
                  json_get_string(item, "source.id"), type_of(item), size_of(item, arena),
                  yes_or_no(item, "orphan"), age_of(item, arena), group_of(item),
                  json_get_string(item, "pool"));
    print_with_pools(&table, result, "snapshots");
}

static void add_fact(struct table *facts, const char *title, const char *value)
{
    if (value)
        table_add(facts, title, value);
}

static const char *state_of(const struct json *item)
{
    if (json_get_bool(item, "lost"))
        return "lost: the cluster has forgotten it; `orlop volume adopt` gives it back";
    return json_get_bool(item, "orphan") ? "orphan: no object names it; its data is kept" : NULL;
}

static void show_item(const struct json *item, struct arena *arena)
{
    struct table facts = {.arena = arena};
    add_fact(&facts, "ID:", json_get_string(item, "id"));
    add_fact(&facts, "Claim:", owner_of(item, "claim", arena));
    add_fact(&facts, "Pod:", owner_of(item, "pod", arena));
    add_fact(&facts, "VolumeSnapshot:", owner_of(item, "volumeSnapshot", arena));
    add_fact(&facts, "Group:", group_of(item));
    add_fact(&facts, "State:", state_of(item));
    add_fact(&facts, "Fault:", json_get_string(item, "fault.message"));
    add_fact(&facts, "Class:", json_get_string(item, "class"));
    add_fact(&facts, "Pool:", json_get_string(item, "pool"));
    add_fact(&facts, "Type:", type_of(item));
    add_fact(&facts, "Filesystem:", json_get_string(item, "fsType"));
    add_fact(&facts, "Size:", size_of(item, arena));
    add_fact(&facts, "Used:", used_of(item, arena));
    if (json_member(item, "limitEnforced"))
        add_fact(&facts, "Limit:", str_or(json_get_string(item, "limitGap"), "enforced"));
    add_fact(&facts, "Created:", json_get_string(item, "createdAt"));
    add_fact(&facts, "Source:", json_get_string(item, "source.id"));
    add_fact(&facts, "Data:", json_get_string(item, "path"));
    table_print(&facts);
    if (json_first(json_member(item, "snapshots"))) {
        putchar('\n');
        show_snapshots(item, arena);
    }
}

static enum exit_status show_named(const struct invocation *invocation, const char *method)
{
    auto_arena struct arena arena = {0};
    return remote_run(invocation, method,
                      json_build(&arena, "{name: %s}", command_operands(invocation)[0]), show_item);
}

static enum exit_status show_volume(const struct invocation *invocation)
{
    return show_named(invocation, "volume.show");
}

static enum exit_status show_snapshot(const struct invocation *invocation)
{
    return show_named(invocation, "snapshot.show");
}

static enum exit_status list_kept(const struct invocation *invocation, enum item_kind kind)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const char *socket;
    struct json *items;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (kept_list_read(socket, kind, &arena, &items, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(
        invocation,
        json_build(&arena, "{%s: %p}", kind == ITEM_VOLUME ? "volumes" : "snapshots", items),
        show_kept);
    return EXIT_DONE;
}

static enum exit_status list_volumes(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    if (flag_value(invocation, "deleted"))
        return list_kept(invocation, ITEM_VOLUME);
    return remote_run(invocation, "volume.list", json_build(&arena, "{measure: true}"),
                      show_volumes);
}

static enum exit_status list_snapshots(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    if (flag_value(invocation, "deleted"))
        return list_kept(invocation, ITEM_SNAPSHOT);
    return remote_run(invocation, "snapshot.list", json_build(&arena, "{measure: true}"),
                      show_snapshots);
}

// `show` takes all of these flags but the first.
static const struct flag flags[] = {
    {"deleted", 0, NULL, "list those that were deleted and are still kept"}, REMOTE_FLAGS, {0}};

const struct command volume_list_command = {
    .name = "volume list",
    .summary = "list this node's volumes",
    .description =
        "Lists the volumes in this node's store. It works without the API server.\n\n"
        "USED is unknown for raw block, and for an image until it has been mounted.\n"
        "ENFORCED says whether a pod is stopped from writing past SIZE; `orlop status`\n"
        "says how to get there. An ORPHAN is a volume that no PersistentVolume names any\n"
        "more. Its data is kept.",
    .flags = flags,
    .run = list_volumes,
};

const struct command snapshot_list_command = {
    .name = "snapshot list",
    .summary = "list this node's snapshots",
    .description =
        "Lists the snapshots in this node's store. It works without the API server.\n\n"
        "SIZE is that of the smallest claim that can be restored from it. An ORPHAN is a\n"
        "snapshot that no VolumeSnapshotContent names any more. Its data is kept.",
    .flags = flags,
    .run = list_snapshots,
};

const struct command volume_show_command = {
    .name = "volume show",
    .summary = "describe a volume, its usage and its snapshots",
    .description = "Describes a volume, its usage and its snapshots.\nVOLUME is an id or "
                   "NAMESPACE/NAME. It works without the API server.",
    .flags = flags + 1,
    .run = show_volume,
    .operands = "VOLUME",
    .fewest_operands = 1,
    .most_operands = 1,
};

const struct command snapshot_show_command = {
    .name = "snapshot show",
    .summary = "describe a snapshot",
    .description = "Describes a snapshot.\nSNAPSHOT is an id or NAMESPACE/NAME. It works without "
                   "the API server.",
    .flags = flags + 1,
    .run = show_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
