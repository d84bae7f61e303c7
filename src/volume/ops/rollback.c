// A rollback is a restore whose draft changes places with the volume's directory. The old directory
// is kept, so undoing the rollback is one more exchange. The volumes of a group change together.
#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "store/moves.h"
#include "volume/backend/size.h"
#include "volume/health.h"
#include "volume/ops/delete.h"
#include "volume/ops/transfer_parts.h"
#include "volume/space.h"
#include "volume/survey.h"

struct member {
    const char *volume_id;
    const char *source;     // the id of a snapshot, or the path of replaced data
    struct kept_item *kept; // that data, once it is reserved
    struct record before, *after;
    int64_t exchange_id;
    const char *new_path,
        *kept_path; // where the data comes from, and where the old goes, if anywhere
};

struct rollback {
    struct operation operation;
    struct member *members;
    struct build *builds;
    size_t count;
    struct transfer *transfer;
    bool is_done;
};

static struct rollback *rollback_new(struct volumes *volumes, const struct operation_type *type,
                                     const char *volume_id, size_t most_members)
{
    struct rollback *rollback =
        operation_new(volumes, type, (struct lock){ITEM_VOLUME, volume_id, ACCESS_REPLACE});
    struct arena *arena = &rollback->operation.arena;
    rollback->members = arena_alloc(arena, most_members * sizeof *rollback->members);
    rollback->builds = arena_alloc(arena, most_members * sizeof *rollback->builds);
    return rollback;
}

static void add_member(struct rollback *rollback, const char *volume_id, const char *source)
{
    struct operation *operation = &rollback->operation;
    operation_add_lock(operation, (struct lock){ITEM_VOLUME, volume_id, ACCESS_REPLACE});
    rollback->members[rollback->count++] =
        (struct member){.volume_id = arena_strdup(&operation->arena, volume_id),
                        .source = arena_strdup(&operation->arena, source)};
}

// Loads the volumes, and says where the data of each is to be kept.
static int plan_exchanges(struct rollback *rollback, struct err *err)
{
    struct operation *operation = &rollback->operation;
    struct arena *arena = &operation->arena;
    const struct deletion_stamp stamp = kept_new_stamp(operation->volumes, rollback->count);
    for (size_t i = 0; i < rollback->count; i++) {
        struct member *member = &rollback->members[i];
        const struct item *volume =
            item_require(operation->volumes, ITEM_VOLUME, member->volume_id, err);
        if (!volume)
            return err_code(err);
        if (volume->pool != operation->pool)
            return err_set(err, -EINVAL,
                           "the group's volumes are in several pools, and cannot change as one; "
                           "stop all their pods, and roll each back with --alone");
        member->before = record_copy(arena, volume->record);
        if (i == 0 || backend_of(volume->record)->uses_loop_devices)
            operation->record = member->before;
        member->kept_path = kept_path(arena, &stamp, KEPT_REPLACED_DATA, member->volume_id);
        member->exchange_id = (int64_t)random_between(1, INT64_C(1) << 52);
    }
    return 0;
}

static int detach_all(struct rollback *rollback, struct err *err)
{
    for (size_t i = 0; i < rollback->count; i++) {
        const struct record *volume = &rollback->members[i].before;
        if (delete_detach_devices(&rollback->operation, volume, err) < 0)
            return rollback->count > 1 ? err_wrap(err, "volume %s", volume->id) : err_code(err);
    }
    return 0;
}

static int exchange_all(struct rollback *rollback, struct err *err)
{
    struct operation *operation = &rollback->operation;
    struct move *moves = arena_alloc(&operation->arena, 2 * rollback->count * sizeof *moves);
    size_t count = 0;
    for (size_t i = 0; i < rollback->count; i++) {
        const struct member *member = &rollback->members[i];
        moves[count++] =
            (struct move){.from = member->new_path,
                          .to = store_item_path(&operation->arena, ITEM_VOLUME, member->volume_id),
                          .exchange_id = member->exchange_id};
        if (member->kept_path)
            moves[count++] = (struct move){.from = member->new_path, .to = member->kept_path};
    }
    if (store_move(&operation->pool->store, moves, count, err) < 0)
        return err_code(err);
    rollback->is_done = true;
    for (size_t i = 0; i < rollback->count; i++)
        operation_report(operation, ITEM_STORED, rollback->members[i].after);
    return 0;
}

