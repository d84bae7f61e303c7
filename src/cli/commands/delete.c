// orlop volume delete, and orlop snapshot delete: for orphans and kept items, which kubectl cannot
// reach.
#include <stdio.h>

#include "base/str.h"
#include "cli/confirm.h"
#include "cli/kept_list.h"
#include "cli/remote.h"
#include "codec/quantity.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Deleted %s.\n", json_get_string(result, "id"));
}

static int count_kept_snapshots(const char *socket, const char *volume_id, struct arena *arena,
                                struct err *err)
{
    struct json *snapshots;
    int count = 0;
    if (kept_list_read(socket, ITEM_SNAPSHOT, arena, &snapshots, err) < 0)
        return err_code(err);
    JSON_FOREACH (snapshot, snapshots)
        count += str_eq(json_get_string(snapshot, "source.id"), volume_id);
    return count;
}

// `not_in_store` is the error to give if nothing is kept either; it may be NULL.
static enum exit_status erase_kept(const struct invocation *invocation, const char *socket,
                                   enum item_kind kind, const struct err *not_in_store)
{
    auto_arena struct arena arena = {0};
    struct err err;
    struct json *items, *reply;
    const struct json *item;
    if (kept_list_read(socket, kind, &arena, &items, &err) < 0 ||
        kept_list_find(items, command_operands(invocation)[0], true, &arena, &item, &err) < 0)
        return command_fail(EXIT_FAILED, "%s",
                            not_in_store && err.code != -EINVAL ? not_in_store->msg : err.msg);
    const char *id = json_get_string(item, "id"), *noun = item_kind_name(kind);
    int snapshots = kind == ITEM_VOLUME ? count_kept_snapshots(socket, id, &arena, &err) : 0;
    if (snapshots < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    enum exit_status status =
        confirm(invocation, "This erases for good %s %s %s of %s%s.",
                json_get_bool(item, "replaced") ? "what rollbacks replaced in" : "the deleted",
                noun, id, str_or(listed_owner_key(&arena, item), "no known owner"),
                snapshots ? str_join(&arena, ", and its ",
                                     str_counted(&arena, snapshots, "deleted snapshot"), NULL)
                          : "");
    if (status != EXIT_DONE)
        return status;
    if (remote_call(socket, arena_printf(&arena, "%s.erase", noun),
                    json_build(&arena, "{id: %s}", id), &arena, &reply, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, json_build(&arena, "{id: %s}", id), show);
    return EXIT_DONE;
}

static enum exit_status delete_item(const struct invocation *invocation, enum item_kind item_kind)
{
    const char *kind = item_kind_name(item_kind);
    auto_arena struct arena arena = {0};
    struct err err;
    const char *socket;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (flag_value(invocation, "deleted"))
        return erase_kept(invocation, socket, item_kind, NULL);
    struct json *item, *reply;
    if (remote_call(socket, arena_printf(&arena, "%s.show", kind),
                    json_build(&arena, "{name: %s}", command_operands(invocation)[0]), &arena,
                    &item, &err) < 0)
        return err.code == -ENOENT ? erase_kept(invocation, socket, item_kind, &err)
                                   : command_fail(EXIT_FAILED, "%s", err.msg);
    const char *id = json_get_string(item, "id");
    if (!json_get_bool(item, "orphan"))
        return command_fail(EXIT_FAILED,
                            "%s is not known to be an orphan, so it may be in use. To erase an "
                            "orphan that had the same name, give its id from `orlop %s list`; for "
                            "a deleted one, pass --deleted. To "
                            "erase this one and its data, delete its objects with kubectl",
                            id, kind);
    const char *name = listed_owner_key(&arena, item);
    enum exit_status status = confirm(
        invocation, "This erases %s %s of %s (%s) for good.%s", kind, id,
        name ? name : "no known owner", quantity_human(json_get_int(item, "bytes", 0)).text,
        json_get_bool(item, "lost")
            ? " Its claim was lost, not deleted, and `orlop volume adopt` would give it back."
            : "");
    if (status != EXIT_DONE)
        return status;
    if (remote_call(socket, arena_printf(&arena, "%s.delete", kind),
                    json_build(&arena, "{name: %s}", id), &arena, &reply, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, json_build(&arena, "{id: %s}", id), show);
    return EXIT_DONE;
}

static enum exit_status delete_volume(const struct invocation *invocation)
{
    return delete_item(invocation, ITEM_VOLUME);
}

static enum exit_status delete_snapshot(const struct invocation *invocation)
{
    return delete_item(invocation, ITEM_SNAPSHOT);
}

static const struct flag flags[] = {
    {"deleted", 0, NULL, "erase what is kept of it, even if the name is in use again"},
    CONFIRM_FLAG,
    REMOTE_FLAGS,
    {0}};

const struct command volume_delete_command = {
    .name = "volume delete",
    .summary = "erase an orphaned or deleted volume",
    .description =
        "Erases an orphaned or a deleted volume for good. A deleted one takes its deleted\n"
        "snapshots with it, and the data that its rollbacks replaced.",
    .flags = flags,
    .run = delete_volume,
    .operands = "VOLUME",
    .fewest_operands = 1,
    .most_operands = 1,
};

const struct command snapshot_delete_command = {
    .name = "snapshot delete",
    .summary = "erase an orphaned or deleted snapshot",
    .flags = flags,
    .run = delete_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
