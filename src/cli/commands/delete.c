// orlop volume delete, and orlop snapshot delete: for orphans, which kubectl cannot reach.
#include <stdio.h>

#include "cli/confirm.h"
#include "cli/remote.h"
#include "codec/quantity.h"
#include "kube/name.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Deleted %s.\n", json_get_string(result, "id"));
}

static enum exit_status delete_item(const struct invocation *invocation, const char *kind)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const char *socket;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    struct json *item, *reply;
    if (remote_call(socket, arena_printf(&arena, "%s.show", kind),
                    json_build(&arena, "{name: %s}", command_operands(invocation)[0]), &arena,
                    &item, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    const char *id = json_get_string(item, "id");
    if (!json_get_bool(item, "orphan"))
        return command_fail(EXIT_FAILED,
                            "%s is not known to be an orphan, so it may be in use. To erase an "
                            "orphan that had the same name, give its id from `orlop %s list`. To "
                            "erase this one and its data, delete its objects with kubectl",
                            id, kind);
    const struct json *owner = json_member(item, "claim");
    owner = owner ? owner : json_member(item, "volumeSnapshot");
    const char *name =
        kube_key(&arena, json_get_string(owner, "namespace"), json_get_string(owner, "name"));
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
    return delete_item(invocation, "volume");
}

static enum exit_status delete_snapshot(const struct invocation *invocation)
{
    return delete_item(invocation, "snapshot");
}

static const struct flag flags[] = {CONFIRM_FLAG, REMOTE_FLAGS, {0}};

const struct command volume_delete_command = {
    .name = "volume delete",
    .summary = "erase an orphaned volume",
    .flags = flags,
    .run = delete_volume,
    .operands = "VOLUME",
    .fewest_operands = 1,
    .most_operands = 1,
};

const struct command snapshot_delete_command = {
    .name = "snapshot delete",
    .summary = "erase an orphaned snapshot",
    .flags = flags,
    .run = delete_snapshot,
    .operands = "SNAPSHOT",
    .fewest_operands = 1,
    .most_operands = 1,
};
