// orlop uninstall
#include "tasks/uninstall.h"

#include <stdio.h>

#include "cli/confirm.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "tasks/access.h"

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "ACTION", "KIND", "NAME");
    JSON_FOREACH (change, json_member(result, "changes"))
        table_add(&table, json_get_string(change, "action"), json_get_string(change, "kind"),
                  json_get_string(change, "name"));
    table_print(&table);
    if (json_get_bool(result, "dryRun"))
        puts("\nThis was a dry run: nothing has changed.");
    else if (json_get_bool(result, "complete"))
        puts("\nThe data is kept in each node's store. Now run `systemctl disable --now orlop` on\n"
             "every node: a daemon that starts again installs Orlop again.");
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    auto_kube_sync struct kube_sync api = {0};
    struct err err;
    const char *socket;
    bool dry_run = flag_value(invocation, "dry-run");
    if (remote_socket(invocation, &arena, &socket, &err) < 0 ||
        remote_api(invocation, &arena, &api, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (!dry_run) {
        enum exit_status status =
            confirm(invocation, "This removes Orlop's classes, drivers, roles and finalizers from "
                                "the whole cluster. Volumes and snapshots are kept.");
        if (status != EXIT_DONE)
            return status;
        // The daemon is left alone if these credentials could not finish the job.
        if (access_require_administrator(&api, &err) < 0)
            return command_fail(EXIT_FAILED, "%s", err.msg);
        struct json *reply;
        int r = remote_call(socket, "retire", NULL, &arena, &reply, &err);
        if (r < 0 && r != -ECONNREFUSED)
            return command_fail(EXIT_FAILED, "%s", err.msg);
    }
    struct json *changes = json_new(&arena, JSON_ARRAY);
    int r = uninstall(&api, dry_run, changes, &err);
    remote_print(
        invocation,
        json_build(&arena, "{complete: %d, dryRun: %d, changes: %p}", r == 0, dry_run, changes),
        show);
    return r < 0 ? command_fail(EXIT_FAILED, "%s", err.msg) : EXIT_DONE;
}

const struct command uninstall_command = {
    .name = "uninstall",
    .summary = "remove Orlop's objects from the cluster, and keep the data",
    .description =
        "Sets every volume and snapshot of Orlop's driver to Retain, deletes Orlop's classes,\n"
        "drivers and roles, and removes its finalizers. Claims, PersistentVolumes, snapshots,\n"
        "CustomResourceDefinitions and all data stay. The daemon may be running.",
    .flags = (const struct flag[]){{"dry-run", 0, NULL, "only list what would change"},
                                   CONFIRM_FLAG,
                                   REMOTE_API_FLAG,
                                   REMOTE_FLAGS,
                                   {0}},
    .run = run,
};
