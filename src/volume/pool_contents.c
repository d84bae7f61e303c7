#include "volume/pool_contents.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "store/arriving.h"
#include "store/read_ahead.h"
#include "volume/ops/arrivals.h"
#include "volume/sequence.h"
#include "volume/state.h"

// The store's directories that hold items.
enum shelf { VOLUMES = ITEM_VOLUME, SNAPSHOTS = ITEM_SNAPSHOT, KEPT, ARRIVING, SHELVES };

struct entry {
    enum shelf shelf;
    struct record *record;
    struct list_link link;
    char path[]; // in the store
};

static const char *directory_of(enum shelf shelf)
{
    return shelf == KEPT       ? KEPT_DIRECTORY
           : shelf == ARRIVING ? ARRIVING_DIRECTORY
                               : store_directory_name((enum item_kind)shelf);
}

static void set_aside(struct pool_contents *contents, const char *path, const char *cause)
{
    const char *line = str_join(&contents->arena, path, ": ", cause, NULL);
    log_error("set aside, with its data: %s", line);
    buf_add(&contents->damaged, &line, sizeof line);
}

static int read_record(const struct store *store, enum shelf shelf, const char *path,
                       struct arena *arena, struct record *ret, struct err *err)
{
    const char *name = strchr(path, '/') + 1;
    if (shelf < KEPT)
        return store_read(store, (enum item_kind)shelf, name, arena, ret, err);
    enum kept_kind kind = KEPT_VOLUME;
    enum arrival_kind arrival = ARRIVAL_OF_VOLUME;
    const char *id = shelf == KEPT ? kept_name_parse(name, &(struct deletion_stamp){0}, &kind)
                                   : arrival_name_parse(name, &arrival);
    if (!id)
        return err_set(err, -EUCLEAN, "its name is not that of %s item",
                       shelf == KEPT ? "a deleted" : "an arriving");
    int r = kept_read(store, path, arena, ret, err);
    ret->id = id;
    ret->kind = kind == KEPT_SNAPSHOT || arrival != ARRIVAL_OF_VOLUME ? ITEM_SNAPSHOT : ITEM_VOLUME;
    return r;
}

static void read_entry(const struct store *store, enum shelf shelf, const char *name,
                       struct pool_contents *contents)
{
    auto_arena struct arena arena = {0};
    const char *path = str_join(&arena, directory_of(shelf), "/", name, NULL);
    struct record record;
    struct err cause;
    if (read_record(store, shelf, path, &arena, &record, &cause) < 0) {
        set_aside(contents, path, cause.msg);
        return;
    }
    struct entry *entry = arena_alloc(&contents->arena, sizeof *entry + strlen(path) + 1);
    entry->shelf = shelf;
    entry->record = record_duplicate(&record);
    memcpy(entry->path, path, strlen(path));
    list_append(&contents->entries, &entry->link);
}

int pool_contents_read(const struct store *store, struct pool_contents *ret, struct err *err)
{
    for (enum shelf shelf = 0; shelf < SHELVES; shelf++) {
        auto_arena struct arena arena = {0};
        const char **names;
        int r = dir_list(store->root_fd, directory_of(shelf), &arena, &names, err);
        if (r == -ENOENT && shelf >= KEPT)
            continue;
        if (r < 0)
            return err_wrap(err, "list %s", directory_of(shelf));
        if (shelf < KEPT)
            store_read_ahead(store, (enum item_kind)shelf, names);
        for (; *names; names++)
            read_entry(store, shelf, *names, ret);
    }
    return 0;
}

void pool_contents_free(struct pool_contents *contents)
{
    LIST_FOREACH (struct entry, entry, &contents->entries)
        free(entry->record);
    buf_free(&contents->damaged);
    arena_free(&contents->arena);
    *contents = (struct pool_contents){0};
}

static void enter_item(struct pool *pool, struct entry *entry, struct pool_contents *contents)
{
    const struct record *record = entry->record;
    const struct item *twin = item_find(pool->volumes, record->kind, record->id);
    // A mount has read it ahead of the rest, and may have changed it since.
    if (twin && twin->pool == pool)
        return;
    if (twin) {
        set_aside(contents, entry->path,
                  arena_printf(&contents->arena, "pool %s has a %s of the same id, which is used",
                               twin->pool->settings.name, item_kind_name(record->kind)));
        return;
    }
    item_take(pool->volumes, pool, entry->record)->record_is_inherited = true;
    entry->record = NULL;
}

void pool_contents_enter(struct pool *pool, struct pool_contents *contents)
{
    LIST_FOREACH (struct entry, entry, &contents->entries) {
        enum arrival_kind arrival;
        sequence_note(pool->volumes, entry->record->sequence);
        if (entry->shelf == KEPT)
            kept_enter(pool, entry->path, entry->record);
        else if (entry->shelf != ARRIVING)
            enter_item(pool, entry, contents);
        else if (arrival_name_parse(strchr(entry->path, '/') + 1, &arrival))
            arrivals_note(pool, entry->record, arrival);
    }
    const char *end = NULL;
    buf_add(&contents->damaged, &end, sizeof end);
    pool->damaged = strv_copy(&pool->arena, (const char *const *)contents->damaged.data);
    pool_contents_free(contents);
}

void pool_contents_forget(struct pool *pool)
{
    struct volumes *volumes = pool->volumes;
    LIST_FOREACH (struct kept_item, kept, volumes_kept(volumes))
        if (kept->pool == pool)
            kept_forget(kept);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        MAP_FOREACH (struct item, item, &volumes->items[kind])
            if (item->pool == pool)
                item_forget(volumes, kind, item->record->id);
    arrivals_forget(pool);
    pool->damaged = NULL;
    arena_free(&pool->arena);
}
