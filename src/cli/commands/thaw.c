// orlop thaw
#include <libgen.h>
#include <stdio.h>

#include "cli/remote.h"
#include "host/pause/pause.h"

static enum exit_status thaw(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct err err;
    const char *socket;
    // A configuration that has been broken since the daemon read it must not leave pods frozen.
    bool configured = remote_socket(invocation, &arena, &socket, &err) == 0;
    if (!configured) {
        command_fail(EXIT_USAGE, "%s; trying " CONFIG_DEFAULT_SOCKET, err.msg);
        socket = CONFIG_DEFAULT_SOCKET;
    }
    int thawed = pause_recover(dirname(arena_strdup(&arena, socket)), &err);
    if (thawed < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    if (flag_value(invocation, "json"))
        printf("{\n  \"thawed\": %d\n}\n", thawed);
    else if (thawed)
        printf("Pods and filesystems thawed: %d\n", thawed);
    else
        puts("Nothing was frozen.");
    return configured ? EXIT_DONE : EXIT_USAGE;
}

const struct command thaw_command = {
    .name = "thaw",
    .summary = "resume pods and filesystems that a snapshot left frozen",
    .description =
        "Thaws what Orlop froze for a snapshot or a clone, and nothing else. It needs no\n"
        "daemon: it reads the notes in the directory of the daemon's socket. systemd runs it\n"
        "whenever the daemon has stopped. A copy that is still under way fails.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = thaw,
};
