// Deleting items so that they can be had back: each is renamed into the directory of kept items.
#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "store/moves.h"
#include "volume/backend/backend.h"
#include "volume/ops/delete.h"

// A schedule's note counts for this long, in case its deletion of the object never happens.
enum { PRUNED_MS = 10 * 60 * 1000 };

struct undoable_deletion {
    struct operation operation;
    size_t count;
    struct record *records;
    struct move *moves;
    struct pool **pools;
    bool has_snapshots; // of a volume; kept ones and replaced data count too
};

void snapshot_note_pruned(struct volumes *volumes, const char *id)
{
    struct item *item = item_find(volumes, ITEM_SNAPSHOT, id);
    if (item)
        item->pruned_ms = clock_steady_ms();
}

// Without an owner's name, nobody could ask for it back.
static bool is_worth_keeping(const struct volumes *volumes, const struct item *item)
{
    const struct record *record = item->record;
    bool was_pruned = item->pruned_ms && clock_steady_ms() - item->pruned_ms < PRUNED_MS;
    return kept_duration_ms(volumes, record) > 0 && !was_pruned && !record->ephemeral &&
           !record->provisional && !record->disposable && !str_empty(record->owner.name);
}

static bool has_snapshots(const struct volumes *volumes, const char *volume_id)
{
    LIST_FOREACH (struct kept_item, kept, volumes_kept(volumes))
        if (str_eq(kept->kind == KEPT_SNAPSHOT ? kept->record->source_id : kept->record->id,
                   volume_id))
            return true;
    return volumes_newest_snapshot(volumes, volume_id) != NULL;
}

static int deletion_begin(struct operation *operation, struct err *err)
{
    struct undoable_deletion *deletion = (struct undoable_deletion *)operation;
    struct volumes *volumes = operation->volumes;
    struct arena *arena = &operation->arena;
    const struct lock_request *held = &operation->request;
    const struct deletion_stamp stamp = kept_new_stamp(volumes, held->count);
    deletion->records = arena_alloc(arena, held->count * sizeof *deletion->records);
    deletion->moves = arena_alloc(arena, held->count * sizeof *deletion->moves);
    deletion->pools = arena_alloc(arena, held->count * sizeof *deletion->pools);
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++) {
        const struct item *item = item_require(volumes, lock->kind, lock->id, err);
        if (!item && err->code != -ENOENT)
            return err_code(err);
        if (!item)
            continue;
        deletion->pools[deletion->count] = item->pool;
        deletion->records[deletion->count] = record_copy(arena, item->record);
        deletion->moves[deletion->count++] =
            (struct move){.from = store_item_path(arena, lock->kind, lock->id),
                          .to = is_worth_keeping(volumes, item)
                                    ? kept_path(arena, &stamp, (enum kept_kind)lock->kind, lock->id)
                                    : NULL};
    }
    if (deletion->count)
        operation->record = deletion->records[0];
    deletion->has_snapshots = has_snapshots(volumes, operation->subject.id);
    return 0;
}

static bool was_never_written(const struct undoable_deletion *deletion)
{
    const struct operation *operation = &deletion->operation;
    const struct record *volume = &operation->record;
    struct err ignored;
    if (volume->source_id || deletion->has_snapshots || !backend_of(volume)->is_blank)
        return false;
    auto_close int data_fd = store_open_data(&operation->pool->store, volume, O_RDONLY, &ignored);
    return data_fd >= 0 && backend_of(volume)->is_blank(volume, data_fd);
}

static int deletion_run(struct operation *operation, struct err *err)
{
    struct undoable_deletion *deletion = (struct undoable_deletion *)operation;
    const struct store *store = &operation->pool->store;
    bool is_volume = operation->subject.kind == ITEM_VOLUME;
    // An earlier attempt may have moved them and then failed to flush.
    if (deletion->count == 0)
        return store_flush(store, operation->subject.kind, err);
    if (deletion->count == 1 &&
        (!deletion->moves->to || (is_volume && was_never_written(deletion))))
        return delete_unless_mounted(operation, err);
    if (is_volume && delete_detach_devices(operation, &operation->record, err) < 0)
        return err_code(err);

    int r = moves_make_by_pool(deletion->pools, deletion->moves, deletion->count, true, err);
    for (size_t i = 0; i < deletion->count; i++)
        if (deletion->moves[i].is_done)
            operation_report_in(operation, deletion->pools[i], ITEM_REMOVED, &deletion->records[i]);
    return r;
}

static void deletion_end(struct operation *operation)
{
    const struct undoable_deletion *deletion = (struct undoable_deletion *)operation;
    for (size_t i = 0; i < deletion->count; i++)
        if (deletion->moves[i].is_done && deletion->moves[i].to)
            kept_add(deletion->pools[i], deletion->moves[i].to, &deletion->records[i]);
}

static const struct operation_type deleting_undoably = {"delete", sizeof(struct undoable_deletion),
                                                        deletion_begin, deletion_run, deletion_end};

static void start(struct volumes *volumes, enum item_kind kind, const char *const *ids,
                  struct volume_waiter waiter)
{
    struct operation *operation =
        operation_new(volumes, &deleting_undoably, (struct lock){kind, ids[0], ACCESS_DELETE});
    for (const char *const *id = ids + 1; *id; id++)
        operation_add_lock(operation, (struct lock){kind, *id, ACCESS_DELETE});
    operation->inputs = json_text(&operation->arena, json_new_strings(&operation->arena, ids));
    operation_start(operation, (struct waiter){.for_record = waiter});
}

void volume_delete_undoably(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    start(volumes, ITEM_VOLUME, (const char *const[]){id, NULL}, waiter);
}

void snapshots_delete_undoably(struct volumes *volumes, const char *const *ids,
                               struct volume_waiter waiter)
{
    start(volumes, ITEM_SNAPSHOT, ids, waiter);
}
