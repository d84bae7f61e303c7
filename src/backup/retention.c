#include "backup/retention.h"

#include "base/map.h"
#include "base/str.h"
#include "model/timetable.h"

// What has been kept of one volume on one node. Boxes that were cloned from one disk have the same
// ids, and must not push out each other's backups.
struct series {
    const char *key;
    int64_t last, periods[PERIODS];
    int64_t sequence; // of its backup that was looked at last
};

// A period counts once, even if a wrong clock has gone through it twice.
static bool keeps(struct series *series, const struct backup *backup,
                  const struct backup_settings *settings, struct map *periods, struct arena *arena)
{
    bool is_kept = series->last++ < settings->keep_last;
    for (enum period period = 0; period < PERIODS; period++) {
        if (series->periods[period] >= settings->keep_periods[period])
            continue;
        char *key = arena_printf(arena, "%d %ld %s", period,
                                 (long)period_number(period, backup->time_ns), series->key);
        if (map_put(periods, key, key))
            continue;
        series->periods[period]++;
        is_kept = true;
    }
    return is_kept;
}

static const char *sequence_key(struct arena *arena, const struct backup *backup)
{
    return arena_printf(arena, "%ld", (long)backup->sequence);
}

size_t retention_apply(struct catalog *catalog, const struct backup_settings *settings,
                       const char *store_id)
{
    auto_arena struct arena arena = {0};
    struct map volumes = {0}, periods = {0}, kept = {0};
    CATALOG_FOREACH (backup, catalog) {
        if (!backup->claim || !str_eq(backup->store, store_id) || backup->is_forgotten)
            continue;
        const char *key = str_join(&arena, backup->volume, " ", backup->node, NULL);
        struct series *series = map_get(&volumes, key);
        if (!series)
            map_put(&volumes, key, series = ARENA_NEW(&arena, struct series));
        series->key = key;
        if (series->sequence != backup->sequence &&
            keeps(series, backup, settings, &periods, &arena))
            map_put(&kept, sequence_key(&arena, backup), backup);
        series->sequence = backup->sequence;
    }
    size_t count = 0;
    CATALOG_FOREACH (backup, catalog) {
        if (!backup->claim || !str_eq(backup->store, store_id) || backup->is_forgotten ||
            map_get(&kept, sequence_key(&arena, backup)))
            continue;
        backup->is_forgotten = true;
        count++;
    }
    map_free(&volumes);
    map_free(&periods);
    map_free(&kept);
    return count;
}
