#include "volume/operation.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/str.h"
#include "base/waiters.h"
#include "host/block/loop_discard.h"
#include "host/remedy.h"
#include "store/moves.h"
#include "volume/activity.h"
#include "volume/backend/backend.h"
#include "volume/ops/arrivals.h"

struct cut {
    struct operation *operation;
    struct lock_request request;
    struct loop_call call;
    struct lock locks[];
};

void *operation_new(struct volumes *volumes, const struct operation_type *type, struct lock subject)
{
    struct arena arena = {0};
    struct operation *operation = arena_alloc(&arena, type->size);
    *operation =
        (struct operation){.type = type, .volumes = volumes, .arena = arena, .lane = JOB_SHORT};
    operation->bookings =
        arena_alloc(&operation->arena, volumes->pool_count * sizeof *operation->bookings);
    operation_add_lock(operation, subject);
    operation->subject = operation->request.locks[0];
    return operation;
}

static void operation_free(struct operation *operation)
{
    struct arena arena = operation->arena;
    arena_free(&arena);
}

void operation_add_lock(struct operation *operation, struct lock lock)
{
    struct lock_request *request = &operation->request;
    struct lock *locks = request->locks;
    // The array doubles whenever the count reaches a power of two.
    if ((request->count & (request->count - 1)) == 0) {
        locks = arena_alloc(&operation->arena, MAX(2 * request->count, 1) * sizeof *locks);
        for (size_t i = 0; i < request->count; i++)
            locks[i] = request->locks[i];
    }
    lock.id = arena_strdup(&operation->arena, str_or(lock.id, ""));
    locks[request->count++] = lock;
    request->locks = locks;
}

bool operation_try_lock(struct operation *operation, struct lock lock)
{
    if (!lock_table_allows(&operation->volumes->locks, &operation->request, &lock))
        return false;
    operation_add_lock(operation, lock);
    return true;
}

struct booking *operation_involve(struct operation *operation, struct pool *pool)
{
    struct booking *booking = &operation->bookings[pool - operation->volumes->pools];
    if (!booking->pool) {
        *booking = (struct booking){.operation = operation, .pool = pool};
        pool->users++;
    }
    return booking;
}

bool operation_involves(const struct operation *operation, const struct disk *disk)
{
    BOOKINGS_FOREACH (booking, operation)
        if (booking->pool->disk == disk)
            return true;
    return false;
}

void operations_cancel_in(struct pool *pool)
{
    LIST_FOREACH (struct operation, operation, &pool->volumes->operations)
        if (operation->bookings[pool - pool->volumes->pools].pool)
            operation->cancel = true;
}

// Pools come and go until the operation has begun, so this is done again before each `begin`.
static void find_pools(struct operation *operation)
{
    struct volumes *volumes = operation->volumes;
    const struct lock_request *held = &operation->request;
    struct pool *chosen = operation->wanted_pool;
    if (chosen && pool_is_present(chosen))
        operation_involve(operation, chosen);
    else
        chosen = NULL;
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++) {
        const struct item *item = item_find(volumes, lock->kind, lock->id);
        if (!item || !pool_is_present(item->pool))
            continue;
        operation_involve(operation, item->pool);
        if (!chosen || lock == held->locks)
            chosen = item->pool;
    }
    operation->pool = operation_involve(operation, chosen ? chosen : volumes->pools)->pool;
    operation->jobs = operation->pool->disk->jobs;
}

// In `pool`, or in any if that is NULL.
static struct outcome *find_outcome(const struct operation *operation, const struct pool *pool,
                                    enum item_kind kind, const char *id)
{
    LIST_FOREACH (struct outcome, outcome, &operation->outcomes)
        if ((!pool || outcome->pool == pool) && outcome->record.kind == kind &&
            str_eq(outcome->record.id, id))
            return outcome;
    return NULL;
}

