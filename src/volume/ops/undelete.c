// The two things that a person can do with kept items: bring them back, or erase them now.
#include "base/log.h"
#include "base/str.h"
#include "store/moves.h"
#include "volume/operation.h"
#include "volume/ops/delete.h"

struct target {
    struct kept_item *kept; // for the loop alone; NULL until `begin` has reserved it
    const char *path;
    struct record record;
};

struct kept_operation {
    struct operation operation;
    struct target *targets;
    struct move *moves;  // one for each
    struct pool **pools; // likewise
    size_t count;
    struct record_owner claim;
};

static struct kept_operation *kept_operation_new(struct volumes *volumes,
                                                 const struct operation_type *type,
                                                 const struct kept_item *const *items,
                                                 enum access access)
{
    const struct record *first = items[0]->record;
    struct kept_operation *work =
        operation_new(volumes, type, (struct lock){first->kind, first->id, access});
    struct arena *arena = &work->operation.arena;
    while (items[work->count])
        work->count++;
    work->targets = arena_alloc(arena, work->count * sizeof *work->targets);
    work->moves = arena_alloc(arena, work->count * sizeof *work->moves);
    work->pools = arena_alloc(arena, work->count * sizeof *work->pools);
    work->operation.wanted_pool = items[0]->pool;
    for (size_t i = 0; i < work->count; i++)
        work->targets[i] = (struct target){.path = arena_strdup(arena, items[i]->path),
                                           .record = record_copy(arena, items[i]->record)};
    work->operation.inputs = arena_printf(arena, "%p", (void *)work);
    return work;
}

static void release_targets(struct operation *operation)
{
    const struct kept_operation *work = (struct kept_operation *)operation;
    for (size_t i = 0; i < work->count && work->targets[i].kept; i++) {
        struct kept_item *kept = work->targets[i].kept;
        kept->is_being_restored = kept->is_being_erased = false;
        if (work->moves[i].is_done)
            kept_forget(kept);
    }
}

static int reserve(struct kept_operation *work, struct target *target, struct err *err)
{
    target->kept = kept_require(work->operation.volumes, target->path, err);
    if (!target->kept)
        return err_code(err);
    work->pools[target - work->targets] =
        operation_involve(&work->operation, target->kept->pool)->pool;
    return 0;
}

static int undelete_begin(struct operation *operation, struct err *err)
{
    struct kept_operation *work = (struct kept_operation *)operation;
    for (struct target *target = work->targets; target < work->targets + work->count; target++) {
        const struct record *record = &target->record;
        if (item_find(operation->volumes, record->kind, record->id))
            return err_set(err, -EEXIST, "the store has another %s %s by now",
                           item_kind_name(record->kind), record->id);
        if (volumes_refuse_unreadable(operation->volumes, record->kind, record->id, err) < 0 ||
            reserve(work, target, err) < 0)
            return err_code(err);
        target->kept->is_being_restored = true;
    }
    return 0;
}

// Reads the whole record, and corrects it where it has to be.
static int prepare_record(struct kept_operation *work, struct target *target, struct err *err)
{
    const struct store *store = &work->pools[target - work->targets]->store;
    struct record record;
    if (kept_read(store, target->path, &work->operation.arena, &record, err) < 0)
        return err_wrap(err, "%s", target->path);
    record.kind = target->record.kind;
    record.id = target->record.id;
    // At the next start, a snapshot without a sequence would pass for the newest.
    bool lacks_sequence = record.kind == ITEM_SNAPSHOT && !record.sequence;
    if (lacks_sequence)
        record.sequence = target->record.assumed_sequence ? target->record.assumed_sequence : 1;
    bool changes_claim = record.kind == ITEM_VOLUME && work->claim.name;
    if (changes_claim) {
        record.owner.namespace = work->claim.namespace;
        record.owner.name = work->claim.name;
    }
    bool was_released = record.released;
    record.released = false;
    target->record = record;
    return lacks_sequence || changes_claim || was_released
               ? kept_update(store, target->path, &record, err)
               : 0;
}

static int undelete_run(struct operation *operation, struct err *err)
{
    struct kept_operation *work = (struct kept_operation *)operation;
    for (size_t i = 0; i < work->count; i++) {
        struct target *target = &work->targets[i];
        if (prepare_record(work, target, err) < 0)
            return err_code(err);
        work->moves[i] = (struct move){
            .from = target->path,
            .to = store_item_path(&operation->arena, target->record.kind, target->record.id)};
    }
    int r = moves_make_by_pool(work->pools, work->moves, work->count, false, err);
    for (size_t i = 0; i < work->count; i++)
        if (work->moves[i].is_done)
            operation_report_in(operation, work->pools[i], ITEM_STORED, &work->targets[i].record);
    return r;
}

static void undelete_end(struct operation *operation)
{
    const struct kept_operation *work = (struct kept_operation *)operation;
    release_targets(operation);
    for (size_t i = 0; i < work->count; i++) {
        const struct record *record = &work->targets[i].record;
        if (!work->moves[i].is_done)
            continue;
        log_info("undeleted %s %s", item_kind_name(record->kind), record->id);
        survey_note_change(operation->volumes, record->id);
    }
}

void kept_undelete(struct volumes *volumes, const struct kept_item *const *items,
                   const struct record_owner *claim, struct volume_waiter waiter)
{
    static const struct operation_type undeleting = {"undelete", sizeof(struct kept_operation),
                                                     undelete_begin, undelete_run, undelete_end};
    struct kept_operation *work = kept_operation_new(volumes, &undeleting, items, ACCESS_CREATE);
    work->claim = record_owner_copy(&work->operation.arena, claim);
    for (size_t i = 1; i < work->count; i++)
        operation_add_lock(&work->operation, (struct lock){items[i]->record->kind,
                                                           items[i]->record->id, ACCESS_CREATE});
    operation_start(&work->operation, (struct waiter){.for_record = waiter});
}

static int erase_begin(struct operation *operation, struct err *err)
{
    struct kept_operation *work = (struct kept_operation *)operation;
    for (struct target *target = work->targets; target < work->targets + work->count; target++) {
        if (reserve(work, target, err) < 0)
            return err_code(err);
        target->kept->is_being_erased = true;
    }
    return 0;
}

static int erase_run(struct operation *operation, struct err *err)
{
    struct kept_operation *work = (struct kept_operation *)operation;
    operation->left_trash = true;
    for (size_t i = 0; i < work->count; i++)
        work->moves[i].from = work->targets[i].path;
    return moves_make_by_pool(work->pools, work->moves, work->count, true, err);
}

// A volume of that id may be in use, so this takes the lock that holds nothing up.
void kept_erase(struct volumes *volumes, const struct kept_item *const *items,
                struct volume_waiter waiter)
{
    static const struct operation_type erasing = {"erase deleted", sizeof(struct kept_operation),
                                                  erase_begin, erase_run, release_targets};
    operation_start(&kept_operation_new(volumes, &erasing, items, ACCESS_RECORD)->operation,
                    (struct waiter){.for_record = waiter});
}
