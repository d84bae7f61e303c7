// Moving a volume and its snapshots to another pool, under the same ids.
//
// The snapshots are copied first, and then the volume while its pods run. The move then waits for
// the pods to stop, and lets no new one mount the volume. Meanwhile it asks for its locks again and
// again, so that snapshots can be taken and deleted. Once no pod is left it takes all the items for
// itself, copies what has changed, and hands over as arrivals.c describes.
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "host/mount/mount.h"
#include "store/moves.h"
#include "tree/usage.h"
#include "volume/backend/backend.h"
#include "volume/ops/arrivals.h"
#include "volume/ops/build.h"
#include "volume/ops/delete.h"
#include "volume/ops/transfer_parts.h"

enum {
    LOOK_EVERY_MS = 200,
    // The wait for another pass doubles, so that a move that is left waiting wears no flash.
    FIRST_CATCH_UP_MS = 60 * 1000,
};

// One item on its way.
struct member {
    struct record record; // of the copy
    struct build build;
    struct draft draft;
    bool is_wanted; // false for a snapshot that has been deleted or moved since
    bool is_copied;
    struct list_link link;
};

struct volume_move {
    struct operation operation;
    struct transfer *transfer;
    struct pool *target;
    struct member volume;
    struct list snapshots; // oldest first
    int64_t catch_up_ms;

    // What the worker asks of the loop.
    struct loop_call call;
    enum access access;
    struct arena locks;
    struct err failure;
};

static const struct store *store_of(const struct member *member)
{
    return &member->build.source_pool->store;
}

// Its quota and its shared blocks stay behind.
static void describe_copy(struct volume_move *move, struct member *member, const struct item *item)
{
    struct record copy = record_copy(&move->operation.arena, item->record);
    member->build.source = copy;
    copy.sequence = record_sequence(&copy);
    copy.project_id = member->record.project_id;
    copy.limited = false;
    copy.shared_bytes = MIN(copy.shared_bytes, member->record.shared_bytes);
    member->record = copy;
}

static void plan_member(struct volume_move *move, struct member *member, const struct item *item)
{
    *member = (struct member){
        .build = {.record = &member->record,
                  .source_pool = item->pool,
                  .booking = &move->operation.second_booking,
                  .source_bytes = MAX(record_stored_bytes(item->record), item->used_bytes),
                  .max_pause_ms = INT32_MAX,
                  .progress = &move->transfer->control.done_bytes},
        .draft.fd = -1};
    describe_copy(move, member, item);
}

static struct member *find_snapshot(const struct volume_move *move, const struct record *snapshot)
{
    LIST_FOREACH (struct member, member, &move->snapshots)
        if (str_eq(member->record.id, snapshot->id) &&
            member->record.created_ns == snapshot->created_ns)
            return member;
    return NULL;
}

// Any other copy of the item could later be taken for this move's.
static int refuse_unsettled(const struct volume_move *move, const struct record *record,
                            struct err *err)
{
    const struct volumes *volumes = move->operation.volumes;
    const struct pool *pool = item_in_roster(volumes, record->kind, record->id);
    const struct arrival *arrival = arrivals_find(volumes, NULL, record->kind, record->id);
    if (!pool && !arrival)
        return item_refuse_damaged(volumes, record->kind, record->id, err);
    return err_set(err, -EBUSY,
                   "an earlier move has left a copy of %s in pool %s; see `orlop status`, and try "
                   "again when that pool works",
                   record->id, (pool ? pool : arrival->pool)->settings.name);
}

static bool holds_lock(const struct operation *operation, const struct record *snapshot)
{
    const struct lock wanted = {ITEM_SNAPSHOT, snapshot->id, ACCESS_COPY};
    for (size_t i = 0; i < operation->request.count; i++)
        if (lock_is_on_same_item(&operation->request.locks[i], &wanted))
            return true;
    return false;
}

// Those that lie where the volume does. Others, which an undelete has put back, stay in their pool.
static const struct record **snapshots_to_move(const struct volume_move *move, struct arena *arena)
{
    return pool_snapshots_of(move->volume.build.source_pool, move->operation.subject.id, arena);
}