void operation_report_in(struct operation *operation, struct pool *pool, enum item_change change,
                         const struct record *record)
{
    struct outcome *outcome = find_outcome(operation, pool, record->kind, record->id);
    if (!outcome) {
        outcome = ARENA_NEW(&operation->arena, struct outcome);
        list_append(&operation->outcomes, &outcome->link);
    }
    outcome->change = change;
    outcome->pool = pool;
    outcome->record = *record;
}

void operation_report(struct operation *operation, enum item_change change,
                      const struct record *record)
{
    operation_report_in(operation, operation->pool, change, record);
}

bool operation_has_stored(const struct operation *operation)
{
    const struct outcome *outcome =
        find_outcome(operation, NULL, operation->subject.kind, operation->subject.id);
    return outcome && outcome->change == ITEM_STORED;
}

static bool may_free_loop_devices(const struct operation *operation)
{
    return operation->record.id && backend_of(&operation->record)->uses_loop_devices;
}

static int run_locked(struct operation *operation, struct err *err)
{
    const struct lock_request *held = &operation->request;
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++)
        BOOKINGS_FOREACH (booking, operation)
            if (store_settle_moves(&booking->pool->store, lock->id, err) < 0)
                return err_code(err);
    return operation->type->run(operation, err);
}

static void work(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    if (operation->err.code < 0)
        return;
    // Calls that recover from a failure leave it in `err`, so only the result counts.
    struct err err = {0};
    int r = (operation->unlocked ? operation->unlocked_run : run_locked)(operation, &err);
    if (may_free_loop_devices(operation))
        loop_discard_restore();
    // When the account gives up a claim or lowers what is owed, the free space must show why.
    if (operation->needs_space || operation->outcomes.first || operation->usage)
        BOOKINGS_FOREACH (booking, operation)
            booking->space_afterwards = free_space_read(booking->pool->disk);
    if (r >= 0)
        return;
    const struct lock *subject = &operation->subject;
    err.code = err.code == -EDQUOT || err.code == -EFBIG ? -ENOSPC : err_code(&err);
    err_prefix(&err, "%s %s %s", operation->type->verb, item_kind_name(subject->kind), subject->id);
    remedy_append(&err);
    operation->err = err;
}

static void tell_waiter(void *context)
{
    auto_free struct waiter *waiter = context;
    const struct operation *operation = waiter->operation;
    const struct lock *subject = &operation->subject;
    const struct err *err = operation->err.code < 0 ? &operation->err : NULL;
    const struct record *record =
        err ? NULL : volumes_find(operation->volumes, subject->kind, subject->id);
    if (waiter->for_usage)
        waiter->for_usage(waiter->for_record.context, err ? NULL : operation->usage, err);
    else if (waiter->for_record.done)
        waiter->for_record.done(waiter->for_record.context, record, err);
}

static void run_if_free(struct operation *operation);

static void grant_cut_if_free(struct cut *cut)
{
    struct volumes *volumes = cut->operation->volumes;
    if (!cut->request.is_granted && lock_table_try_grant(&volumes->locks, &cut->request))
        jobs_answer(cut->operation->jobs, &cut->call);
}

static void run_those_free(struct volumes *volumes)
{
    LIST_FOREACH (struct operation, next, &volumes->operations) {
        void (*relocked)(struct operation * operation) = next->relocked;
        if (next->cut) {
            grant_cut_if_free(next->cut);
        } else if (!relocked) {
            run_if_free(next);
        } else if (lock_table_try_grant(&volumes->locks, &next->request)) {
            next->relocked = NULL;
            relocked(next);
        }
    }
}

void operation_relock(struct operation *operation, struct lock *locks, size_t count,
                      void (*granted)(struct operation *operation))
{
    struct volumes *volumes = operation->volumes;
    lock_table_remove(&volumes->locks, &operation->request);
    operation->request = (struct lock_request){.locks = locks, .count = count};
    operation->relocked = granted;
    lock_table_add(&volumes->locks, &operation->request);
    run_those_free(volumes);
}

