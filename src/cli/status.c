#include <stdio.h>
#include <unistd.h>

#include "admin/admin.h"
#include "base/clock.h"
#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"
#include "control/client.h"

static const char *size_at(const struct json *status, const char *path, struct arena *arena)
{
    return arena_strdup(arena, quantity_human(json_get_int(status, path, 0)).text);
}

static const char *count_at(const struct json *status, const char *path, const char *noun,
                            struct arena *arena)
{
    long count = json_get_int(status, path, 0);
    return arena_printf(arena, "%ld %s%s", count, noun, count == 1 ? "" : "s");
}

static void add_store(struct table *facts, const struct json *status, struct arena *arena)
{
    const char *store = arena_printf(arena, "%s in %s (%s)", json_get_string(status, "storeId"),
                                     json_get_string(status, "store.path"),
                                     json_get_string(status, "store.filesystem"));
    const char *contents =
        arena_printf(arena, "%s, %s, %s", count_at(status, "store.volumes", "volume", arena),
                     count_at(status, "store.snapshots", "snapshot", arena),
                     count_at(status, "store.orphans", "orphan", arena));
    const char *space = arena_printf(
        arena, "%s free of %s; %s reserved, %s promised", size_at(status, "space.freeBytes", arena),
        size_at(status, "space.totalBytes", arena), size_at(status, "space.reserveBytes", arena),
        size_at(status, "space.promisedBytes", arena));
    table_add(facts, "Store:", store);
    table_add(facts, "Holds:", contents);
    table_add(facts, "Space:", space);
}

static void show(const struct json *status, struct arena *arena)
{
    struct table facts = {.arena = arena}, parts = {.arena = arena};
    table_add(&facts, "Health:", json_get_bool(status, "healthy") ? "healthy" : "UNHEALTHY");
    table_add(&facts, "Version:", json_get_string(status, "version"));
    table_add(&facts, "Node:", json_get_string(status, "nodeName"));
    if (json_member(status, "store"))
        add_store(&facts, status, arena);
    table_print(&facts);
    putchar('\n');

    table_add(&parts, "PART", "LEVEL", "STATE", "MESSAGE");
    JSON_FOREACH (each, json_member(status, "conditions"))
        table_add(&parts, json_get_string(each, "type"), json_get_string(each, "level"),
                  json_get_string(each, "reason"), json_get_string(each, "message"));
    table_print(&parts);
}

// Asks until the daemon is healthy or the time is up, and returns the last answer.
static int await_health(const char *socket, int64_t wait_ms, struct arena *arena,
                        struct json **ret_status, struct err *err)
{
    enum { PAUSE_MS = 100, LEAST_SILENCE_MS = 2000 };
    int64_t deadline = clock_steady_ms() + wait_ms;
    for (;; arena_free(arena), usleep(PAUSE_MS * 1000)) {
        struct control_request request = {.method = "status", .silence_ms = REMOTE_SILENCE_MS};
        int64_t left = deadline - clock_steady_ms();
        if (wait_ms > 0 && left < REMOTE_SILENCE_MS)
            request.silence_ms = left > LEAST_SILENCE_MS ? (int)left : LEAST_SILENCE_MS;
        int r = control_send(socket, &request, arena, ret_status, err);
        bool settled = r == 0 ? json_get_bool(*ret_status, "healthy") : r == -EACCES;
        if (settled || clock_steady_ms() >= deadline)
            return r;
    }
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_arena struct arena settings = {0}, answer = {0};
    struct err err = {0};
    const char *socket;
    int64_t wait_ms = 0;
    if (flag_duration(invocation, "wait", &wait_ms, &err) < 0 ||
        remote_socket(invocation, &settings, &socket, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);

    struct json *status;
    if (await_health(socket, wait_ms, &answer, &status, &err) < 0) {
        if (flag_value(invocation, "json"))
            remote_print(invocation, admin_status_unreachable(&answer, err.msg), show);
        return command_fail(EXIT_FAILED, "%s", err.msg);
    }
    remote_print(invocation, status, show);
    return json_get_bool(status, "healthy") ? EXIT_DONE : EXIT_FAILED;
}

const struct command status_command = {
    .name = "status",
    .summary = "show whether the daemon is healthy, and what it is waiting for",
    .description =
        "Shows the store, its space and the state of each part of the daemon. The exit\n"
        "status is 0 if the daemon is healthy, and 1 if it is not running or a part has a\n"
        "problem. A notice is worth reading, but does not make the daemon unhealthy.\n\n"
        "With --wait it serves as a boot check: it also waits for the daemon to start.",
    .flags = (const struct flag[]){{"wait", 0, "DURATION", "wait this long for health, as in 60s"},
                                   REMOTE_FLAGS,
                                   {0}},
    .run = run,
};
