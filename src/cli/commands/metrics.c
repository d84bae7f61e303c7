// orlop metrics
#include <stdio.h>

#include "cli/remote.h"
#include "daemon/rpc/admin.h"

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    auto_buf struct buf text = {0};
    admin_write_metrics(&text, result);
    fputs(buf_text(&text), stdout);
}

static enum exit_status run(const struct invocation *invocation)
{
    return remote_run(invocation, "metrics", NULL, show);
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print metrics in Prometheus' text format",
    .description =
        "Prints usage, operations, errors, latencies and the age of each volume's last\n"
        "snapshot. The output suits the textfile collector of Prometheus' node exporter;\n"
        "the key metricsAddress serves the same over HTTP.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run,
};