static void request_cut(struct loop_call *call)
{
    struct cut *cut = CONTAINER_OF(call, struct cut, call);
    cut->operation->cut = cut;
    lock_table_add(&cut->operation->volumes->locks, &cut->request);
    grant_cut_if_free(cut);
}

static void end_cut(struct loop_call *call)
{
    struct cut *cut = CONTAINER_OF(call, struct cut, call);
    struct volumes *volumes = cut->operation->volumes;
    cut->operation->cut = NULL;
    lock_table_remove(&volumes->locks, &cut->request);
    jobs_answer(cut->operation->jobs, call);
    run_those_free(volumes);
}

// The worker keeps its thread meanwhile. If it gave that up, it would hold the mounts while it
// queued for another one behind copies that can take hours.
int operation_hold_mounts(struct operation *operation, struct err *err)
{
    const struct lock_request *held = &operation->request;
    struct cut *cut =
        arena_alloc(&operation->arena, sizeof *cut + held->count * sizeof *cut->locks);
    *cut = (struct cut){operation, {.locks = cut->locks}, {.run = request_cut}};
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++)
        if (lock->kind == ITEM_VOLUME && lock->access == ACCESS_COPY)
            cut->locks[cut->request.count++] = (struct lock){ITEM_VOLUME, lock->id, ACCESS_CUT};
    if (jobs_call_loop(operation->jobs, &cut->call))
        return 0;
    operation_release_mounts(operation);
    return err_set(err, -EAGAIN, "a mount is under way, and no thread is left to wait for it");
}

void operation_release_mounts(struct operation *operation)
{
    operation->cut->call.run = end_cut;
    jobs_call_loop(operation->jobs, &operation->cut->call);
}

void operation_continue_unlocked(struct operation *operation,
                                 int (*next)(struct operation *operation, struct err *err))
{
    operation->unlocked_run = next;
}

static void unlock_and_continue(struct operation *operation)
{
    operation->unlocked = true;
    lock_table_remove(&operation->volumes->locks, &operation->request);
    jobs_submit(operation->jobs, operation->lane, &operation->job);
    run_those_free(operation->volumes);
}

static bool works_on(const struct operation *operation, const struct lock *item)
{
    for (size_t i = 0; i < operation->request.count; i++)
        if (lock_is_on_same_item(&operation->request.locks[i], item))
            return true;
    return false;
}

// The copy that an export makes of a volume shares files or blocks with the volume's snapshots.
static void note_erased_data(struct volumes *volumes, const struct record *record)
{
    const struct lock erased = {.kind = record->kind, .id = record->id};
    const struct lock origin = {.kind = ITEM_VOLUME,
                                .id = record->kind == ITEM_SNAPSHOT ? record->source_id : NULL};
    LIST_FOREACH (struct operation, reader, &volumes->operations) {
        if (reader->running && reader->lane == JOB_TRANSFER &&
            (works_on(reader, &erased) || (works_on(reader, &origin) && !reader->reads_in_place)))
            reader->holds_erased_data = true;
    }
}

static void apply_outcomes(struct operation *operation)
{
    struct volumes *volumes = operation->volumes;
    bool has_trash = operation->left_trash;
    LIST_FOREACH (struct outcome, outcome, &operation->outcomes) {
        const struct record *record = &outcome->record;
        // What is stored by an operation that leaves trash has replaced the item's old data.
        if (outcome->change == ITEM_REMOVED || operation->left_trash)
            note_erased_data(volumes, record);
        if (outcome->change == ITEM_STORED) {
            item_take(volumes, outcome->pool, record_duplicate(record));
            arrivals_strike(outcome->pool, record);
        } else if (volumes_pool_of(volumes, record) == outcome->pool) {
            item_forget(volumes, record->kind, record->id);
        }
        has_trash |= outcome->change == ITEM_REMOVED;
    }
    BOOKINGS_FOREACH (booking, operation)
        if (has_trash || store_has_unsettled_moves(&booking->pool->store))
            pool_sweep(booking->pool);
}

