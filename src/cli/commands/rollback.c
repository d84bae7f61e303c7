// orlop volume rollback
#include <stdio.h>

#include "cli/confirm.h"
#include "cli/progress.h"
#include "cli/remote.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Volume %s is as it was at %s.\n", json_get_string(result, "volume"),
           json_get_string(result, "takenAt"));
}

static enum exit_status run_rollback(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    const char *socket, *const *operands = command_operands(invocation);
    struct err err;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    // The first call only resolves the names. The second passes the ids, so that it acts on exactly
    // what the user confirmed.
    struct json *ids, *result;
    struct json *names = json_build(&arena, "{volume: %s, snapshot: %s, lookUpOnly: true}",
                                    operands[0], operands[1]);
    if (progress_call(socket, "volume.rollback", names, -1, &arena, &ids, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    enum exit_status answer =
        confirm(invocation, "All that was written to %s since %s will be lost.", operands[0],
                json_get_string(ids, "takenAt"));
    if (answer != EXIT_DONE)
        return answer;
    if (progress_call(socket, "volume.rollback", ids, -1, &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const struct command volume_rollback_command = {
    .name = "volume rollback",
    .summary = "return a volume to one of its snapshots",
    .description = "Replaces an unmounted volume's data with that of one of its snapshots, all at\n"
                   "once or not at all. Each is an id or NAMESPACE/NAME. All snapshots are kept.",
    .flags = (const struct flag[]){CONFIRM_FLAG, REMOTE_FLAGS, {0}},
    .run = run_rollback,
    .operands = "VOLUME SNAPSHOT",
    .fewest_operands = 2,
    .most_operands = 2,
};
