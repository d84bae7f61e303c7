// orlop backup init
#include <stdio.h>

#include "base/str.h"
#include "cli/backup_options.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf(json_get_bool(result, "created")
               ? "Made a repository at %s.\nKeep its address and its password off this machine: no "
                 "backup can be read without them.\n"
               : "There is a repository at %s already, and the password opens it.\n",
           json_get_string(result, "repository"));
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    enum exit_status status = backup_prepare(invocation, false, &session);
    if (status != EXIT_DONE)
        return status;
    struct err err;
    int r = session_begin(&session, SESSION_CREATES, &err);
    if (r >= 0 && json_get_bool(session.state, "sameDisk"))
        command_fail(EXIT_DONE,
                     "warning: the repository is on the store's filesystem, and would be "
                     "lost with it; is the backup disk mounted?");
    struct json *result = json_build(&session.arena, "{repository: %s, id: %s, created: %d}",
                                     session.settings.repository, session.repository.id, r > 0);
    return backup_conclude(invocation, &session, r, &err, r < 0 ? NULL : result, show);
}

const struct command backup_init_command = {
    .name = "backup init",
    .summary = "make a backup repository",
    .description =
        "Makes an empty, encrypted repository in restic's format. One that exists is left as it\n"
        "is. In all backup commands, the flags override `backup:` in the configuration.",
    .flags = (const struct flag[]){REPOSITORY_FLAGS, {0}},
    .run = run,
};