static void tell_observer(const struct operation *operation, enum item_kind kind, const char *id)
{
    const struct volumes *volumes = operation->volumes;
    if (volumes->observer.item_changed)
        volumes->observer.item_changed(volumes->observer.context, kind, id);
}

static void announce_changes(const struct operation *operation)
{
    const struct lock_request *held = &operation->request;
    LIST_FOREACH (struct outcome, outcome, &operation->outcomes)
        tell_observer(operation, outcome->record.kind, outcome->record.id);
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++)
        if (lock->access == ACCESS_CREATE && operation->err.code < 0 &&
            !find_outcome(operation, NULL, lock->kind, lock->id))
            tell_observer(operation, lock->kind, lock->id);
}

static void complete(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    struct volumes *volumes = operation->volumes;
    if (operation->unlocked_run && !operation->unlocked) {
        unlock_and_continue(operation);
        return;
    }
    list_remove(&volumes->operations, &operation->link);
    if (!operation->unlocked)
        lock_table_remove(&volumes->locks, &operation->request);
    BOOKINGS_FOREACH (booking, operation) {
        free_space_note(booking->pool->disk, &booking->space_afterwards);
        space_release(booking);
        // Its cancellation says less than the loss of the pool.
        if (operation->err.code == -ECANCELED)
            pool_require(booking->pool, &operation->err);
    }
    if (operation->second_booking.pool)
        space_release(&operation->second_booking);
    apply_outcomes(operation);
    if (may_free_loop_devices(operation) && !operation->usage)
        freed_devices_check_soon(volumes);
    if (operation->type->end)
        operation->type->end(operation);
    BOOKINGS_FOREACH (booking, operation) {
        booking->pool->users--;
        roster_save(booking->pool, NULL, NULL);
    }
    activity_count(operation);
    links_update(volumes);

    waiters_answer(&operation->waiters);
    announce_changes(operation);
    operation_free(operation);
    run_those_free(volumes);
}

// An export or a backup that reads a volume in place goes at its client's pace, and a pod must not
// wait for that, so a mount cancels it. Returns whether such a reader has yet to end.
static bool end_readers_in_place(const struct operation *mounting)
{
    bool found = false;
    LIST_FOREACH (struct operation, reader, &mounting->volumes->operations) {
        bool is_in_the_way =
            reader->borrows_filesystem || (reader->reads_in_place && mounting->mounts_subject);
        if (!reader->unlocked || !is_in_the_way || !works_on(reader, &mounting->subject))
            continue;
        reader->lost_to_mount = true;
        reader->cancel = true;
        found = true;
    }
    return found;
}

static void begin(void *context);

// Its booking has kept its place meanwhile, and it is now admitted by what is really there.
static void begin_again(void *context)
{
    struct operation *operation = context;
    BOOKINGS_FOREACH (booking, operation)
        space_withdraw(booking, booking->claimed_bytes);
    begin(operation);
}

// Whether `begin` runs again once kept items have been measured or have given way. It may turn
// *result into a refusal.
static bool awaits_kept_items(struct booking *booking, int *result, struct err *err)
{
    struct operation *operation = booking->operation;
    struct disk *disk = booking->pool->disk;
    if (*result == -ENOSPC && !booking->has_awaited_kept && kept_are_unmeasured(disk)) {
        booking->has_awaited_kept = true;
        kept_await_measuring(disk, begin_again, operation);
        return true;
    }
    bool needs_room = *result == 0 && booking->claimed_bytes > 0 && keeper_must_make_room(disk);
    if (needs_room && operation->spares_kept && disk->keeper.count) {
        *result = err_set(err, -ENOSPC,
                          "not enough space: it fits only if deleted data is erased; see `orlop "
                          "volume list --deleted`");
    } else if (needs_room && !booking->has_made_room) {
        booking->has_made_room = true;
        keeper_make_room(disk, begin_again, operation);
        return true;
    }
    return false;
}