static void rollback_end(struct operation *operation)
{
    const struct rollback *rollback = (struct rollback *)operation;
    for (size_t i = 0; i < rollback->count; i++) {
        const struct member *member = &rollback->members[i];
        if (member->kept)
            member->kept->is_being_restored = false;
        survey_note_change(operation->volumes, member->volume_id);
        if (!rollback->is_done)
            continue;
        if (member->kept)
            kept_forget(member->kept);
        if (member->kept_path)
            kept_add(operation->pool, member->kept_path, &member->before);
        health_note_mount(operation->volumes, member->volume_id, false);
    }
}

static int plan_restore(struct rollback *rollback, size_t index, struct err *err)
{
    struct operation *operation = &rollback->operation;
    struct member *member = &rollback->members[index];
    struct item_plan plan = {
        .record = member->before,
        .pool = operation->pool,
        .source = item_require(operation->volumes, ITEM_SNAPSHOT, member->source, err)};
    if (!plan.source)
        return err_code(err);
    const struct record *snapshot = plan.source->record;
    if (!str_eq(snapshot->source_id, plan.record.id) || !backend_is_same(snapshot, &plan.record))
        return err_set(err, -EINVAL,
                       "snapshot %s is not one of volume %s; restore it into a new claim instead",
                       snapshot->id, plan.record.id);
    plan.record.filesystem_bytes = snapshot->filesystem_bytes;
    plan.record.shared_bytes = 0;
    plan.record.project_id = 0;
    plan.record.limited = false;
    plan.record.exchange_id = member->exchange_id;
    build_prepare_member(operation, &plan, &rollback->builds[index]);
    member->after = rollback->builds[index].record;
    if (kept_duration_ms(operation->volumes, &plan.record) == 0)
        member->kept_path = NULL;
    return 0;
}

// The old data keeps its space until the new is in place.
static int book_space(struct rollback *rollback, struct err *err)
{
    int64_t bytes = 0;
    for (const struct member *member = rollback->members;
         member < rollback->members + rollback->count; member++) {
        if (!backend_of(member->after)->is_preallocated)
            continue;
        bytes += record_stored_bytes(member->after);
        if (member->kept)
            bytes -= record_stored_bytes(member->kept->record);
        if (space_admit(rollback->operation.pool, member->after, bytes, SPACE_RESCUE, err) < 0)
            return err_code(err);
    }
    space_book(operation_involve(&rollback->operation, rollback->operation.pool), MAX(bytes, 0),
               SPACE_RESCUE);
    return 0;
}

static int rollback_begin(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    int r = plan_exchanges(rollback, err);
    for (size_t i = 0; r == 0 && i < rollback->count; i++)
        r = plan_restore(rollback, i, err);
    return r < 0 ? r : book_space(rollback, err);
}

static int rollback_run(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    if (detach_all(rollback, err) < 0)
        return err_code(err);
    transfer_enter_phase(rollback->transfer, "copying", 0);
    struct draft *drafts;
    int r = build_drafts(operation, rollback->builds, rollback->count, &drafts, err);
    for (size_t i = 0; r == 0 && i < rollback->count; i++)
        r = draft_seal(&drafts[i], rollback->members[i].after, &operation->pool->store, err);
    for (size_t i = 0; r == 0 && i < rollback->count; i++)
        rollback->members[i].new_path = draft_take_path(&operation->arena, &drafts[i]);
    if (r == 0)
        r = exchange_all(rollback, err);
    build_end_drafts(rollback->builds, drafts, rollback->count);
    operation->left_trash = true;
    return r;
}