// Returns 1, or 0 if there is a snapshot that it has no lock on.
static int review(struct volume_move *move, struct err *err)
{
    struct operation *operation = &move->operation;
    const struct record *before = &move->volume.build.source;
    const struct item *volume = item_require(operation->volumes, ITEM_VOLUME, before->id, err);
    if (!volume || pool_require(move->target, err) < 0 ||
        refuse_unsettled(move, volume->record, err) < 0)
        return err_code(err);
    if (volume->pool->watch.findings.stale_volumes &&
        strv_contains(volume->pool->watch.findings.stale_volumes, before->id))
        return err_set(err, -EBUSY,
                       "its pods have it from before its pool went away; delete those pods, and "
                       "move it again");
    const struct record *now = volume->record;
    if (volume->pool != move->volume.build.source_pool || now->created_ns != before->created_ns ||
        now->exchange_id != before->exchange_id ||
        record_most_bytes(now) != record_most_bytes(before))
        return err_set(err, -EAGAIN, "it was expanded or rolled back meanwhile; move it again");
    LIST_FOREACH (struct member, member, &move->snapshots)
        member->is_wanted = false;
    for (const struct record **each = snapshots_to_move(move, &move->locks); *each; each++) {
        if (!holds_lock(operation, *each))
            return 0;
        if (refuse_unsettled(move, *each, err) < 0)
            return err_code(err);
        struct member *member = find_snapshot(move, *each);
        if (!member) {
            member = ARENA_NEW(&operation->arena, struct member);
            plan_member(move, member, item_find(operation->volumes, ITEM_SNAPSHOT, (*each)->id));
            list_append(&move->snapshots, &member->link);
        }
        member->is_wanted = true;
    }
    return 1;
}

static void answer_worker(void *context)
{
    struct volume_move *move = context;
    jobs_answer(move->operation.jobs, &move->call);
}

static void book_for_snapshots(void *context)
{
    struct volume_move *move = context;
    space_book(&move->operation.second_booking, 0, SPACE_ORDINARY);
    answer_worker(move);
}

static void relock(struct loop_call *call);

static void on_locked(struct operation *operation)
{
    struct volume_move *move = (struct volume_move *)operation;
    int r = review(move, &move->failure);
    bool has_more_to_copy = false;
    LIST_FOREACH (struct member, member, &move->snapshots)
        has_more_to_copy |= member->is_wanted && !member->is_copied;
    if (r == 0)
        relock(&move->call);
    else if (r > 0 && has_more_to_copy)
        free_space_refresh(move->target->disk, book_for_snapshots, move);
    else
        answer_worker(move);
}

static void relock(struct loop_call *call)
{
    struct volume_move *move = CONTAINER_OF(call, struct volume_move, call);
    struct arena earlier = move->locks;
    move->locks = (struct arena){0};
    const struct record **snapshots = snapshots_to_move(move, &move->locks);
    const char *const *ids = strv_copy(&move->locks, records_ids(&move->locks, snapshots));
    size_t count = strv_length(ids);
    struct lock *locks = arena_alloc(&move->locks, (count + 1) * sizeof *locks);
    locks[0] = (struct lock){ITEM_VOLUME, move->operation.subject.id, move->access};
    for (size_t i = 0; i < count; i++)
        locks[i + 1] = (struct lock){ITEM_SNAPSHOT, ids[i], move->access};
    operation_relock(&move->operation, locks, count + 1, on_locked);
    arena_free(&earlier);
}

static int call_loop(struct volume_move *move, void (*run)(struct loop_call *call), struct err *err)
{
    move->call.run = run;
    move->failure.code = 0;
    jobs_call_loop(move->operation.jobs, &move->call);
    if (move->failure.code)
        *err = move->failure;
    return move->failure.code       ? err_code(err)
           : move->operation.cancel ? err_set(err, -ECANCELED, "cancelled")
                                    : 0;
}

