#include "volume/usage.h"

#include <stdio.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "volume/backend/backend.h"
#include "volume/health.h"
#include "volume/operation.h"
#include "volume/space.h"

// The result of a walk is kept the longer, the more it cost.
enum { KEEP_LEAST_MS = 10 * 1000, KEEP_PER_INODE_MS = 50, KEEP_MOST_MS = 15 * 60 * 1000 };

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

bool usage_is_stale(const struct item *volume)
{
    return !backend_of(volume->record)->is_preallocated &&
           clock_steady_ms() >= volume->usage_expires_ms;
}

bool usage_needs_walk(const struct item *volume)
{
    return usage_is_stale(volume) &&
           !limit_counts_all(&volume->pool->disk->facts.limits, volume->record);
}

static int begin_without_walk(struct operation *operation, struct err *err)
{
    struct measurement *measurement = (struct measurement *)operation;
    const struct record *volume = &operation->record;
    const struct item *item = operation_load(operation, err);
    if (!item)
        return err_code(err);
    if (measurement->path && measurement->path[0] != '/')
        return measurement_refuse_path(measurement, err);
    measurement->usage = (struct volume_usage){.total_bytes = volume->bytes,
                                               .used_bytes = item->used_bytes,
                                               .used_inodes = item->used_inodes};
    return 0;
}

static int measuring_begin(struct operation *operation, struct err *err)
{
    struct measurement *measurement = (struct measurement *)operation;
    if (begin_without_walk(operation, err) < 0)
        return err_code(err);
    measurement->walk =
        usage_needs_walk(item_find(operation->volumes, ITEM_VOLUME, operation->record.id));
    if (measurement->walk)
        operation->lane = JOB_BACKGROUND;
    return 0;
}

static int measuring_run(struct operation *operation, struct err *err)
{
    struct measurement *measurement = (struct measurement *)operation;
    const struct store *store = &operation->pool->store;
    struct statvfs space;
    auto_close int data_fd = store_open_data(store, &operation->record, O_RDONLY, err);
    if (data_fd == -EUCLEAN || data_fd == -EIO) {
        measurement_report(measurement, "its data is missing or unreadable: %.200s", err->msg);
        return 0;
    }
    if (data_fd < 0)
        return data_fd;
    if (fstatvfs(store->root_fd, &space) < 0)
        return err_sys(err, "look at the store's filesystem");
    int r = backend_of(&operation->record)->measure(measurement, data_fd, err);
    struct err damage;
    if (health_require_whole(&operation->record, data_fd, &damage) < 0)
        measurement_report(measurement, "%.250s", damage.msg);
    if (space.f_flag & ST_RDONLY)
        measurement_report(measurement, "the store's filesystem is read-only");
    return r;
}

static void measuring_end(struct operation *operation)
{
    const struct measurement *measurement = (struct measurement *)operation;
    struct item *item = item_find(operation->volumes, ITEM_VOLUME, operation->record.id);
    if (!item || item->record->created_ns != operation->record.created_ns)
        return;
    if (operation->err.code == 0 && (measurement->fault || item->health))
        health_of(item)->measured_fault = measurement->fault;
    if (!measurement->found)
        return;
    space_count(item, -1);
    item->used_bytes = measurement->usage.used_bytes;
    space_count(item, 1);
    item->used_inodes = measurement->usage.used_inodes;
    item->usable_bytes = measurement->usage.total_bytes;
    if (backend_of(item->record)->is_preallocated) {
        // As df has it: a filesystem keeps some free blocks that no pod can have.
        item->usable_bytes = item->used_bytes + measurement->usage.available_bytes;
        health_of(item)->size_bytes = operation->record.bytes;
        item->health->available_inodes = measurement->usage.available_inodes;
    }
    if (measurement->walk && !item->wants_survey)
        item->usage_expires_ms =
            clock_steady_ms() +
            least(KEEP_LEAST_MS + item->used_inodes * KEEP_PER_INODE_MS, KEEP_MOST_MS);
}

