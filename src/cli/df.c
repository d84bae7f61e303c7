// orlop df
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "Free:", quantity_human(json_get_int(result, "store.freeBytes", 0)).text);
    table_add(&table,
              "Reserve:", quantity_human(json_get_int(result, "store.reserveBytes", 0)).text);
    table_add(&table,
              "Available:", quantity_human(json_get_int(result, "store.availableBytes", 0)).text);
    table_print(&table);
}

static enum exit_status run(const struct invocation *invocation)
{
    return remote_run(invocation, "df", NULL, show);
}

const struct command df_command = {
    .name = "df",
    .summary = "show where the store's space has gone",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run,
};
