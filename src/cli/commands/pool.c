// orlop pool list, orlop pool forget
#include <stdio.h>

#include "base/str.h"
#include "cli/confirm.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"

static const char *size_at(const struct json *pool, const char *path, struct arena *arena)
{
    return json_get(pool, path)
               ? arena_strdup(arena, quantity_human(json_get_int(pool, path, 0)).text)
               : NULL;
}

static const char *count_at(const struct json *pool, const char *key)
{
    return json_member(pool, key)->text;
}

static void show_list(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "POOL", "STATE", "FILESYSTEM", "SIZE", "AVAILABLE", "VOLUMES", "SNAPSHOTS",
              "LIMITS", "PATH");
    JSON_FOREACH (pool, json_member(result, "pools")) {
        bool is_present = json_member(pool, "space");
        table_add(&table, json_get_string(pool, "name"), json_get_string(pool, "state"),
                  json_member(pool, "file") ? "xfs in a file" : json_get_string(pool, "filesystem"),
                  size_at(pool, "space.totalBytes", arena),
                  size_at(pool, "space.availableBytes", arena), count_at(pool, "volumes"),
                  count_at(pool, "snapshots"),
                  !is_present                             ? NULL
                  : json_get_bool(pool, "limitsEnforced") ? "enforced"
                                                          : "not enforced",
                  json_get_string(pool, "path"));
        table_tint(&table, 1, is_present ? "ok" : "problem");
    }
    table_print(&table);
}

static enum exit_status run_list(const struct invocation *invocation)
{
    return remote_run(invocation, "pool.list", NULL, show_list);
}

const struct command pool_list_command = {
    .name = "pool list",
    .summary = "list the node's pools",
    .description =
        "Shows each pool's state, its space and what it holds. `orlop status` says why one\n"
        "is absent.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run_list,
};

static void show_forgotten(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Pool %s is forgotten.%s\n", json_get_string(result, "name"),
           json_get_bool(result, "configured") ? " Orlop now makes a new one at its path." : "");
}

// NULL unless the daemon has such a pool and it is not present.
static const struct json *find_absent(const char *socket, const char *name, struct arena *arena)
{
    struct json *result;
    if (remote_call(socket, "pool.list", NULL, arena, &result, &(struct err){0}) < 0)
        return NULL;
    JSON_FOREACH (pool, json_member(result, "pools"))
        if (str_eq(json_get_string(pool, "name"), name) && !json_member(pool, "space"))
            return pool;
    return NULL;
}

static enum exit_status run_forget(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    const char *socket, *name = command_operands(invocation)[0];
    struct err err;
    if (remote_socket(invocation, &arena, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    const struct json *pool = find_absent(socket, name, &arena);
    if (!pool)
        return command_fail(EXIT_FAILED,
                            "found no absent pool \"%.80s\", and only such a one can be forgotten; "
                            "see `orlop pool list`",
                            name);
    enum exit_status answer = confirm(
        invocation,
        "Orlop will stop waiting for the %s and %s of pool %s. If the pool is "
        "still configured, a new, empty one is made at its path, so mount the new disk first.",
        str_counted(&arena, json_get_int(pool, "volumes", 0), "volume"),
        str_counted(&arena, json_get_int(pool, "snapshots", 0), "snapshot"), name);
    return answer != EXIT_DONE ? answer
                               : remote_run(invocation, "pool.forget",
                                            json_build(&arena, "{name: %s}", name), show_forgotten);
}

const struct command pool_forget_command = {
    .name = "pool forget",
    .summary = "give up an absent pool whose disk is dead",
    .description =
        "Stops waiting for an absent pool. It erases nothing, but the pool's claims then count\n"
        "as having lost their volumes, and can be deleted and restored.",
    .flags = (const struct flag[]){CONFIRM_FLAG, REMOTE_FLAGS, {0}},
    .run = run_forget,
    .operands = "POOL",
    .fewest_operands = 1,
    .most_operands = 1,
};
