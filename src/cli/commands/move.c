// orlop volume move
#include <stdio.h>

#include "base/str.h"
#include "cli/progress.h"
#include "cli/remote.h"

static void show(const struct json *result, struct arena *arena)
{
    long count = json_get_int(result, "snapshots", 0);
    const char *snapshots =
        count ? str_join(arena, " and its ", str_counted(arena, count, "snapshot"), " are", NULL)
              : " is";
    printf("Volume %s%s %s in pool %s.\n", json_get_string(result, "volume"), snapshots,
           json_get_bool(result, "moved") ? "now" : "already", json_get_string(result, "pool"));
    long left = json_get_int(result, "snapshotsElsewhere", 0);
    if (left)
        printf("It also has %s in another pool. To bring all together, move the volume there and "
               "back.\n",
               str_counted(arena, left, "snapshot"));
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    const char *socket, *const *operands = command_operands(invocation);
    struct json *result;
    struct err err;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (progress_call(socket, "volume.move",
                      json_build(&arena, "{name: %s, pool: %s}", operands[0], operands[1]), -1,
                      &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const struct command volume_move_command = {
    .name = "volume move",
    .summary = "take a volume and its snapshots to another pool",
    .description =
        "Copies the volume and its snapshots while its pods run, waits for you to stop them,\n"
        "copies what has changed, and erases the originals. New pods wait meanwhile. The claim\n"
        "does not change. VOLUME is an id or NAMESPACE/NAME. It needs no API server.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run,
    .operands = "VOLUME POOL",
    .fewest_operands = 2,
    .most_operands = 2,
};
