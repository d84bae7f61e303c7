#include "daemon/rpc/space_report.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "daemon/rpc/holdings.h"
#include "kube/name.h"
#include "volume/audit.h"
#include "volume/pool.h"

enum { TIMEOUT_MS = 1000, MOST_HOLDERS_NAMED = 3, MOST_SNAPSHOTS_NAMED = 2 };

struct refresh {
    void (*done)(void *context);
    void *context;
};

static void refreshed(void *context, const char *failure)
{
    (void)failure;
    struct refresh refresh = *(struct refresh *)context;
    free(context);
    refresh.done(refresh.context);
}

static bool needs_audit(const struct pool *pool)
{
    return pool_space(pool).has_no_room && pool_audit_is_due(pool);
}

void space_report_refresh(const struct admin *admin, void (*done)(void *context), void *context)
{
    struct refresh *refresh = xmalloc(sizeof *refresh);
    *refresh = (struct refresh){done, context};
    holdings_measure(admin, needs_audit, TIMEOUT_MS, refreshed, refresh);
}

struct holder {
    const struct holding *holding;
    int64_t bytes;
};

static void rank(struct holder *largest, struct holder holder)
{
    for (size_t i = 0; i < MOST_HOLDERS_NAMED; i++)
        if (holder.bytes > largest[i].bytes) {
            struct holder displaced = largest[i];
            largest[i] = holder;
            holder = displaced;
        }
}

static const char *name_of(const struct record *item, struct arena *arena)
{
    return str_or(kube_key(arena, item->owner.namespace, item->owner.name), item->id);
}

// "those of ns/db (2 GiB, oldest first: ns/a, ns/b and 5 more)". A volume's snapshots share data,
// so only their sum says what can be freed, and the oldest are the ones to give up.
static const char *describe_holder(const struct holder *holder, struct arena *arena)
{
    const struct holding *holding = holder->holding;
    const char *names = "";
    size_t count = 0;
    for (; holding->snapshots[count]; count++)
        if (count < MOST_SNAPSHOTS_NAMED)
            names = str_join(arena, names, count ? ", " : "",
                             name_of(holding->snapshots[count], arena), NULL);
    if (count > MOST_SNAPSHOTS_NAMED)
        names = arena_printf(arena, "%s and %zu more", names, count - MOST_SNAPSHOTS_NAMED);
    return arena_printf(arena, "those of %s (%s, oldest first: %s)",
                        holding->volume ? name_of(holding->volume, arena) : holding->volume_id,
                        quantity_human(holder->bytes).text, names);
}

// ". Snapshots hold or are owed 3 GiB, above all ...", or "" if they take nothing.
static const char *describe_holders(const struct pool *pool, struct arena *arena)
{
    struct holder largest[MOST_HOLDERS_NAMED] = {0};
    int64_t total = 0;
    for (const struct holding *each = holdings_list(pool, arena); each->volume_id; each++) {
        int64_t owed_to_volume = each->volume ? volumes_owed_to(pool->volumes, each->volume) : 0;
        int64_t bytes = each->snapshot_only_bytes + each->owed_bytes - owed_to_volume;
        rank(largest, (struct holder){each, bytes});
        total += bytes;
    }
    if (total == 0)
        return "";
    const char *text = arena_printf(arena, ". Snapshots hold or are owed %s, above all",
                                    quantity_human(total).text);
    for (size_t i = 0; i < MOST_HOLDERS_NAMED && largest[i].holding; i++)
        text = str_join(arena, text, i ? ", " : " ", describe_holder(&largest[i], arena), NULL);
    return text;
}

static int64_t bytes_only_in_snapshots(const struct pool *pool)
{
    auto_arena struct arena arena = {0};
    int64_t bytes = 0;
    for (const struct holding *each = holdings_list(pool, &arena); each->volume_id; each++)
        bytes += each->snapshot_only_bytes;
    return bytes;
}

