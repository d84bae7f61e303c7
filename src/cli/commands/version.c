#include <stdio.h>

#include "cli/command.h"

static enum exit_status show_version(const struct invocation *invocation)
{
    puts(flag_value(invocation, "json") ? "{\n  \"version\": \"" ORLOP_VERSION "\"\n}"
                                        : "orlop " ORLOP_VERSION);
    return EXIT_DONE;
}

const struct command version_command = {
    .name = "version",
    .summary = "print this binary's version",
    .description = "Prints the version of this binary. `orlop status` shows that of the running\n"
                   "daemon.",
    .flags = (const struct flag[]){{"json", 0, NULL, "print JSON"}, {0}},
    .run = show_version,
};
