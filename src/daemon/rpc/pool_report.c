#include "daemon/rpc/pool_report.h"

#include "base/condition.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "daemon/rpc/host_health.h"
#include "daemon/rpc/lookup.h"
#include "daemon/rpc/space_report.h"
#include "kube/name.h"
#include "store/roster_files.h"
#include "volume/ops/arrivals.h"

enum { MOST_NAMES = 3 };

struct report {
    const struct admin *admin;
    const struct pool *pool;
    struct arena *arena;
    struct list conditions;
};

#define REPORT(report, ...)                                                                        \
    condition_add_with_remedy(&(report)->conditions, (report)->arena, __VA_ARGS__)
#define TEXT(report, ...) arena_printf((report)->arena, __VA_ARGS__)

// "a, b, c and 2 more"
static const char *first_names(const char *const *names, struct arena *arena)
{
    const char *text = "";
    size_t count = strv_length(names);
    for (size_t i = 0; i < count && i < MOST_NAMES; i++)
        text = str_join(arena, text, i ? ", " : "", names[i], NULL);
    return count > MOST_NAMES ? arena_printf(arena, "%s and %zu more", text, count - MOST_NAMES)
                              : text;
}

static int64_t count_items(const struct pool *pool, enum item_kind kind)
{
    int64_t count = (int64_t)roster_count(&pool->roster, kind);
    const struct record *record;
    for (size_t at = 0; (record = volumes_next(pool->volumes, kind, &at));)
        count += volumes_pool_of(pool->volumes, record) == pool;
    return count;
}

static void report_absence(struct report *report)
{
    const struct pool *pool = report->pool;
    const char *claims = first_names(roster_claims(&pool->roster, report->arena), report->arena);
    const char *contents =
        TEXT(report, "%s%s%s%s and %s",
             str_counted(report->arena, (long)count_items(pool, ITEM_VOLUME), "volume"),
             *claims ? " (" : "", claims, *claims ? ")" : "",
             str_counted(report->arena, (long)count_items(pool, ITEM_SNAPSHOT), "snapshot"));
    const char *forget =
        TEXT(report, "only if its data is gone for good, run `orlop pool forget %s`",
             pool->settings.name);
    const struct err *cause = &pool->watch.findings.absence;
    const char *last_path =
        str_or(json_get_string(pool->roster.document, "path"), pool->settings.path);
    if (pool->is_configured && !str_eq(last_path, pool->settings.path))
        forget = TEXT(report, "it was last at %s, so check its `path`; %s", last_path, forget);
    if (!pool->is_configured)
        REPORT(report, CONDITION_PROBLEM, "Pool", "NotConfigured",
               TEXT(report, "it is no longer in the configuration, but has %s at %s", contents,
                    pool->settings.path),
               TEXT(report, "put it back under `pools`, and restart Orlop; %s", forget));
    else if (pool->state == POOL_UNTRIED)
        REPORT(report, CONDITION_PROBLEM, "Pool", "Absent",
               TEXT(report, "%s is still being opened", pool->settings.path),
               "ask again, and if this lasts, look for a hung disk in `dmesg`");
    else if (!pool->roster.is_known)
        REPORT(report, CONDITION_PROBLEM, "Pool", "Absent",
               TEXT(report, "it cannot be made at %s: %s", pool->settings.path, cause->msg), NULL);
    else // An OS image that lacks the driver of a pool's file is worth rolling back.
        REPORT(report, CONDITION_PROBLEM, "Pool", "Absent",
               TEXT(report, "its %s cannot be used. At %s: %s", contents, pool->settings.path,
                    cause->msg),
               forget)
            ->blocks_boot = cause->code == -ENODEV;
}

static void report_limits(struct report *report)
{
    const struct volumes *volumes = report->admin->volumes;
    const char *why_unenforced = report->pool->disk->facts.limits.why_unenforced,
               *why_for_some = NULL;
    size_t count = 0, unlimited = 0;
    const struct record *volume;
    for (size_t at = 0; (volume = volumes_next(volumes, ITEM_VOLUME, &at));) {
        if (volumes_pool_of(volumes, volume) != report->pool)
            continue;
        const char *why_for_this = volumes_why_size_unenforced(volumes, volume);
        count++;
        unlimited += why_for_this != NULL;
        why_for_some = why_for_this ? why_for_this : why_for_some;
    }
    // Whoever has followed the remedy need not hear it again.
    bool is_unused = count == 0 && pool_is_default(report->pool) && volumes->options.home_pool;
    if (why_unenforced && !is_unused)
        REPORT(report, CONDITION_NOTICE, "Limits", "NotEnforced",
               TEXT(report, "sizes of directory volumes are not enforced: %s", why_unenforced),
               NULL);
    else if (why_for_some)
        REPORT(report, CONDITION_NOTICE, "Limits", "NotEnforced",
               TEXT(report,
                    "the size is not enforced for %zu of the volumes (see `orlop volume list`): %s",
                    unlimited, why_for_some),
               NULL);
    else if (!why_unenforced)
        REPORT(report, CONDITION_OK, "Limits", "Enforced", "every volume is held to its size",
               NULL);
}