static int take_locks(struct volume_move *move, enum access access, struct err *err)
{
    move->access = access;
    return call_loop(move, relock, err);
}

static int copy_member(struct volume_move *move, struct member *member, struct err *err)
{
    if (draft_begin(&move->target->store, &member->draft, err) < 0 ||
        build_make_data(&move->operation, &member->build, member->draft.fd, err) < 0)
        return err_code(err);
    member->is_copied = true;
    // A volume may have more snapshots than a process has descriptors.
    fd_close(&member->draft.fd);
    return 0;
}

// Each copy shares the unchanged files of the one before.
static int copy_new_snapshots(struct volume_move *move, enum access access, struct err *err)
{
    for (;;) {
        struct member *next = NULL, *previous = NULL;
        if (take_locks(move, access, err) < 0)
            return err_code(err);
        LIST_FOREACH (struct member, member, &move->snapshots) {
            if (member->is_copied && !next)
                previous = member;
            else if (member->is_wanted && !member->is_copied && !next)
                next = member;
        }
        if (!next)
            return 0;
        if (previous && backend_of(&next->record)->links_to_previous)
            next->build.previous_draft = previous->draft.name;
        if (copy_member(move, next, err) < 0)
            return err_wrap(err, "snapshot %s", next->record.id);
    }
}

// Returns 1 if a pod has it. Otherwise, with `unstage`, it is left without mounts and devices: the
// kubelet keeps a volume staged for the pod that comes next, and publishing stages it again.
static int is_in_use(struct volume_move *move, bool unstage, struct err *err)
{
    auto_arena struct arena arena = {0};
    const struct record *volume = &move->volume.build.source;
    const struct mount_entry **mounts;
    auto_close int data_fd = store_open_data(store_of(&move->volume), volume, O_RDONLY, err);
    if (data_fd < 0 || backend_of(volume)->find_mounts(data_fd, &arena, &mounts, err) < 0)
        return err_code(err);
    for (const struct mount_entry **each = mounts; *each; each++)
        if (!volume->type->has_filesystem || !str_eq((*each)->root, "/"))
            return 1;
    int r = 0;
    for (; unstage && r == 0 && *mounts; mounts++)
        r = mount_undo((*mounts)->path, err);
    if (unstage && r == 0)
        r = delete_detach_devices(&move->operation, volume, err);
    return r == -EBUSY ? 1 : r;
}

static void take_latest_records(struct loop_call *call)
{
    struct volume_move *move = CONTAINER_OF(call, struct volume_move, call);
    const struct volumes *volumes = move->operation.volumes;
    describe_copy(move, &move->volume, item_find(volumes, ITEM_VOLUME, move->volume.record.id));
    LIST_FOREACH (struct member, member, &move->snapshots)
        if (member->is_wanted)
            describe_copy(move, member, item_find(volumes, ITEM_SNAPSHOT, member->record.id));
    answer_worker(move);
}

// Returns 1 with all the items locked, and 0 if a pod has the volume.
static int try_to_take_over(struct volume_move *move, struct err *err)
{
    int r = copy_new_snapshots(move, ACCESS_COPY, err) < 0 ? err_code(err)
                                                           : is_in_use(move, false, err);
    if (r == 0)
        r = copy_new_snapshots(move, ACCESS_REPLACE, err) < 0 ? err_code(err)
                                                              : is_in_use(move, true, err);
    if (r != 0)
        return r < 0 ? r : 0;
    transfer_enter_phase(move->transfer, "finishing", 0);
    return call_loop(move, take_latest_records, err) < 0 ? err_code(err) : 1;
}

static int await_unmount(void *operation, struct err *err)
{
    struct volume_move *move = operation;
    move->operation.refuses_mounts = true;
    // What the copy has taken is no longer free, and must not count twice while this waits.
    struct tree_usage copy;
    if (tree_measure(move->volume.draft.fd, &move->operation.cancel, &copy, err) == 0)
        space_lower_claim(move->volume.build.booking, move->volume.build.source_bytes - copy.bytes);
    int64_t until_ms = clock_steady_ms() + move->catch_up_ms;
    move->catch_up_ms *= 2;
    for (;; usleep(LOOK_EVERY_MS * 1000)) {
        int r = try_to_take_over(move, err);
        if (r != 0)
            return r;
        transfer_enter_phase(move->transfer, MOVE_AWAITS_PODS, 0);
        if (clock_steady_ms() > until_ms)
            return take_locks(move, ACCESS_COPY, err);
    }
}

