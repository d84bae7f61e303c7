// The store's items in memory, from opening to closing.
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/pause/pause.h"
#include "store/ids.h"
#include "store/read_ahead.h"
#include "volume/activity.h"
#include "volume/operation.h"
#include "volume/sequence.h"
#include "volume/space.h"

struct item *item_find(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    return map_get(&volumes->items[kind], id);
}

int item_refuse_damaged(const struct volumes *volumes, enum item_kind kind, const char *id,
                        struct err *err)
{
    auto_free char *prefix = xprintf("%s/%s: ", store_directory_name(kind), id);
    for (const char **damaged = volumes->damaged; *damaged; damaged++)
        if (str_after(*damaged, prefix))
            return err_set(err, -EUCLEAN,
                           "%s/%s; its data is untouched: repair the record and restart Orlop",
                           volumes->pool.path, *damaged);
    return 0;
}

struct item *item_require(const struct volumes *volumes, enum item_kind kind, const char *id,
                          struct err *err)
{
    struct item *item = item_find(volumes, kind, id);
    if (!item && item_refuse_damaged(volumes, kind, id, err) == 0)
        err_format(err, -ENOENT, "this node has no %s %s", item_kind_name(kind), id);
    return item;
}

void item_put(struct volumes *volumes, struct pool *pool, const struct record *record)
{
    struct map *items = &volumes->items[record->kind];
    struct item *item = map_remove(items, record->id);
    if (!item) {
        item = xzalloc(sizeof *item);
    } else {
        item_index_remove(volumes, item);
        space_count(item, -1);
    }
    links_note_change(volumes, item->record, record);
    free(item->record);
    item->record = record_duplicate(record);
    item->pool = pool;
    item->record_is_inherited = false;
    map_put(items, item->record->id, item);
    item_index_add(volumes, item);
    space_count(item, 1);
}

static void item_free(struct item *item)
{
    free(item->health);
    free(item->holdings);
    free(item->record);
    free(item);
}

void item_forget(struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct item *item = map_remove(&volumes->items[kind], id);
    if (!item)
        return;
    links_note_change(volumes, item->record, NULL);
    item_index_remove(volumes, item);
    space_count(item, -1);
    survey_forget(volumes, item);
    kept_note_relative(volumes, item->record);
    item_free(item);
}

void item_set_aside(struct volumes *volumes, const char *directory, const char *name,
                    const struct err *cause, struct buf *damaged)
{
    const char *line = arena_printf(&volumes->arena, "%s/%s: %s", directory, name, cause->msg);
    log_error("set aside, with its data: %s", line);
    buf_add(damaged, &line, sizeof line);
}

// Appends a line to `damaged`, a vector of strings, for each item that cannot be read.
static int load_kind(struct volumes *volumes, enum item_kind kind, struct buf *damaged,
                     struct err *err)
{
    auto_arena struct arena names = {0};
    const char **ids;
    int r = dir_list(volumes->pool.store.items_fd[kind], ".", &names, &ids, err);
    if (r == 0)
        store_read_ahead(&volumes->pool.store, kind, ids);
    for (; r == 0 && *ids; ids++) {
        auto_arena struct arena arena = {0};
        struct record record;
        struct err cause;
        if (store_read(&volumes->pool.store, kind, *ids, &arena, &record, &cause) == 0) {
            item_put(volumes, &volumes->pool, &record);
            item_find(volumes, kind, *ids)->record_is_inherited = true;
            continue;
        }
        item_set_aside(volumes, store_directory_name(kind), *ids, &cause, damaged);
    }
    return r < 0 ? err_wrap(err, "list %s", store_directory_name(kind)) : 0;
}

static int load(struct volumes *volumes, struct err *err)
{
    auto_buf struct buf damaged = {0};
    int r = 0;
    for (int kind = 0; r == 0 && kind < ITEM_KINDS; kind++)
        r = load_kind(volumes, kind, &damaged, err);
    if (r == 0)
        r = kept_load(volumes, &damaged, err);
    sequence_load(volumes);
    volumes->damaged = arena_alloc(&volumes->arena, damaged.length + sizeof *volumes->damaged);
    memcpy(volumes->damaged, buf_text(&damaged), damaged.length);
    return r;
}

static void end_pauses(const char *runtime_dir)
{
    struct err err;
    int thawed = pause_recover(runtime_dir, &err);
    if (thawed < 0)
        log_error("cannot end the pause that an earlier run left: %s", err.msg);
    if (thawed > 0)
        log_warn("ended a pause that an earlier run left");
}

