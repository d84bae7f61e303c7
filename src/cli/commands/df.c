// orlop df
#include <stdio.h>

#include "base/str.h"
#include "cli/remote.h"
#include "cli/table.h"
#include "codec/quantity.h"

// NULL for a figure that is not known.
static const char *size_at(const struct json *item, const char *key, struct arena *arena)
{
    if (!json_member(item, key))
        return NULL;
    return arena_strdup(arena, quantity_human(json_get_int(item, key, 0)).text);
}

static const char *name_of(const struct json *volume, struct arena *arena)
{
    const struct json *pod = json_member(volume, "pod");
    const struct json *owner = pod ? pod : json_member(volume, "claim");
    if (!owner)
        return arena_printf(arena, "%s%s", json_get_string(volume, "id"),
                            json_member(volume, "bytes") ? "" : " (deleted)");
    return arena_printf(arena, "%s/%s%s", str_or(json_get_string(owner, "namespace"), ""),
                        json_get_string(owner, "name"),
                        json_get_bool(volume, "orphan") ? " (orphan)"
                        : pod                           ? " (pod)"
                                                        : "");
}

static void show_volumes(const struct json *volumes, const char *pool, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "CLAIM", "SIZE", "USED", "OWED", "SNAPSHOTS", "ONLY-IN-SNAPSHOTS");
    JSON_FOREACH (volume, volumes)
        if (str_eq(json_get_string(volume, "pool"), pool))
            table_add(&table, name_of(volume, arena), size_at(volume, "bytes", arena),
                      size_at(volume, "usedBytes", arena), size_at(volume, "owedBytes", arena),
                      arena_printf(arena, "%zu", json_member(volume, "snapshots")->length),
                      size_at(volume, "snapshotOnlyBytes", arena));
    table_print(&table);
}

static void show_store(const struct json *store, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "Size", size_at(store, "totalBytes", arena),
              arena_printf(arena, "the filesystem of %s", json_get_string(store, "path")));
    table_add(&table, "- Used", size_at(store, "usedBytes", arena),
              arena_printf(arena, "of which only snapshots hold %s",
                           size_at(store, "snapshotOnlyBytes", arena)));
    table_add(&table, "= Free", size_at(store, "freeBytes", arena), "as df shows it");
    table_add(&table, "+ Deleted", size_at(store, "keptBytes", arena),
              "kept for an undo, and given up when it is needed");
    table_add(&table, "- Reserve", size_at(store, "reserveBytes", arena), "kept for the host");
    table_add(&table, "- Owed", size_at(store, "owedBytes", arena),
              "what volumes and work in progress may still write");
    if (json_get_int(store, "shortBytes", 0) > 0)
        table_add(&table, "= Short by", size_at(store, "shortBytes", arena),
                  "so nothing is available");
    else
        table_add(&table, "= Available", size_at(store, "availableBytes", arena),
                  "for new volumes and snapshots");
    table_print(&table);
}

static void show(const struct json *result, struct arena *arena)
{
    const struct json *pools = json_member(result, "pools");
    // An older daemon lists no pools.
    const struct json *first = pools ? json_first(pools) : json_member(result, "store");
    for (const struct json *pool = first; pool; pool = pools ? pool->next : NULL) {
        if (pools && pools->length > 1)
            printf("%sPool %s\n", pool == first ? "" : "\n", json_get_string(pool, "name"));
        show_volumes(json_member(result, "volumes"), json_get_string(pool, "name"), arena);
        putchar('\n');
        show_store(pool, arena);
    }
    if (remote_absence(result, arena))
        command_fail(EXIT_DONE, "%s", remote_absence(result, arena));
    if (json_member(result, "incomplete"))
        command_fail(EXIT_DONE, "some figures are old or missing: %s",
                     json_get_string(result, "incomplete"));
}

static enum exit_status run(const struct invocation *invocation)
{
    return remote_run(invocation, "df", NULL, show);
}

const struct command df_command = {
    .name = "df",
    .summary = "show where the store's space has gone",
    .description =
        "Measures each pool, and shows each claim's size, what it uses, what it may still\n"
        "write (OWED) and what only its snapshots hold. Below that, the figures of the\n"
        "whole pool add up to what is available. It works without the API server.",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = run,
};
