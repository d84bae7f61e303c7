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
    return &volumes->keeper.items;
}

int64_t volumes_kept_given_up(const struct volumes *volumes)
{
    return volumes->keeper.given_up;
}

int64_t kept_running_ms(const struct volumes *volumes)
{
    return clock_steady_ms() + volumes->keeper.running_offset_ms;
}

int64_t kept_duration_ms(const struct volumes *volumes, const struct record *record)
{
    int64_t ms;
    return duration_parse(record->keep_deleted, &ms) ? ms : volumes->options.keep_deleted_ms;
}

int64_t kept_ms_left(const struct volumes *volumes, const struct kept_item *kept)
{
    return kept->stamp.running_ms + kept->keep_ms - kept_running_ms(volumes);
}

struct deletion_stamp kept_new_stamp(struct volumes *volumes, size_t item_count)
{
    struct keeper *keeper = &volumes->keeper;
    keeper->last_stamp_ms = MAX(kept_running_ms(volumes), keeper->last_stamp_ms + 1);
    return (struct deletion_stamp){keeper->last_stamp_ms, MAX(clock_wall_ns() / NS_PER_SECOND, 0),
                                   (int64_t)item_count};
}

void kept_set_held_bytes(struct volumes *volumes, struct kept_item *kept, int64_t bytes)
{
    volumes->pool.account.kept_bytes += MAX(bytes, 0) - MAX(kept->held_bytes, 0);
    kept->held_bytes = bytes;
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

static struct kept_item *insert(struct volumes *volumes, const char *path, struct record record)
{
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
    insert_in_order(&volumes->keeper.items, kept);
    volumes->keeper.count++;
    return kept;
}

void kept_add(struct volumes *volumes, const char *path, const struct record *record)
{
    kept_note_relative(volumes, insert(volumes, path, *record)->record);
}

static void kept_free(struct kept_item *kept)
{
    free(kept->record);
    free(kept);
}

void kept_forget(struct volumes *volumes, struct kept_item *kept)
{
    kept_set_held_bytes(volumes, kept, 0);
    list_remove(&volumes->keeper.items, &kept->link);
    volumes->keeper.count--;
    kept_note_relative(volumes, kept->record);
    kept_free(kept);
}

struct kept_item *kept_find(const struct volumes *volumes, const char *path)
{
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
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
    else
        return kept;
    return NULL;
}

const struct kept_item *volumes_kept_predecessor(const struct volumes *volumes,
                                                 const char *namespace_uid, const char *claim_name)
{
    const struct kept_item *last = NULL;
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
        if (kept->kind == KEPT_VOLUME && str_eq(kept->record->owner.name, claim_name) &&
            namespace_uid && str_eq(kept->record->namespace_uid, namespace_uid))
            last = kept;
    return last;
}

const struct kept_item **volumes_kept_of_rollback(const struct volumes *volumes, const char *id,
                                                  int64_t steps, bool alone, struct arena *arena)
{
    const struct kept_item *own = NULL;
    for (struct list_link *link = volumes->keeper.items.last; link; link = link->previous) {
        const struct kept_item *kept = LIST_OWNER(link, struct kept_item);
        if (kept->kind == KEPT_REPLACED_DATA && str_eq(kept->record->id, id) && --steps == 0)
            own = kept;
    }
    const struct kept_item **all = arena_alloc(arena, (volumes->keeper.count + 1) * sizeof *all);
    const struct kept_item **next = all;
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
        if (kept == own || (own && !alone && kept->stamp.running_ms == own->stamp.running_ms))
            *next++ = kept;
    return all;
}

static int load_one(struct volumes *volumes, const char *name, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *path = str_join(&arena, KEPT_DIRECTORY "/", name, NULL);
    struct deletion_stamp stamp;
    enum kept_kind kind;
    struct record record;
    if (!kept_name_parse(name, &stamp, &kind))
        return err_set(err, -EUCLEAN, "its name is not that of a deleted item");
    if (kept_read(&volumes->pool.store, path, &arena, &record, err) < 0)
        return err_code(err);
    insert(volumes, path, record);
    sequence_note(volumes, record.sequence);
    volumes->keeper.last_stamp_ms = MAX(volumes->keeper.last_stamp_ms, stamp.running_ms);
    return 0;
}

int kept_load(struct volumes *volumes, struct buf *damaged, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct keeper *keeper = &volumes->keeper;
    const char **names;
    int r = dir_list(volumes->pool.store.root_fd, KEPT_DIRECTORY, &arena, &names, err);
    for (; r == 0 && *names; names++) {
        struct err cause;
        if (load_one(volumes, *names, &cause) < 0)
            item_set_aside(volumes, KEPT_DIRECTORY, *names, &cause, damaged);
    }
    // The saved time may be left from earlier items, so a new one must not count from below it.
    keeper->saved_ms = r == 0 ? running_time_read(&volumes->pool.store) : 0;
    keeper->saved_ms = MAX(keeper->saved_ms, keeper->last_stamp_ms);
    keeper->running_offset_ms = keeper->saved_ms - clock_steady_ms();
    return r < 0 && r != -ENOENT ? err_wrap(err, "list " KEPT_DIRECTORY) : 0;
}

void kept_close(struct volumes *volumes)
{
    if (volumes->keeper.count)
        running_time_save(&volumes->pool.store, kept_running_ms(volumes));
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
        kept_free(kept);
}
