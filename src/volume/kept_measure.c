// Measures what erasing each kept item would free. A worker takes in the items that may share data
// with them, and then the kept ones from the newest to the oldest. What each adds is what it holds.
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "base/waiters.h"
#include "store/moves.h"
#include "volume/state.h"
#include "volume/unshared.h"

enum { REST_FACTOR = 10, LEAST_REST_MS = 10 * 1000 };
// Its directory and its record.
enum { INODES_OF_ITEM = 2 };

struct entry {
    const struct store *store;
    const char *path;
    bool is_wanted; // else it only shows what is shared
    int64_t held_bytes, held_inodes;
    struct list_link link;
};

struct kept_measurement {
    struct job job;
    struct disk *disk;
    struct arena arena;
    struct list entries, waiters;
    int64_t began_ms;
};

// A record without an origin was written by an older release, so the source counts too.
static bool is_in_line_of(const struct record *record, const char *id)
{
    return id && (str_eq(record->id, id) || str_eq(record->source_id, id) ||
                  str_eq(record->origin_id, id));
}

static bool are_relatives(const struct record *a, const struct record *b)
{
    return is_in_line_of(a, b->id) || is_in_line_of(a, b->source_id) ||
           is_in_line_of(a, b->origin_id);
}

// Without reflinks, only snapshots share anything: their hard links.
static bool can_share(const struct disk *disk, const struct record *record)
{
    return record->kind == ITEM_SNAPSHOT || disk_shares_blocks(disk);
}

void kept_note_relative(struct disk *disk, const struct record *record)
{
    KEPT_FOREACH (kept, disk)
        kept->needs_measuring |= can_share(disk, record) && can_share(disk, kept->record) &&
                                 are_relatives(kept->record, record);
    keeper_wake(disk);
}

static void measure_run(struct job *job)
{
    struct kept_measurement *measurement = CONTAINER_OF(job, struct kept_measurement, job);
    auto_unshared_count struct unshared_count count = unshared_count_begin(measurement->disk);
    LIST_FOREACH (struct entry, entry, &measurement->entries) {
        struct err ignored;
        auto_close int fd = kept_open_data(entry->store, entry->path, O_RDONLY, &ignored);
        int64_t earlier_inodes = count.inodes;
        // What cannot be measured does not count as available.
        entry->held_bytes = fd < 0 ? 0 : unshared_count_add(&count, fd, &ignored);
        entry->held_inodes = count.inodes - earlier_inodes;
    }
}

static void measure_done(struct job *job)
{
    auto_free struct kept_measurement *measurement =
        CONTAINER_OF(job, struct kept_measurement, job);
    struct disk *disk = measurement->disk;
    bool has_news = false;
    LIST_FOREACH (struct entry, entry, &measurement->entries) {
        struct kept_item *kept = entry->is_wanted ? kept_find(disk->volumes, entry->path) : NULL;
        if (!kept)
            continue;
        has_news |= kept->held_bytes != MAX(entry->held_bytes, 0);
        kept_set_held_bytes(kept, MAX(entry->held_bytes, 0));
        kept->held_inodes = entry->held_inodes + INODES_OF_ITEM;
    }
    int64_t now_ms = clock_steady_ms();
    disk->keeper.rested_ms =
        now_ms + MAX((now_ms - measurement->began_ms) * REST_FACTOR, LEAST_REST_MS);
    disk->keeper.measurement = NULL;
    arena_free(&measurement->arena);
    kept_measure(disk);
    waiters_answer(&measurement->waiters);
    // Whoever was refused space asks for a measuring, so one that finds nothing new stays quiet.
    if (disk->volumes->observer.item_changed && has_news)
        disk->volumes->observer.item_changed(disk->volumes->observer.context, ITEM_VOLUME, NULL);
}

static void add_entry(struct kept_measurement *measurement, const struct pool *pool,
                      const char *path, bool is_wanted)
{
    struct entry *entry = ARENA_NEW(&measurement->arena, struct entry);
    *entry = (struct entry){.store = &pool->store,
                            .path = arena_strdup(&measurement->arena, path),
                            .is_wanted = is_wanted};
    list_append(&measurement->entries, &entry->link);
}

static bool is_relevant(const struct disk *disk, const struct map *ids, const struct record *record)
{
    return can_share(disk, record) &&
           (map_get(ids, record->id) || map_get(ids, record->source_id) ||
            map_get(ids, record->origin_id));
}

static void list_entries(struct kept_measurement *measurement, const struct map *ids)
{
    const struct disk *disk = measurement->disk;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        MAP_FOREACH (const struct item, item, &disk->volumes->items[kind])
            if (item->pool->disk == disk && pool_is_present(item->pool) &&
                is_relevant(disk, ids, item->record))
                add_entry(measurement, item->pool,
                          store_item_path(&measurement->arena, kind, item->record->id), false);
    for (struct list_link *link = disk->volumes->kept.items.last; link; link = link->previous) {
        struct kept_item *kept = LIST_OWNER(link, struct kept_item);
        if (!kept_is_on(kept, disk))
            continue;
        if (kept->needs_measuring || is_relevant(disk, ids, kept->record))
            add_entry(measurement, kept->pool, kept->path, kept->needs_measuring);
        kept->needs_measuring = false;
    }
}

void kept_measure(struct disk *disk)
{
    if (disk->keeper.measurement)
        return;
    struct map ids = {0};
    bool is_needed = disk->keeper.measurement_waiters.first;
    KEPT_FOREACH (kept, disk) {
        is_needed |= kept->needs_measuring && !disk->volumes->stopping;
        if (!kept->needs_measuring || !can_share(disk, kept->record))
            continue;
        map_put(&ids, kept->record->id, kept);
        if (kept->record->source_id)
            map_put(&ids, kept->record->source_id, kept);
        if (kept->record->origin_id)
            map_put(&ids, kept->record->origin_id, kept);
    }
    if (is_needed) {
        struct kept_measurement *measurement = xmalloc(sizeof *measurement);
        *measurement = (struct kept_measurement){.job = {.run = measure_run, .done = measure_done},
                                                 .disk = disk,
                                                 .began_ms = clock_steady_ms()};
        measurement->waiters = disk->keeper.measurement_waiters;
        disk->keeper.measurement_waiters = (struct list){0};
        list_entries(measurement, &ids);
        disk->keeper.measurement = measurement;
        jobs_submit(disk->jobs, JOB_AUDIT, &measurement->job);
    }
    map_free(&ids);
}

bool kept_are_unmeasured(const struct disk *disk)
{
    KEPT_FOREACH (kept, disk)
        if (kept->held_bytes < 0)
            return true;
    return false;
}

void kept_await_measuring(struct disk *disk, void (*done)(void *context), void *context)
{
    waiters_add(&disk->keeper.measurement_waiters, done, context);
    kept_measure(disk);
}

void kept_measure_again(struct disk *disk)
{
    KEPT_FOREACH (kept, disk)
        kept->needs_measuring |= disk_shares_blocks(disk);
    kept_measure(disk);
}

void kept_measure_if_rested(struct disk *disk)
{
    if (!disk->keeper.measurement && clock_steady_ms() >= disk->keeper.rested_ms)
        kept_measure_again(disk);
}

bool kept_are_being_measured(const struct disk *disk)
{
    KEPT_FOREACH (kept, disk)
        if (kept->needs_measuring)
            return true;
    return disk->keeper.measurement != NULL;
}

void volumes_measure_kept(struct volumes *volumes)
{
    POOLS_FOREACH (pool, volumes)
        if (pool_is_present(pool))
            kept_measure_again(pool->disk);
}
