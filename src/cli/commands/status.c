// orlop status
#include <stdio.h>

#include "base/clock.h"
#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "control/client.h"
#include "daemon/rpc/admin.h"

static const char *size_at(const struct json *status, const char *path, struct arena *arena)
{
    return arena_strdup(arena, quantity_human(json_get_int(status, path, 0)).text);
}

static const char *count_at(const struct json *status, const char *path, const char *noun,
                            struct arena *arena)
{
    return str_counted(arena, json_get_int(status, path, 0), noun);
}

enum { BAR_CELLS = 20, MOST_LINES = 3 };

// "[#####---------------] 25%"
static const char *usage_bar(int64_t used, int64_t total, struct arena *arena)
{
    double share = total > 0 ? (double)used / (double)total : 0;
    char cells[BAR_CELLS + 1] = "";
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = i + 0.5 <= share * BAR_CELLS ? '#' : '-';
    return arena_printf(arena, "[%s] %ld%%", cells, (long)(share * 100));
}

static const char *describe_near_limit(const struct json *volume, struct arena *arena)
{
    bool by_inodes = str_eq(json_get_string(volume, "limit"), "inodes");
    int64_t used = json_get_int(volume, by_inodes ? "usedInodes" : "usedBytes", 0);
    int64_t total = by_inodes ? used + json_get_int(volume, "availableInodes", 0)
                              : json_get_int(volume, "usableBytes", 0);
    return arena_printf(arena, "%s of %s: %s", usage_bar(used, total, arena),
                        by_inodes ? arena_printf(arena, "%ld inodes", (long)total)
                                  : size_at(volume, "usableBytes", arena),
                        str_or(json_get_string(volume, "name"), json_get_string(volume, "id")));
}

static const char *describe_pool(const struct json *pool, struct arena *arena)
{
    int64_t total = json_get_int(pool, "space.totalBytes", 0);
    const char *name = json_get_string(pool, "name");
    if (!json_member(pool, "space"))
        return str_join(arena, name, " is absent", NULL);
    return arena_printf(arena, "%s of %s: %s",
                        usage_bar(total - json_get_int(pool, "space.freeBytes", 0), total, arena),
                        size_at(pool, "space.totalBytes", arena), name);
}

static const char *describe_work(const struct json *work, struct arena *arena)
{
    return arena_printf(arena, "%s %s %s, %s for %s%s", json_get_string(work, "operation"),
                        json_get_string(work, "kind"), json_get_string(work, "id"),
                        json_get_bool(work, "running") ? "running" : "waiting",
                        duration_human(json_get_int(work, "seconds", 0) * 1000).text,
                        json_get_bool(work, "awaitsPods") ? "; stop its pods to finish it" : "");
}

static const char *describe_export(const struct json *export, struct arena *arena)
{
    return arena_printf(arena, "%s to %s, %s ago",
                        count_at(export, "exportedClaims", "claim", arena),
                        json_get_string(export, "folder"),
                        duration_human(json_get_int(export, "ageSeconds", 0) * 1000).text);
}

static const char *describe_backup(const struct json *claim, struct arena *arena)
{
    const char *state = json_get_string(claim, "state");
    return arena_printf(
        arena, "%s %s%s%s", json_get_string(claim, "claim"),
        json_member(claim, "ageSeconds")
            ? str_join(arena, duration_human(json_get_int(claim, "ageSeconds", 0) * 1000).text,
                       " ago", NULL)
            : "never",
        str_eq(state, "Protected") ? "" : ": ", str_eq(state, "Protected") ? "" : state);
}

// Only the first few, so that the status fits one screen.
static void add_lines(struct table *facts, const char *title, const struct json *list,
                      const char *(*describe)(const struct json *, struct arena *))
{
    size_t count = 0;
    JSON_FOREACH (each, list)
        if (count++ < MOST_LINES)
            table_add(facts, count == 1 ? title : " ", describe(each, facts->arena));
    if (count > MOST_LINES)
        table_add(facts, " ",
                  arena_printf(facts->arena, "and %zu more; see --json", count - MOST_LINES));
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
    const char *space = arena_printf(arena, "%s free of %s; %s reserved, %s promised to volumes",
                                     size_at(status, "space.freeBytes", arena),
                                     size_at(status, "space.totalBytes", arena),
                                     size_at(status, "space.reserveBytes", arena),
                                     size_at(status, "space.promisedBytes", arena));
    table_add(facts, "Store:", store);
    table_add(facts, "Holds:", contents);
    int64_t total = json_get_int(status, "space.totalBytes", 0);
    table_add(facts,
              "Used:", usage_bar(total - json_get_int(status, "space.freeBytes", 0), total, arena));
    table_tint(facts, 1, json_get_bool(status, "space.belowReserve") ? "problem" : "ok");
    table_add(facts, "Space:", space);
    for (const struct json *pool = json_first(json_member(status, "pools"));
         pool && (pool = pool->next);)
        table_add(facts, "Pool:", describe_pool(pool, arena));
    add_lines(facts, "Near limit:", json_member(status, "nearLimit"), describe_near_limit);
    add_lines(facts, "Exported:", json_member(status, "exports"), describe_export);
    struct json *backups[] = {json_new(arena, JSON_ARRAY), json_new(arena, JSON_ARRAY)};
    JSON_FOREACH (claim, json_get(status, "backup.claims"))
        json_append(backups[str_eq(json_get_string(claim, "state"), "Protected")],
                    json_copy(arena, claim));
    add_lines(facts, "Backed up:", backups[true], describe_backup);
    add_lines(facts, "Unprotected:", backups[false], describe_backup);
    add_lines(facts, "Working on:", json_member(status, "work"), describe_work);
}

