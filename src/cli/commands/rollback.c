// orlop volume rollback
#include <stdio.h>

#include "base/str.h"
#include "cli/confirm.h"
#include "cli/progress.h"
#include "cli/remote.h"
#include "codec/times.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    const struct json *members = json_member(result, "members");
    // An older daemon lists no members.
    for (const struct json *member = members ? json_first(members) : result; member;
         member = members ? member->next : NULL)
        printf("Volume %s is as it was %s %s.\n", json_get_string(member, "volume"),
               json_get_bool(result, "undo") ? "before the rollback at" : "at",
               json_get_string(result, "takenAt"));
}

static enum exit_status confirm_plan(const struct invocation *invocation, const struct json *plan)
{
    auto_buf struct buf names = {0};
    JSON_FOREACH (member, json_member(plan, "members"))
        buf_printf(&names, "%s%s",
                   !names.length  ? ""
                   : member->next ? ", "
                                  : " and ",
                   str_or(json_get_string(member, "claim"), json_get_string(member, "volume")));
    const char *volumes = str_or(names.data, command_operands(invocation)[0]);
    const char *since = json_get_string(plan, "takenAt");
    int64_t kept_ms = json_get_int(plan, "keptForSeconds", 0) * 1000;
    if (json_get_bool(plan, "undo"))
        return confirm(invocation,
                       "This puts back the data that %s had before the rollback at %s. The present "
                       "data %s.",
                       volumes, since,
                       kept_ms ? "is kept in its place, for as long as deleted data is"
                               : "will be lost, since space is short or keepDeleted is 0");
    if (kept_ms == 0)
        return confirm(invocation,
                       "All that was written to %s since %s will be lost. Do not count on --undo: "
                       "space is short, or keepDeleted is 0.",
                       volumes, since);
    return confirm(invocation,
                   "All that was written to %s since %s will be lost. --undo brings it back for up "
                   "to %s, unless its space is needed.",
                   volumes, since, duration_human(kept_ms).text);
}

static enum exit_status run_rollback(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    const char *socket, *const *operands = command_operands(invocation);
    bool undo = flag_value(invocation, "undo"), alone = flag_value(invocation, "alone");
    struct err err;
    const char *steps_text = flag_value(invocation, "steps");
    char *end;
    long steps = strtol(str_or(steps_text, "1"), &end, 10);
    if (undo == (operands[1] != NULL))
        return command_fail(EXIT_USAGE, "give VOLUME and SNAPSHOT, or --undo and only VOLUME");
    if (steps_text && (!undo || steps < 1 || *end))
        return command_fail(EXIT_USAGE, "--steps takes a number from 1 up, and goes with --undo");
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);

    // The first call only resolves the names. The second passes the ids, so that it acts on exactly
    // what the user confirmed.
    struct json *plan, *result;
    struct json *names = json_build(
        &arena, "{volume: %s, snapshot: %s, undo: %d, steps: %ld, alone: %d, lookUpOnly: true}",
        operands[0], operands[1], undo, steps, alone);
    if (progress_call(socket, "volume.rollback", names, -1, &arena, &plan, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    enum exit_status answer = confirm_plan(invocation, plan);
    if (answer != EXIT_DONE)
        return answer;
    if (progress_call(socket, "volume.rollback", plan, -1, &arena, &result, &err) < 0)
        return command_fail(EXIT_FAILED, "%s", err.msg);
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const struct command volume_rollback_command = {
    .name = "volume rollback",
    .summary = "return a volume to one of its snapshots, or undo that",
    .description =
        "Replaces an unmounted volume's data with that of one of its snapshots, all at\n"
        "once or not at all. Each is an id or NAMESPACE/NAME. All snapshots are kept.\n\n"
        "If SNAPSHOT is a group snapshot or a member of one, all the group's volumes are\n"
        "rolled back together.",
    .flags =
        (const struct flag[]){{"undo", 0, NULL, "put back what the last rollback replaced"},
                              {"steps", 0, "COUNT", "with --undo: go back this many rollbacks"},
                              {"alone", 0, NULL, "leave the group's other volumes as they are"},
                              CONFIRM_FLAG,
                              REMOTE_FLAGS,
                              {0}},
    .run = run_rollback,
    .operands = "VOLUME [SNAPSHOT]",
    .fewest_operands = 1,
    .most_operands = 2,
};