static const struct operation_type measuring_type = {"measure", sizeof(struct measurement),
                                                     measuring_begin, measuring_run, measuring_end};

// Operations join only within one type, so a quick measurement never joins a walk.
static const struct operation_type quick_type = {"measure", sizeof(struct measurement),
                                                 begin_without_walk, measuring_run, measuring_end};

static void start_measuring(struct volumes *volumes, const struct operation_type *type,
                            const char *id, const char *path, usage_done_fn *done, void *context)
{
    const struct record *volume = volumes_find(volumes, ITEM_VOLUME, id);
    enum access access =
        volume && backend_of(volume)->uses_loop_devices ? ACCESS_INSPECT : ACCESS_WALK;
    struct measurement *measurement =
        operation_new(volumes, type, (struct lock){ITEM_VOLUME, id, access});
    struct operation *operation = &measurement->operation;
    operation->inputs = measurement->path = arena_strdup(&operation->arena, path);
    operation->usage = &measurement->usage;
    operation_start(operation, (struct waiter){.for_usage = done, .for_record.context = context});
}

void volume_measure(struct volumes *volumes, const char *id, const char *path, usage_done_fn *done,
                    void *context)
{
    start_measuring(volumes, &measuring_type, id, path, done, context);
}

bool usage_measure_quickly(struct volumes *volumes, const struct record *volume,
                           usage_done_fn *done, void *context)
{
    const struct lock inspection = {ITEM_VOLUME, volume->id, ACCESS_INSPECT};
    bool possible = backend_of(volume)->is_preallocated
                        ? volume->type->has_filesystem && !operations_block(volumes, inspection)
                        : volume->limited || volume->project_id;
    if (possible)
        start_measuring(volumes, &quick_type, volume->id, NULL, done, context);
    return possible;
}

struct full_measuring {
    struct volumes *volumes;
    struct arena arena;
    const char **next_id;
    struct err err;
    void (*done)(void *context, const struct err *err);
    void *context;
};

static void measure_next(void *context, const struct volume_usage *usage, const struct err *err)
{
    (void)usage;
    struct full_measuring *all = context;
    if (err && err->code != -ENOENT)
        all->err = *err;
    if (*all->next_id && !all->volumes->stopping) {
        struct item *item = item_find(all->volumes, ITEM_VOLUME, *all->next_id);
        if (item)
            item->usage_expires_ms = 0;
        volume_measure(all->volumes, *all->next_id++, NULL, measure_next, all);
        return;
    }
    all->done(all->context, all->err.code ? &all->err : NULL);
    arena_free(&all->arena);
    free(all);
}

void usage_measure_all(struct disk *disk, void (*done)(void *context, const struct err *err),
                       void *context)
{
    struct volumes *volumes = disk->volumes;
    const struct map *items = &volumes->items[ITEM_VOLUME];
    struct full_measuring *all = xmalloc(sizeof *all);
    *all = (struct full_measuring){.volumes = volumes, .done = done, .context = context};
    const char **id = all->next_id = arena_alloc(&all->arena, (items->count + 1) * sizeof *id);
    MAP_FOREACH (const struct item, item, items)
        if (item->pool->disk == disk && !backend_of(item->record)->is_preallocated)
            *id++ = arena_strdup(&all->arena, item->record->id);
    measure_next(all, NULL, NULL);
}

bool volume_last_fill(const struct volumes *volumes, const char *id, struct volume_fill *ret)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, id);
    if (!item || item->usable_bytes == 0)
        return false;
    bool is_preallocated = backend_of(item->record)->is_preallocated;
    *ret = (struct volume_fill){item->used_bytes,
                                is_preallocated ? item->usable_bytes : item->record->bytes};
    return !is_preallocated || (item->health && item->health->size_bytes == item->record->bytes);
}