static int64_t bytes_to_copy(const struct volume_move *move, const struct member *member)
{
    struct err ignored;
    const struct record *record = &member->build.source;
    auto_close int fd = store_open_data(store_of(member), record, O_RDONLY, &ignored);
    int64_t bytes = fd < 0 ? 0
                           : capture_measure(backend_of(record)->capture_method(fd, -1), fd, -1, 0,
                                             false, &move->operation.cancel, &ignored);
    return MAX(bytes, 0);
}

static int copy_all(struct volume_move *move, struct err *err)
{
    transfer_enter_phase(move->transfer, "measuring", 0);
    if (take_locks(move, ACCESS_COPY, err) < 0)
        return err_code(err);
    int64_t bytes = bytes_to_copy(move, &move->volume);
    LIST_FOREACH (struct member, member, &move->snapshots)
        bytes += bytes_to_copy(move, member);
    transfer_enter_phase(move->transfer, "copying", bytes);
    if (copy_new_snapshots(move, ACCESS_COPY, err) < 0)
        return err_code(err);
    return copy_member(move, &move->volume, err);
}

// The volume and the snapshots that are still wanted, NULL-terminated.
static struct member **members_of(struct volume_move *move, size_t *ret_count)
{
    size_t most = 2;
    LIST_FOREACH (struct member, member, &move->snapshots)
        most++;
    struct member **members = arena_alloc(&move->operation.arena, most * sizeof *members);
    members[0] = &move->volume;
    *ret_count = 1;
    LIST_FOREACH (struct member, member, &move->snapshots)
        if (member->is_wanted)
            members[(*ret_count)++] = member;
    return members;
}

static enum arrival_kind arrival_kind_of(const struct member *member)
{
    return member->record.kind == ITEM_VOLUME ? ARRIVAL_OF_VOLUME : ARRIVAL_OF_SNAPSHOT;
}

static int seal(const struct volume_move *move, struct member *member, struct err *err)
{
    struct draft *draft = &member->draft;
    draft->fd = dir_open(move->target->store.incoming_fd, draft->name, err);
    int r = draft->fd < 0 ? draft->fd : draft_seal(draft, &member->record, store_of(member), err);
    fd_close(&draft->fd);
    return r;
}

