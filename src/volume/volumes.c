// The store's items in memory, from opening to closing.
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "base/waiters.h"
#include "host/pause/pause.h"
#include "store/ids.h"
#include "volume/activity.h"
#include "volume/operation.h"
#include "volume/ops/arrivals.h"
#include "volume/space.h"

struct item *item_find(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    return map_get(&volumes->items[kind], id);
}

int item_refuse_damaged(const struct volumes *volumes, enum item_kind kind, const char *id,
                        struct err *err)
{
    auto_free char *prefix = xprintf("%s/%s: ", store_directory_name(kind), id);
    POOLS_FOREACH (pool, volumes)
        for (const char **damaged = pool->damaged; damaged && *damaged; damaged++)
            if (str_after(*damaged, prefix))
                return err_set(err, -EUCLEAN,
                               "%s/%s; its data is untouched: repair the record and restart Orlop",
                               pool->store_path, *damaged);
    return 0;
}

bool item_is_damaged(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct err err;
    return item_refuse_damaged(volumes, kind, id, &err) < 0;
}

const struct pool *item_in_roster(const struct volumes *volumes, enum item_kind kind,
                                  const char *id)
{
    POOLS_FOREACH (pool, volumes)
        if (map_get(&pool->roster.ids[kind], id))
            return pool;
    return NULL;
}

const struct pool *volumes_absent_pool_of(const struct volumes *volumes, enum item_kind kind,
                                          const char *id)
{
    const struct item *item = item_find(volumes, kind, id);
    if (item)
        return pool_is_present(item->pool) ? NULL : item->pool;
    return item_in_roster(volumes, kind, id);
}

const struct pool *volumes_unlisted_pool(const struct volumes *volumes)
{
    POOLS_FOREACH (pool, volumes)
        if (!pool->disk && pool->roster.is_known && !pool->roster.document)
            return pool;
    return NULL;
}

bool volumes_is_away(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    return volumes_absent_pool_of(volumes, kind, id) ||
           (!str_empty(id) && !item_find(volumes, kind, id) &&
            arrivals_find(volumes, NULL, kind, id));
}

const char *volumes_absent_claim(const struct volumes *volumes, const char *claim_key,
                                 const char **ret_pool_name)
{
    POOLS_FOREACH (pool, volumes) {
        const char *id = map_get(&pool->roster.claims, claim_key);
        if (id && !item_find(volumes, ITEM_VOLUME, id)) {
            *ret_pool_name = pool->settings.name;
            return id;
        }
    }
    return NULL;
}

const char **volumes_absent_claims(const struct volumes *volumes, struct arena *arena)
{
    size_t most = 1;
    POOLS_FOREACH (pool, volumes)
        most += roster_count(&pool->roster, ITEM_VOLUME);
    const char **keys = arena_alloc(arena, most * sizeof *keys), **end = keys;
    POOLS_FOREACH (pool, volumes)
        for (const char **key = roster_claims(&pool->roster, arena); *key; key++)
            if (volumes_absent_claim(volumes, *key, &(const char *){NULL}))
                *end++ = *key;
    return keys;
}

int volumes_refuse_unreadable(const struct volumes *volumes, enum item_kind kind, const char *id,
                              struct err *err)
{
    const struct pool *absent = volumes_absent_pool_of(volumes, kind, id);
    if (absent && pool_require(absent, err) < 0)
        return err_wrap(err, "%s %s", item_kind_name(kind), id);
    if (volumes_is_away(volumes, kind, id))
        return err_set(
            err, -ENOMEDIUM,
            "%s %s is part of a change across pools that has not ended; see `orlop status`",
            item_kind_name(kind), id);
    return item_refuse_damaged(volumes, kind, id, err);
}