static void show(const struct json *status, struct arena *arena)
{
    struct table facts = {.arena = arena}, parts = {.arena = arena};
    table_add(&facts, "Health:", json_get_bool(status, "healthy") ? "healthy" : "UNHEALTHY");
    table_tint(&facts, 1, json_get_bool(status, "healthy") ? "ok" : "problem");
    table_add(&facts, "Version:", json_get_string(status, "version"));
    table_add(&facts, "Node:", json_get_string(status, "nodeName"));
    if (json_member(status, "store"))
        add_store(&facts, status, arena);
    table_print(&facts);
    putchar('\n');

    table_add(&parts, "PART", "LEVEL", "STATE", "MESSAGE");
    unsigned as_expected = 0;
    JSON_FOREACH (each, json_member(status, "conditions")) {
        if (str_eq(json_get_string(each, "reason"), "AsExpected") &&
            str_eq(json_get_string(each, "level"), "ok")) {
            as_expected++;
            continue;
        }
        table_add(&parts, json_get_string(each, "type"), json_get_string(each, "level"),
                  json_get_string(each, "reason"), json_get_string(each, "message"));
        table_tint(&parts, 1, json_get_string(each, "level"));
    }
    if (as_expected) {
        table_add(&parts, "Bundles", "ok", "AsExpected",
                  arena_printf(arena, "%u of their conditions; --json lists them", as_expected));
        table_tint(&parts, 1, "ok");
    }
    table_print(&parts);
}

// Asks until the daemon's `verdict` is true or the time is up, and returns the last answer.
static int await_health(const char *socket, const char *verdict, int64_t wait_ms,
                        struct arena *arena, struct json **ret_status, struct err *err)
{
    enum { PAUSE_MS = 100, LEAST_SILENCE_MS = 6000 };
    struct kube_wait wait = kube_wait_for(wait_ms);
    wait.pause_ms = PAUSE_MS;
    for (;; arena_free(arena)) {
        struct control_request request = {.method = "status", .silence_ms = REMOTE_SILENCE_MS};
        int64_t left = wait.deadline_ms - clock_steady_ms();
        if (wait_ms > 0 && left < REMOTE_SILENCE_MS)
            request.silence_ms = left > LEAST_SILENCE_MS ? (int)left : LEAST_SILENCE_MS;
        int r = control_send(socket, &request, arena, ret_status, err);
        bool settled = r == 0 ? json_get_bool(*ret_status, verdict) : r == -EACCES;
        if (settled || !kube_wait_pause(&wait))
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

    const char *verdict = flag_value(invocation, "boot-check") ? "working" : "healthy";
    struct json *status;
    if (await_health(socket, verdict, wait_ms, &answer, &status, &err) < 0) {
        if (flag_value(invocation, "json"))
            remote_print(invocation, admin_status_unreachable(&answer, err.msg), show);
        return command_fail(EXIT_FAILED, "%s", err.msg);
    }
    remote_print(invocation, status, show);
    return json_get_bool(status, verdict) ? EXIT_DONE : EXIT_FAILED;
}

const struct command status_command = {
    .name = "status",
    .summary = "show whether the daemon is healthy, and what it is waiting for",
    .description =
        "Shows the store, its space and the state of each part of the daemon. The exit\n"
        "status is 0 if the daemon is healthy, and 1 if it is not running or a part has a\n"
        "problem. A notice is worth reading, but does not make the daemon unhealthy.\n\n"
        "--wait also waits for the daemon to start. With --boot-check the exit status says\n"
        "only whether Orlop itself works: a full disk, a late snapshot or an absent API\n"
        "server is no reason to roll an OS image back.",
    .flags =
        (const struct flag[]){{"wait", 0, "DURATION", "wait this long for health, as in 60s"},
                              {"boot-check", 0, NULL, "fail only if Orlop itself does not work"},
                              REMOTE_FLAGS,
                              {0}},
    .run = run,
};
