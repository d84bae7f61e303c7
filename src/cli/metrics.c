#include <inttypes.h>
#include <stdio.h>

#include "cli/remote.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    JSON_FOREACH (metric, json_member(result, "metrics")) {
        const char *name = json_get_string(metric, "name");
        printf("# HELP %s %s\n# TYPE %s %s\n", name, json_get_string(metric, "help"), name,
               json_get_string(metric, "type"));
        JSON_FOREACH (sample, json_member(metric, "samples"))
            printf("%s %" PRId64 "\n", name, json_get_int(sample, "value", 0));
    }
}

static enum exit_status run(const struct invocation *invocation)
{
    return remote_run(invocation, "metrics", NULL, show);
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print the daemon's counters in Prometheus' text format",
    .description =
        "Prints the daemon's counters, which start at zero when it starts. The output suits\n"
        "the textfile collector of Prometheus' node exporter.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run,
};