static void report_stale_mounts(struct report *report)
{
    const char **names = strv_copy(report->arena, report->pool->watch.findings.stale_volumes);
    for (const char **name = names; *name; name++) {
        const struct record *volume = volumes_find(report->admin->volumes, ITEM_VOLUME, *name);
        if (volume && volume->owner.name)
            *name = kube_key(report->arena, volume->owner.namespace, volume->owner.name);
    }
    if (*names)
        REPORT(report, CONDITION_PROBLEM, "Pool", "StaleMounts",
               TEXT(report,
                    "the pods of %s still have the files from before the pool was lost or copied",
                    first_names(names, report->arena)),
               "delete those pods, so that they start again");
}

// While a move runs, its own arrivals are nothing to report.
static void report_arrivals(struct report *report)
{
    const struct volumes *volumes = report->admin->volumes;
    LIST_FOREACH (struct arrival, arrival, &volumes->arrivals) {
        const struct record *record = arrival->record;
        if (arrival->pool != report->pool || volumes_in_use(volumes, record->kind, record->id))
            continue;
        REPORT(report, CONDITION_PROBLEM, "Pool", "ChangeUnfinished",
               TEXT(report,
                    "a move or a group snapshot was interrupted, and %s %s waits in "
                    "%s/" ARRIVING_DIRECTORY,
                    item_kind_name(record->kind), record->id, report->pool->store_path),
               "bring back any pool that is absent or failing, and Orlop ends it");
        return;
    }
}

// The pool default has host_health.c for this.
static void report_watch(struct report *report)
{
    const struct pool *pool = report->pool;
    const struct pool_findings *findings = &pool->watch.findings;
    if (pool_overdue_ms(pool))
        REPORT(report, CONDITION_PROBLEM, "Pool", "NotResponding",
               TEXT(report, "%s has not answered for %s", pool->settings.path,
                    duration_human(pool_overdue_ms(pool)).text),
               "ask again, and if this lasts, look for a hung disk in `dmesg`");
    else
        REPORT(report, CONDITION_OK, "Pool", "Present",
               TEXT(report, "it is in %s, on %s", pool->settings.path,
                    pool->disk == pool->volumes->pools->disk ? "the filesystem of pool default"
                                                             : pool->disk->facts.type),
               NULL);
    host_health_report_faults(pool->store_path, findings->faults, report->arena,
                              &report->conditions);
    report_stale_mounts(report);
    if (findings->file_is_gone)
        REPORT(report, CONDITION_PROBLEM, "Pool", "FileGone",
               TEXT(report,
                    "%s/" POOL_FILE
                    " has been deleted or renamed, so the pool lasts only while it is mounted",
                    pool->settings.path),
               "do not reboot: give the file its name back, or save each volume with `orlop volume "
               "move`");
    if (findings->growth_failure.code)
        REPORT(report, CONDITION_PROBLEM, "Pool", "NotGrown",
               TEXT(report, "it cannot be grown to %s: %s",
                    quantity_human(pool->settings.file_bytes).text, findings->growth_failure.msg),
               NULL);
    if (findings->file.bytes > pool->settings.file_bytes)
        REPORT(report, CONDITION_NOTICE, "Pool", "NotShrunk",
               TEXT(report, "its file has %s, which is more than its `size`, and never shrinks",
                    quantity_human(findings->file.bytes).text),
               "set `size` back, or make a smaller pool and move the volumes");
    if (pool->roster.failure.code)
        REPORT(report, CONDITION_PROBLEM, "Pool", "NotNoted",
               TEXT(report, "the list of its items cannot be saved in the pool default: %s",
                    pool->roster.failure.msg),
               "mend that disk or free some of its space, and it is saved by itself");
}