static void begin(void *context)
{
    struct operation *operation = context;
    find_pools(operation);
    BOOKINGS_FOREACH (booking, operation)
        if (operation->needs_space && !booking->has_read_space) {
            booking->has_read_space = true;
            free_space_refresh(booking->pool->disk, begin, operation);
            return;
        }
    struct err err = {0};
    int r = operation->volumes->stopping ? err_set(&err, -ECANCELED, "Orlop is shutting down")
                                         : operation->type->begin(operation, &err);
    BOOKINGS_FOREACH (booking, operation)
        if (awaits_kept_items(booking, &r, &err))
            return;
    if (r < 0) {
        // It still passes through a worker, so that it never completes inside the starting call.
        operation->err = err;
        operation->lane = JOB_SHORT;
    }
    if (r == -ENOSPC)
        volumes_measure_stale(operation->volumes);
    operation->job = (struct job){.run = work, .done = complete};
    jobs_submit(operation->jobs, operation->lane, &operation->job);
}

static void run_if_free(struct operation *operation)
{
    if (operation->running ||
        ((operation->mounts_subject || operation->unstages_subject) &&
         end_readers_in_place(operation)) ||
        !lock_table_try_grant(&operation->volumes->locks, &operation->request))
        return;

    operation->running = true;
    begin(operation);
}

// An operation that changes the item may not be overtaken: create, delete, create is three steps.
static struct operation *find_identical(const struct operation *operation)
{
    struct operation *identical = NULL;
    LIST_FOREACH (struct operation, other, &operation->volumes->operations) {
        const struct lock *subject = &other->subject;
        if (!lock_is_on_same_item(subject, &operation->subject))
            continue;
        if (other->type == operation->type && str_eq(other->inputs, operation->inputs) &&
            !other->cancel)
            identical = other;
        else if (subject->access != ACCESS_WALK && !other->unlocked)
            identical = NULL;
    }
    return identical;
}

void operation_start(struct operation *operation, struct waiter waiter)
{
    struct operation *identical = find_identical(operation);
    struct operation *awaited = identical ? identical : operation;
    // A running operation's arena is its worker's, so waiters live on the heap.
    struct waiter *copy = xmalloc(sizeof *copy);
    *copy = waiter;
    copy->operation = awaited;
    waiters_add(&awaited->waiters, tell_waiter, copy);
    if (identical) {
        operation_free(operation);
        return;
    }
    operation->asked_ms = clock_steady_ms();
    list_append(&operation->volumes->operations, &operation->link);
    lock_table_add(&operation->volumes->locks, &operation->request);
    run_if_free(operation);
}

struct item *operation_load(struct operation *operation, struct err *err)
{
    const struct lock *subject = &operation->subject;
    struct item *item = item_require(operation->volumes, subject->kind, subject->id, err);
    if (item)
        operation->record = record_copy(&operation->arena, item->record);
    return item;
}

int operation_update(struct operation *operation, const struct record *changed, struct err *err)
{
    int r = store_update(&operation->pool->store, changed, err);
    if (r == 0) {
        operation->record = *changed;
        operation_report(operation, ITEM_STORED, changed);
    }
    return r;
}

bool volumes_busy(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct lock wanted = {.kind = kind, .id = id};
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->subject;
        if (!operation->usage && lock_is_on_same_item(subject, &wanted))
            return true;
    }
    return false;
}

bool operations_block(const struct volumes *volumes, struct lock wanted)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        if (!operation->usage && !operation->unlocked &&
            lock_request_blocks(&operation->request, &wanted))
            return true;
    return false;
}

bool volumes_in_use(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    return volumes_busy(volumes, kind, id) ||
           operations_block(volumes, (struct lock){kind, id, ACCESS_DELETE});
}

void volumes_cancel(struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct lock wanted = {.kind = kind, .id = id};
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->subject;
        if (subject->access == ACCESS_CREATE && lock_is_on_same_item(subject, &wanted))
            operation->cancel = true;
    }
}