void volumes_roll_back(struct volumes *volumes, const char *const *volume_ids,
                       const char *const *snapshot_ids, struct transfer *transfer,
                       struct volume_waiter waiter)
{
    static const struct operation_type rolling_back = {"roll back", sizeof(struct rollback),
                                                       rollback_begin, rollback_run, rollback_end};
    struct rollback *rollback =
        rollback_new(volumes, &rolling_back, volume_ids[0], strv_length(volume_ids));
    for (size_t i = 0; volume_ids[i]; i++) {
        add_member(rollback, volume_ids[i], snapshot_ids[i]);
        operation_add_lock(&rollback->operation,
                           (struct lock){ITEM_SNAPSHOT, snapshot_ids[i], ACCESS_COPY});
    }
    rollback->transfer = transfer;
    transfer_start(&rollback->operation, transfer, waiter);
}

// The volume keeps its claim and its size, and takes from the old record what describes the data.
static int plan_undo(struct rollback *rollback, size_t index, struct err *err)
{
    struct operation *operation = &rollback->operation;
    struct member *member = &rollback->members[index];
    if (!member->kept)
        member->kept = kept_require(operation->volumes, member->source, err);
    if (!member->kept)
        return err_code(err);
    member->kept->is_being_restored = true;
    operation_involve(operation, member->kept->pool);
    if (member->kept->pool != operation->pool)
        return err_set(err, -EINVAL,
                       "its earlier data is kept in pool %s; move the volume back there first",
                       member->kept->pool->settings.name);
    const struct record *old = member->kept->record;
    if (old->created_ns != member->before.created_ns)
        return err_set(err, -ENOENT, "what is kept is of an earlier volume with the id %s",
                       old->id);
    struct record *after = member->after = ARENA_NEW(&operation->arena, struct record);
    *after = member->before;
    after->filesystem_bytes = old->filesystem_bytes;
    after->shared_bytes = old->shared_bytes;
    after->project_id = old->project_id;
    after->limited = old->limited;
    after->exchange_id = member->exchange_id;
    member->new_path = member->source;
    return 0;
}

static int undo_begin(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    int r = plan_exchanges(rollback, err);
    for (size_t i = 0; r == 0 && i < rollback->count; i++)
        r = plan_undo(rollback, i, err);
    return r < 0 ? r : book_space(rollback, err);
}

// The volume may have been expanded since its rollback.
static int ready_replaced_data(struct operation *operation, const struct member *member,
                               struct err *err)
{
    const struct store *store = &operation->pool->store;
    struct record *volume = member->after;
    auto_close int data_fd =
        kept_open_data(store, member->source, volume->type->is_file ? O_RDWR : O_RDONLY, err);
    if (data_fd < 0 || backend_of(volume)->grow(operation, volume, data_fd, err) < 0)
        return err_code(err);
    return kept_update(store, member->source, volume, err);
}

static int undo_run(struct operation *operation, struct err *err)
{
    struct rollback *rollback = (struct rollback *)operation;
    int r = detach_all(rollback, err);
    for (size_t i = 0; r == 0 && i < rollback->count; i++)
        r = ready_replaced_data(operation, &rollback->members[i], err);
    return r < 0 ? r : exchange_all(rollback, err);
}

void volume_undo_rollback(struct volumes *volumes, const struct kept_item *const *replaced,
                          struct volume_waiter waiter)
{
    static const struct operation_type undoing = {"undo the rollback of", sizeof(struct rollback),
                                                  undo_begin, undo_run, rollback_end};
    size_t count = 1;
    while (replaced[count])
        count++;
    struct rollback *rollback = rollback_new(volumes, &undoing, (*replaced)->record->id, count);
    struct operation *operation = &rollback->operation;
    for (; *replaced; replaced++)
        add_member(rollback, (*replaced)->record->id, (*replaced)->path);
    operation->inputs = arena_printf(&operation->arena, "%p", (void *)operation);
    operation->needs_space = true;
    operation->lane = JOB_LONG;
    operation_start(operation, (struct waiter){.for_record = waiter});
}