// At most this much would have to be found if every volume that has a snapshot were rewritten.
static int64_t bytes_shared_with_snapshots(const struct pool *pool)
{
    const struct volumes *volumes = pool->volumes;
    int64_t bytes = 0;
    const struct record *volume;
    struct volume_fill fill;
    for (size_t cursor = 0;
         pool_shares_blocks(pool) && (volume = volumes_next(volumes, ITEM_VOLUME, &cursor));)
        if (volumes_pool_of(volumes, volume)->disk == pool->disk &&
            !volume_is_preallocated(volume) && volumes_newest_snapshot(volumes, volume->id) &&
            volume_last_fill(volumes, volume->id, &fill))
            bytes += fill.used_bytes;
    return bytes;
}

#define REPORT(level, ...) condition_add_with_remedy(conditions, arena, level, "Space", __VA_ARGS__)

static const char *remedy_of(const struct pool *pool)
{
#define REMEDY "see `orlop df`, and delete what you no longer need, or "
    return pool->settings.file_bytes ? REMEDY "raise the pool's `size`" : REMEDY "grow the disk";
}

static void report_shortage(const struct pool *pool, const struct volumes_space *space,
                            struct arena *arena, struct list *conditions)
{
    const char *holders = describe_holders(pool, arena);
    if (space->below_reserve)
        REPORT(CONDITION_PROBLEM, "BelowReserve",
               arena_printf(arena, "%s is free, less than the reserve of %s%s",
                            quantity_human(space->free_bytes).text,
                            quantity_human(space->reserve_bytes).text, holders),
               str_join(arena, remedy_of(pool), ", or lower `reserve`", NULL));
    // What pods have written since they were measured counts twice, as used and as still owed.
    else if (!pool_audit_found_no_room(pool))
        REPORT(CONDITION_NOTICE, "Measuring",
               "space may be short, and the volumes are being measured", "ask again in a while");
    else if (space->spare_bytes < 0)
        REPORT(CONDITION_PROBLEM, "PromisesAtRisk",
               arena_printf(arena,
                            "volumes may still write %s, which is %s more than is free above the "
                            "reserve, so they can fail before they are full%s",
                            quantity_human(space->owed_bytes).text,
                            quantity_human(-space->spare_bytes).text, holders),
               remedy_of(pool));
    else
        REPORT(CONDITION_PROBLEM, "Exhausted",
               arena_printf(arena, "nothing is available for a new volume or snapshot%s", holders),
               remedy_of(pool));
}

struct json *space_figures(const struct volumes_space *space, struct arena *arena)
{
    return json_build(
        arena,
        "{totalBytes: %ld, freeBytes: %ld, keptBytes: %ld, reserveBytes: %ld, promisedBytes: %ld, "
        "owedBytes: %ld, availableBytes: %ld, shortBytes: %ld, belowReserve: %d, overcommit: %d}",
        space->total_bytes, space->free_bytes, space->kept_bytes, space->reserve_bytes,
        space->promised_bytes, space->owed_bytes, space->available_bytes,
        space->available_bytes - space->spare_bytes, space->below_reserve, space->overcommit);
}

struct json *space_report(const struct pool *pool, struct arena *arena, struct list *conditions)
{
    struct volumes_space space = pool_space(pool);
    int64_t shared = bytes_shared_with_snapshots(pool);
    if (space.has_no_room || space.below_reserve)
        report_shortage(pool, &space, arena, conditions);
    else if (shared > space.available_bytes)
        REPORT(CONDITION_NOTICE, "SnapshotsMayFillIt",
               arena_printf(arena,
                            "%s is available, but volumes share up to %s with their snapshots, and "
                            "rewriting that takes new space",
                            quantity_human(space.available_bytes).text,
                            quantity_human(shared).text),
               "keep fewer snapshots, or grow the disk");
    else
        REPORT(CONDITION_OK, "AboveReserve",
               arena_printf(arena, "%s is available for new volumes",
                            quantity_human(space.available_bytes).text),
               NULL);
    struct json *figures = space_figures(&space, arena);
    // Only a shortage keeps this figure fresh.
    if (space.has_no_room && pool_audit_found_no_room(pool))
        json_set(figures, "snapshotOnlyBytes",
                 json_build(arena, "%ld", bytes_only_in_snapshots(pool)));
    return figures;
}
