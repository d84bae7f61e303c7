// orlop backup check
#include <stdio.h>

#include "backup/maintenance.h"
#include "base/str.h"
#include "cli/backup_options.h"
#include "cli/table.h"

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    printf("Checked %ld backups, and read %s of %s.\n", (long)json_get_int(result, "backups", 0),
           backup_size_at(arena, result, "readBytes"), backup_size_at(arena, result, "totalBytes"));
    JSON_FOREACH (file, json_member(result, "damagedFiles"))
        printf("Damaged or missing: %s\n", json_string(file));
    table_add(&table, "DAMAGED BACKUP", "CLAIM", "TIME", "CAUSE");
    JSON_FOREACH (backup, json_member(result, "damagedBackups"))
        table_add(&table, backup_short_id(arena, backup, "id"),
                  str_or(json_get_string(backup, "claim"), json_get_string(backup, "path")),
                  json_get_string(backup, "time"), json_get_string(backup, "message"));
    if (json_first(json_member(result, "damagedBackups")))
        table_print(&table);
    else if (!json_first(json_member(result, "damagedFiles")))
        puts("No damage was found.");
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    enum exit_status status = backup_prepare(invocation, false, &session);
    if (status != EXIT_DONE)
        return status;
    struct arena *arena = &session.arena;
    struct backup_settings asked = session.settings;
    const char *share = flag_value(invocation, "read");
    struct err err;
    if (share &&
        backup_settings_read(arena, json_build(arena, "{checkShare: %s}", share), &asked, &err) < 0)
        return command_fail(EXIT_USAGE, "--read%s", strchr(err.msg, ':'));
    struct json *result = json_new(arena, JSON_OBJECT);
    int r = session_begin(&session, SESSION_WRITES, &err);
    if (r >= 0)
        r = maintenance_check(&session, asked.check_percent, result, &err);
    else if (r == -EBADMSG)
        session_note_error(&session, session_state_of(&session, session.state, "check"), err.msg);
    return backup_conclude(invocation, &session, r, &err, json_member(result, "check"), show);
}

const struct command backup_check_command = {
    .name = "backup check",
    .summary = "check that the backups can be restored",
    .description =
        "Checks that the repository has every part of every backup, and reads a share of the\n"
        "data; each check reads the next share. The exit status is 1 if anything is damaged.",
    .flags = (const struct flag[]){{"read", 0, "SHARE", "such as 100% (default: checkShare, 5%)"},
                                   REPOSITORY_FLAGS,
                                   {0}},
    .run = run,
};