static int hand_over(struct volume_move *move, struct err *err)
{
    struct operation *operation = &move->operation;
    struct arena *arena = &operation->arena;
    const struct store *target = &move->target->store;
    size_t count;
    struct member **members = members_of(move, &count);
    struct arrival *arrivals = arena_alloc(arena, count * sizeof *arrivals);
    struct move *erasures = arena_alloc(arena, count * sizeof *erasures);
    for (size_t i = 0; i < count; i++) {
        struct record *record = &members[i]->record;
        // Blocks that it shared with its original are about to be its own.
        record->shared_bytes = MIN(record->shared_bytes, members[i]->build.source.shared_bytes);
        arrivals[i] = (struct arrival){move->target, record, arrival_kind_of(members[i]), {0}};
        erasures[i].from = store_item_path(arena, record->kind, record->id);
        if (faccessat(target->root_fd, erasures[i].from, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return err_set(err, -EBUSY, "%s/%s is in the way; move it out of the pool",
                           move->target->store_path, erasures[i].from);
        if (seal(move, members[i], err) < 0)
            return err_code(err);
    }
    int r = arrivals_announce(operation, arrivals, count, err);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = arrival_put(target, &members[i]->draft,
                        arrival_path(arena, arrivals[i].kind, arrivals[i].record->id), err);
    if (r < 0 || arrivals_flush(target, err) < 0 ||
        store_move(store_of(&move->volume), erasures, count, err) < 0)
        return err_code(err);
    r = arrivals_place(operation, arrivals, count, err);
    for (size_t i = 0; i < count; i++)
        operation_report(operation, ITEM_REMOVED, arrivals[i].record);
    return r < 0 ? err_wrap(err, "it is whole in pool %s, and is put in place once that disk works",
                            move->target->settings.name)
                 : 0;
}

static int move_run(struct operation *operation, struct err *err)
{
    struct volume_move *move = (struct volume_move *)operation;
    if (!jobs_is_on_worker(operation->jobs))
        return err_set(err, -EAGAIN, "no thread can be started for it; try again");
    const struct pool *source = move->volume.build.source_pool;
    if (filesystem_check_writable(str_join(&operation->arena, source->store_path,
                                           "/" STORE_IDENTITY_FILE, NULL)) == -EROFS)
        return err_set(err, -EINVAL,
                       "pool %s is read-only, so the original cannot be erased; stop the pods, and "
                       "clone the claim into another pool, or export it",
                       source->settings.name);
    operation->left_trash = true;
    int r = copy_all(move, err) < 0 ? err_code(err) : hand_over(move, err);
    draft_end(&move->target->store, &move->volume.draft);
    LIST_FOREACH (struct member, member, &move->snapshots)
        draft_end(&move->target->store, &member->draft);
    return r;
}

static int move_begin(struct operation *operation, struct err *err)
{
    struct volume_move *move = (struct volume_move *)operation;
    const struct item *volume = operation_load(operation, err);
    if (!volume || pool_require(move->target, err) < 0)
        return err_code(err);
    const struct record *record = volume->record;
    if (volume->pool == move->target)
        return err_set(err, -EEXIST, "volume %s is in pool %s already", record->id,
                       move->target->settings.name);
    if (record->ephemeral || record->expanding_to_bytes)
        return err_set(err, -EINVAL, "volume %s %s", record->id,
                       record->ephemeral ? "is an inline volume, which goes with its pod"
                                         : "is being expanded; move it when that has ended");
    LIST_FOREACH (struct operation, other, &operation->volumes->operations)
        if (other != operation && other->type == operation->type && other->running &&
            lock_is_on_same_item(&other->subject, &operation->subject))
            return err_set(err, -EBUSY, "volume %s is being moved already", record->id);
    plan_member(move, &move->volume, volume);
    struct build *build = &move->volume.build;
    build->booking = operation_involve(operation, move->target);
    build->await_unmount = await_unmount;
    move->operation.second_booking = (struct booking){.operation = operation, .pool = move->target};
    if (space_admit(move->target, record, build->source_bytes, SPACE_ORDINARY, err) < 0)
        return err_code(err);
    bool is_set_aside = volume_is_preallocated(record) || !move->target->overcommit;
    space_book(build->booking, is_set_aside ? build->source_bytes : 0, SPACE_ORDINARY);
    return 0;
}

static void move_end(struct operation *operation)
{
    struct volume_move *move = (struct volume_move *)operation;
    // The runner still reads the locks.
    operation->request.locks = &operation->subject;
    operation->request.count = 1;
    arena_free(&move->locks);
    survey_note_change(operation->volumes, operation->subject.id);
    arrivals_settle(operation->volumes);
    if (!operation->err.code)
        log_info("moved volume %s to pool %s", operation->subject.id, move->target->settings.name);
}

void volume_move(struct volumes *volumes, const char *id, struct pool *target,
                 struct transfer *transfer, struct volume_waiter waiter)
{
    static const struct operation_type moving = {"move", sizeof(struct volume_move), move_begin,
                                                 move_run, move_end};
    struct volume_move *move =
        operation_new(volumes, &moving, (struct lock){ITEM_VOLUME, id, ACCESS_COPY});
    move->operation.wanted_pool = move->target = target;
    move->transfer = transfer;
    move->catch_up_ms = FIRST_CATCH_UP_MS;
    transfer_start(&move->operation, transfer, waiter);
}