struct item *item_require(const struct volumes *volumes, enum item_kind kind, const char *id,
                          struct err *err)
{
    struct item *item = item_find(volumes, kind, id);
    if (item && pool_is_present(item->pool))
        return item;
    const struct pool *unlisted = volumes_unlisted_pool(volumes);
    if (volumes_refuse_unreadable(volumes, kind, id, err) == 0 &&
        !(unlisted && pool_require(unlisted, err) < 0))
        err_format(err, -ENOENT, "this node has no %s %s", item_kind_name(kind), id);
    return NULL;
}

struct item *item_take(struct volumes *volumes, struct pool *pool, struct record *record)
{
    struct map *items = &volumes->items[record->kind];
    struct item *item = map_remove(items, record->id);
    if (!item) {
        item = xzalloc(sizeof *item);
    } else {
        item_index_remove(volumes, item);
        space_count(item, -1);
        item->pool->roster.is_outdated = true;
    }
    links_note_change(volumes, item->pool == pool ? item->record : NULL, record);
    free(item->record);
    item->record = record;
    item->pool = pool;
    item->record_is_inherited = false;
    pool->roster.is_outdated = true;
    map_put(items, item->record->id, item);
    item_index_add(volumes, item);
    space_count(item, 1);
    return item;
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
    kept_note_relative(item->pool->disk, item->record);
    item->pool->roster.is_outdated = true;
    item_free(item);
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
    int r = pools_open(volumes, err);
    if (r < 0) {
        arena_free(&volumes->arena);
        free(volumes);
        return r;
    }
    end_pauses(options->runtime_dir);
    links_start(volumes, loop);
    freed_devices_start(volumes, loop);
    survey_start(volumes, loop);
    pools_start(volumes, loop);
    loading_start(volumes);
    *ret = volumes;
    return 0;
}

void volumes_stop_checks(struct volumes *volumes)
{
    volumes->watchers.is_stopped = true;
    survey_stop(volumes);
    waiters_answer(&volumes->watchers.waiters);
}

void volumes_stop(struct volumes *volumes)
{
    if (volumes->stopping)
        return;
    volumes->stopping = true;
    volumes_stop_checks(volumes);
    pools_stop(volumes);
    links_stop(volumes);
    freed_devices_stop(volumes);
    volumes->observer = (struct volumes_observer){0};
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
    pools_close(volumes);
    freed_devices_free();
    arena_free(&volumes->arena);
    free(volumes);
}

const char *volumes_store_id(const struct volumes *volumes)
{
    return volumes->pools->store.id;
}

struct pool *volumes_pool_of(const struct volumes *volumes, const struct record *record)
{
    const struct item *item = record ? item_find(volumes, record->kind, record->id) : NULL;
    return item ? item->pool : NULL;
}

bool pool_is_sweeping(const struct pool *pool)
{
    const struct disk *disk = pool->disk;
    LIST_FOREACH (struct operation, operation, &pool->volumes->operations)
        if (operation->holds_erased_data && operation_involves(operation, disk))
            return true;
    return disk_is_sweeping(disk, &(int64_t){0}) || disk->account.expected_free_bytes > 0 ||
           kept_are_being_measured(disk);
}

bool volumes_is_unreadable(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct err err;
    return volumes_refuse_unreadable(volumes, kind, id, &err) < 0 ||
           (volumes_unlisted_pool(volumes) && !item_find(volumes, kind, id));
}

const char *volumes_why_size_unenforced(const struct volumes *volumes, const struct record *volume)
{
    return limit_why_unenforced(&volumes_pool_of(volumes, volume)->disk->facts.limits, volume);
}

const struct record *volumes_find(const struct volumes *volumes, enum item_kind kind,
                                  const char *id)
{
    const struct item *item = item_find(volumes, kind, id);
    return item ? item->record : NULL;
}

bool volumes_serve_claim(const struct volumes *volumes, const char *namespace, const char *name)
{
    INDEXED_ITEM_FOREACH (item, volumes, BY_OWNER_NAME, name)
        if (item->record->kind == ITEM_VOLUME && str_eq(item->record->owner.namespace, namespace))
            return true;
    return false;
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

void volumes_observe(struct volumes *volumes, struct volumes_observer observer)
{
    volumes->observer = observer;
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