int volumes_open(uv_loop_t *loop, struct jobs *jobs, const struct volumes_options *options,
                 struct volumes **ret, struct err *err)
{
    struct volumes *volumes = xzalloc(sizeof *volumes);
    *volumes = (struct volumes){.jobs = jobs, .options = *options};
    volumes->options.state_dir = arena_strdup(&volumes->arena, options->state_dir);
    volumes->options.marker_dir = arena_strdup(&volumes->arena, options->marker_dir);
    volumes->options.runtime_dir = arena_strdup(&volumes->arena, options->runtime_dir);
    int r = pool_open(&volumes->pool, jobs, &volumes->options, err);
    if (r < 0) {
        arena_free(&volumes->arena);
        free(volumes);
        return r;
    }
    end_pauses(options->runtime_dir);
    r = load(volumes, err);
    if (r < 0) {
        volumes_free(volumes);
        return r;
    }
    links_start(volumes, loop);
    freed_devices_start(volumes, loop);
    pool_start(&volumes->pool, loop);
    survey_start(volumes, loop);
    keeper_start(volumes, loop);
    *ret = volumes;
    return 0;
}

void volumes_stop(struct volumes *volumes)
{
    if (volumes->stopping)
        return;
    volumes->stopping = true;
    survey_stop(volumes);
    keeper_stop(volumes);
    pool_stop(&volumes->pool);
    links_stop(volumes);
    freed_devices_stop(volumes);
    volumes->changed = NULL;
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        operation->cancel = true;
}

void volumes_free(struct volumes *volumes)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        MAP_FOREACH (struct item, item, &volumes->items[kind])
            item_free(item);
        map_free(&volumes->items[kind]);
    }
    for (int which = 0; which < ITEM_INDEXES; which++)
        index_free(&volumes->indexes[which]);
    kept_close(volumes);
    activity_free(volumes);
    free(volumes->unsaved_order);
    links_free(volumes);
    freed_devices_free();
    free(volumes->audit);
    pool_close(&volumes->pool);
    arena_free(&volumes->arena);
    free(volumes);
}

const char *volumes_store_id(const struct volumes *volumes)
{
    return volumes->pool.store.id;
}

const char *volumes_filesystem(const struct volumes *volumes)
{
    return volumes->pool.filesystem;
}

bool volumes_sweeping(const struct volumes *volumes)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        if (operation->holds_erased_data)
            return true;
    return volumes->pool.sweep.running || volumes->pool.account.expected_free_bytes > 0 ||
           volumes_are_measuring_kept(volumes);
}

bool volumes_is_damaged(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct err err;
    return item_refuse_damaged(volumes, kind, id, &err) < 0;
}

const char *const *volumes_damaged(const struct volumes *volumes)
{
    return volumes->damaged;
}

const char *volumes_why_size_unenforced(const struct volumes *volumes, const struct record *volume)
{
    return limit_why_unenforced(&volumes->pool.limits, volume);
}

const struct record *volumes_find(const struct volumes *volumes, enum item_kind kind,
                                  const char *id)
{
    const struct item *item = item_find(volumes, kind, id);
    return item ? item->record : NULL;
}

const struct record *volumes_next(const struct volumes *volumes, enum item_kind kind,
                                  size_t *cursor)
{
    const struct item *item = map_next(&volumes->items[kind], cursor);
    return item ? item->record : NULL;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp((*(const struct record *const *)a)->id, (*(const struct record *const *)b)->id);
}

const struct record **volumes_select(const struct volumes *volumes, enum item_kind kind,
                                     bool (*keep)(const void *context, const struct record *record),
                                     const void *context, struct arena *arena)
{
    const struct map *items = &volumes->items[kind];
    const struct record **records = arena_alloc(arena, (items->count + 1) * sizeof *records);
    size_t count = 0;
    MAP_FOREACH (struct item, item, items)
        if (!keep || keep(context, item->record))
            records[count++] = item->record;
    qsort(records, count, sizeof *records, compare_ids);
    return records;
}

const struct record **volumes_list(const struct volumes *volumes, enum item_kind kind,
                                   struct arena *arena)
{
    return volumes_select(volumes, kind, NULL, NULL, arena);
}

void volumes_observe(struct volumes *volumes,
                     void (*changed)(void *context, enum item_kind kind, const char *id),
                     void *context)
{
    volumes->changed = changed;
    volumes->changed_context = context;
}

const char *volume_id_for(struct arena *arena, const char *name)
{
    return item_id_for(arena, name);
}

const char *snapshot_id_for(struct arena *arena, const char *name, const char *store_id)
{
    return arena_printf(arena, "%s.%s", item_id_for(arena, name), store_id);
}

const char *snapshot_store_of(const char *id)
{
    const char *dot = id ? strrchr(id, '.') : NULL;
    return dot && dot != id && store_id_is_valid(dot + 1) ? dot + 1 : NULL;
}
