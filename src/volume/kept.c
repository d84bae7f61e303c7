// The kept items in memory.
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/times.h"
#include "volume/sequence.h"
#include "volume/state.h"

const struct list *volumes_kept(const struct volumes *volumes)
{
    return &volumes->kept.items;
}

int64_t volumes_kept_given_up(const struct volumes *volumes)
{
    return volumes->kept.given_up;
}

int64_t kept_running_ms(const struct volumes *volumes)
{
    return clock_steady_ms() + volumes->kept.running_offset_ms;
}

int64_t kept_duration_ms(const struct volumes *volumes, const struct record *record)
{
    int64_t ms;
    return duration_parse(record->keep_deleted, &ms) ? ms : volumes->options.keep_deleted_ms;
}

int64_t kept_ms_left(const struct volumes *volumes, const struct kept_item *kept)
{
    // Nobody could undelete it while its pool was absent, so its time starts again.
    return MAX(kept->stamp.running_ms, kept->pool->roster.returned_ms) + kept->keep_ms -
           kept_running_ms(volumes);
}

struct deletion_stamp kept_new_stamp(struct volumes *volumes, size_t item_count)
{
    struct kept_catalog *catalog = &volumes->kept;
    catalog->last_stamp_ms = MAX(kept_running_ms(volumes), catalog->last_stamp_ms + 1);
    return (struct deletion_stamp){catalog->last_stamp_ms, MAX(clock_wall_ns() / NS_PER_SECOND, 0),
                                   (int64_t)item_count};
}

void kept_set_held_bytes(struct kept_item *kept, int64_t bytes)
{
    kept->pool->disk->account.kept_bytes += MAX(bytes, 0) - MAX(kept->held_bytes, 0);
    kept->held_bytes = bytes;
}

bool kept_is_on(const struct kept_item *kept, const struct disk *disk)
{
    return kept->pool->disk == disk && pool_is_present(kept->pool);
}

// Deletions that run side by side may finish in any order.
static void insert_in_order(struct list *items, struct kept_item *kept)
{
    struct list later = {0};
    for (struct kept_item *last; (last = LIST_OWNER(items->last, struct kept_item)) &&
                                 last->stamp.running_ms > kept->stamp.running_ms;) {
        list_remove(items, &last->link);
        list_append(&later, &last->link);
    }
    list_append(items, &kept->link);
    for (struct list_link *link; (link = later.last);) {
        list_remove(&later, link);
        list_append(items, link);
    }
}

struct kept_item *kept_enter(struct pool *pool, const char *path, const struct record *deleted)
{
    struct volumes *volumes = pool->volumes;
    struct record record = *deleted;
    size_t path_size = strlen(path) + 1;
    struct kept_item *kept = xzalloc(sizeof *kept + path_size);
    memcpy(kept->path, path, path_size);
    record.id = kept_name_parse(str_after(path, KEPT_DIRECTORY "/"), &kept->stamp, &kept->kind);
    record.kind = kept->kind == KEPT_SNAPSHOT ? ITEM_SNAPSHOT : ITEM_VOLUME;
    record.description = NULL;
    kept->record = record_duplicate(&record);
    kept->keep_ms = kept_duration_ms(volumes, &record);
    kept->held_bytes = -1;
    kept->needs_measuring = true;
    insert_in_order(&volumes->kept.items, kept);
    kept->pool = pool;
    volumes->kept.count++;
    pool->disk->keeper.count++;
    volumes->kept.last_stamp_ms = MAX(volumes->kept.last_stamp_ms, kept->stamp.running_ms);
    return kept;
}

void kept_add(struct pool *pool, const char *path, const struct record *record)
{
    kept_note_relative(pool->disk, kept_enter(pool, path, record)->record);
}

static void kept_free(struct kept_item *kept)
{
    free(kept->record);
    free(kept);
}

void kept_forget(struct kept_item *kept)
{
    struct disk *disk = kept->pool->disk;
    kept_set_held_bytes(kept, 0);
    list_remove(&disk->volumes->kept.items, &kept->link);
    disk->volumes->kept.count--;
    disk->keeper.count--;
    kept_note_relative(disk, kept->record);
    kept_free(kept);
}

struct kept_item *kept_find(const struct volumes *volumes, const char *path)
{
    LIST_FOREACH (struct kept_item, kept, &volumes->kept.items)
        if (str_eq(kept->path, path))
            return kept;
    return NULL;
}

struct kept_item *kept_require(const struct volumes *volumes, const char *path, struct err *err)
{
    struct kept_item *kept = kept_find(volumes, path);
    if (!kept || kept->is_being_erased)
        err_format(err, -ENOENT, "%s is no longer kept; see `orlop volume list --deleted`", path);
    else if (kept->is_being_restored)
        err_format(err, -EBUSY, "%s is being brought back; try again when that has ended", path);
    else if (pool_require(kept->pool, err) == 0)
        return kept;
    return NULL;
}

const struct kept_item *volumes_kept_predecessor(const struct volumes *volumes,
                                                 const char *namespace_uid, const char *claim_name)
{
    const struct kept_item *last = NULL;
    LIST_FOREACH (struct kept_item, kept, &volumes->kept.items)
        if (kept->kind == KEPT_VOLUME && str_eq(kept->record->owner.name, claim_name) &&
            namespace_uid && str_eq(kept->record->namespace_uid, namespace_uid))
            last = kept;
    return last;
}

const struct kept_item **volumes_kept_of_rollback(const struct volumes *volumes, const char *id,
                                                  int64_t steps, bool alone, struct arena *arena)
{
    const struct kept_item *own = NULL;
    for (struct list_link *link = volumes->kept.items.last; link; link = link->previous) {
        const struct kept_item *kept = LIST_OWNER(link, struct kept_item);
        if (kept->kind == KEPT_REPLACED_DATA && str_eq(kept->record->id, id) && --steps == 0)
            own = kept;
    }
    const struct kept_item **all = arena_alloc(arena, (volumes->kept.count + 1) * sizeof *all);
    const struct kept_item **next = all;
    LIST_FOREACH (struct kept_item, kept, &volumes->kept.items)
        if (kept == own || (own && !alone && kept->stamp.running_ms == own->stamp.running_ms))
            *next++ = kept;
    return all;
}

// The saved time may be left from earlier items, so a new one must not count from below it. Another
// pool's items may be ahead of it, and then only stay longer.
void kept_resume_clock(struct volumes *volumes, int64_t saved_ms)
{
    struct kept_catalog *catalog = &volumes->kept;
    catalog->saved_ms = MAX(saved_ms, catalog->last_stamp_ms);
    catalog->running_offset_ms = catalog->saved_ms - clock_steady_ms();
}

void kept_close(struct volumes *volumes)
{
    if (volumes->kept.count)
        running_time_save(&volumes->pools->store, kept_running_ms(volumes));
    LIST_FOREACH (struct kept_item, kept, &volumes->kept.items)
        kept_free(kept);
}
