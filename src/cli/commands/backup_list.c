// orlop backup list
#include "backup/selection.h"
#include "base/str.h"
#include "cli/backup_options.h"
#include "cli/table.h"

static const char *note_on(const struct json *backup, struct arena *arena)
{
    const char *consistency = json_get_string(backup, "consistency");
    if (json_member(backup, "goneAt"))
        return str_join(arena, "the claim was gone by ", json_get_string(backup, "goneAt"), NULL);
    if (json_get_bool(backup, "incomplete"))
        return "its group is incomplete";
    if (!str_eq(consistency, CONSISTENCY_SNAPSHOT))
        return consistency;
    return json_member(backup, "groupSize") ? "with its group" : NULL;
}

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "ID", "STORE", "NODE", "CLAIM", "TIME", "SIZE", "NOTE");
    JSON_FOREACH (backup, json_member(result, "backups"))
        table_add(&table, backup_short_id(arena, backup, "id"), json_get_string(backup, "store"),
                  json_get_string(backup, "node"),
                  str_or(json_get_string(backup, "claim"), json_get_string(backup, "path")),
                  json_get_string(backup, "time"), backup_size_at(arena, backup, "usedBytes"),
                  note_on(backup, arena));
    table_print(&table);
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    enum exit_status status = backup_prepare(invocation, false, &session);
    if (status != EXIT_DONE)
        return status;
    const char *claim = *command_operands(invocation),
               *namespace = flag_value(invocation, "namespace");
    struct err err;
    if (session_begin(&session, SESSION_READS, &err) < 0 ||
        catalog_read(&session.catalog, &session.repository, &err) < 0)
        return backup_conclude(invocation, &session, err_code(&err), &err, NULL, show);
    struct json *result = json_build(&session.arena, "{backups: []}");
    CATALOG_FOREACH (backup, &session.catalog)
        if (backup_is_from(backup, flag_value(invocation, "from")) &&
            (!claim || str_eq(backup->claim, claim)) &&
            (!namespace || str_after(str_after(backup->claim, namespace), "/")))
            json_append(json_member(result, "backups"), backup_describe(&session.arena, backup));
    int r = 0;
    if (session.catalog.damaged.length)
        r = err_set(&err, -EBADMSG,
                    "some backups cannot be read, and are not listed; run `orlop backup check`");
    else if (claim && !json_first(json_member(result, "backups")))
        command_fail(EXIT_DONE, "there is no backup of %.300s; give NAMESPACE/CLAIM, or nothing",
                     claim);
    return backup_conclude(invocation, &session, r, &err, result, show);
}

const struct command backup_list_command = {
    .name = "backup list",
    .summary = "list the backups in a repository",
    .description = "Lists the backups by store, newest first. It needs no daemon.",
    .flags = (const struct flag[]){{"namespace", 'n', "NAME", "only this namespace's"},
                                   {"from", 0, "STORE", "only this store's, or this node's"},
                                   REPOSITORY_FLAGS,
                                   {0}},
    .run = run,
    .operands = "[NAMESPACE/CLAIM]",
    .most_operands = 1,
};