static void describe_present(struct report *report, struct json *description)
{
    const struct pool *pool = report->pool;
    struct arena *arena = report->arena;
    if (!pool_is_default(pool))
        report_watch(report);
    json_set(description, "space", space_report(pool, arena, &report->conditions));
    for (const char **damaged = pool->damaged; *damaged; damaged++)
        REPORT(report, CONDITION_PROBLEM, "Store", "Damaged",
               TEXT(report, "%s/%s", pool->store_path, *damaged),
               "its data is untouched: repair the record, or move the directory away, and restart "
               "Orlop");
    report_limits(report);
    report_arrivals(report);
    json_set(description, "filesystem", json_build(arena, "%s", pool->disk->facts.type));
    json_set(description, "limitsEnforced",
             json_build(arena, "%d", !pool->disk->facts.limits.why_unenforced));
    const struct pool_file_facts *file = &pool->watch.findings.file;
    if (pool->settings.file_bytes)
        json_set(description, "file",
                 json_build(arena, "{bytes: %ld, directIO: %d}", file->bytes, file->has_direct_io));
}

static struct json *describe(struct report *report)
{
    const struct pool *pool = report->pool;
    struct json *description = json_build(
        report->arena, "{name: %s, path: %s, state: %s, home: %d, volumes: %ld, snapshots: %ld}",
        pool->settings.name, pool->settings.path,
        pool_is_present(pool) ? "Present"
        : pool->is_configured ? "Absent"
                              : "NotConfigured",
        pool == volumes_pool_named(pool->volumes, NULL, &(struct err){0}),
        count_items(pool, ITEM_VOLUME), count_items(pool, ITEM_SNAPSHOT));
    if (pool_is_present(pool))
        describe_present(report, description);
    else
        report_absence(report);
    return description;
}

struct json *pools_report(const struct admin *admin, struct arena *arena, struct list *conditions)
{
    struct json *pools = json_new(arena, JSON_ARRAY);
    POOLS_FOREACH (pool, admin->volumes) {
        if (!pool_is_listed(pool))
            continue;
        struct report report = {admin, pool, arena, {0}};
        json_append(pools, describe(&report));
        LIST_FOREACH (struct condition, each, &report.conditions) {
            list_remove(&report.conditions, &each->link);
            list_append(conditions, &each->link);
            if (admin->volumes->pool_count == 1)
                continue;
            each->pool = pool->settings.name;
            each->message = str_join(arena, "pool ", each->pool, ": ", each->message, NULL);
        }
    }
    return pools;
}

struct json *pools_absent(const struct volumes *volumes, struct arena *arena)
{
    struct json *names = json_new(arena, JSON_ARRAY);
    POOLS_FOREACH (pool, volumes)
        if (!pool_is_present(pool) && pool->roster.is_known)
            json_append(names, json_build(arena, "%s", pool->settings.name));
    return names->first ? names : NULL;
}

struct request {
    const struct admin *admin;
    struct control_call *call;
    const struct json *params;
    struct pool *pool;
};

static void when_refreshed(const struct admin *admin, struct control_call *call,
                           const struct json *params, void (*reply)(void *request))
{
    struct err err;
    // Without a store, every lookup fails and says so.
    if (!admin->volumes && !admin_lookup(admin, ITEM_VOLUME, NULL, &err)) {
        control_fail(call, &err);
        return;
    }
    struct request *request = ARENA_NEW(control_call_arena(call), struct request);
    *request = (struct request){admin, call, params, NULL};
    admin_refresh(admin, reply, request);
}

static void reply_with_list(void *context)
{
    const struct request *request = context;
    struct arena *arena = control_call_arena(request->call);
    control_reply(
        request->call,
        json_build(arena, "{pools: %p}", pools_report(request->admin, arena, &(struct list){0})));
}

void admin_list_pools(void *admin, struct control_call *call, const struct json *params)
{
    when_refreshed(admin, call, params, reply_with_list);
}

static void reply_when_forgotten(void *context)
{
    const struct request *request = context;
    if (request->pool->roster.failure.code)
        control_fail(request->call, &request->pool->roster.failure);
    else
        control_reply(request->call,
                      json_build(control_call_arena(request->call), "{name: %s, configured: %d}",
                                 request->pool->settings.name, request->pool->is_configured));
}

static void forget(void *context)
{
    struct request *request = context;
    struct err err;
    struct pool *pool = request->pool = volumes_pool_named(
        request->admin->volumes, str_or(json_get_string(request->params, "name"), "?"), &err);
    if (pool && pool->state == POOL_ABSENT && !pool->watch.look) {
        pool_forget(pool, reply_when_forgotten, request);
        return;
    }
    if (pool)
        err_format(&err, -EBUSY, "pool %s %s", pool->settings.name,
                   pool_is_present(pool) ? "is present, and only an absent one can be forgotten"
                                         : "is being looked at; try again");
    control_fail(request->call, &err);
}

void admin_forget_pool(void *admin, struct control_call *call, const struct json *params)
{
    when_refreshed(admin, call, params, forget);
}
