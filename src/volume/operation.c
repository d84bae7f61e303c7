#include "volume/operation.h"

#include "base/clock.h"
#include "base/str.h"
#include "host/block/loop_discard.h"
#include "host/remedy.h"
#include "volume/activity.h"
#include "volume/backend/backend.h"

void *operation_new(struct volumes *volumes, const struct operation_type *type, struct lock subject)
{
    struct arena arena = {0};
    struct operation *operation = arena_alloc(&arena, type->size);
    subject.id = arena_strdup(&arena, str_or(subject.id, ""));
    *operation = (struct operation){.type = type,
                                    .volumes = volumes,
                                    .pool = &volumes->pool,
                                    .arena = arena,
                                    .locks = {subject},
                                    .lane = JOB_SHORT};
    return operation;
}

static void operation_free(struct operation *operation)
{
    struct arena arena = operation->arena;
    arena_free(&arena);
}

static bool same_item(const struct lock *a, const struct lock *b)
{
    return a->id && b->id && a->kind == b->kind && str_eq(a->id, b->id);
}

// `other` is running, or has waited for longer.
static bool stands_in_way(const struct operation *other, const struct lock *wanted)
{
    for (const struct lock *held = other->locks; held < other->locks + LOCKS; held++) {
        if (held->access == ACCESS_NONE || wanted->access == ACCESS_NONE ||
            !same_item(held, wanted))
            continue;
        if (wanted->access == ACCESS_MOUNT && held->access != ACCESS_MOUNT && !other->running)
            continue;
        bool shared = held->access <= ACCESS_MOUNT && wanted->access <= ACCESS_MOUNT;
        if (!shared || (held->access == ACCESS_MOUNT && wanted->access == ACCESS_MOUNT))
            return true;
    }
    return false;
}

static bool can_lock(const struct operation *operation, const struct lock *wanted)
{
    bool older = true;
    LIST_FOREACH (struct operation, other, &operation->volumes->operations) {
        if (other == operation)
            older = false;
        else if ((older || other->running) && stands_in_way(other, wanted))
            return false;
    }
    return true;
}

bool operation_try_lock(struct operation *operation, size_t slot, struct lock lock)
{
    if (!can_lock(operation, &lock))
        return false;
    lock.id = arena_strdup(&operation->arena, lock.id);
    operation->locks[slot] = lock;
    return true;
}

static bool may_free_loop_devices(const struct operation *operation)
{
    return operation->record.id && backend_of(&operation->record)->uses_loop_devices;
}

static void work(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    if (operation->err.code < 0)
        return;
    // Calls that recover from a failure leave it in `err`, so only the result counts.
    struct err err = {0};
    int r = (operation->unlocked ? operation->unlocked_run : operation->type->run)(operation, &err);
    if (may_free_loop_devices(operation))
        loop_discard_restore();
    if (r >= 0)
        return;
    const struct lock *subject = &operation->locks[LOCK_SUBJECT];
    err.code = err.code == -EDQUOT || err.code == -EFBIG ? -ENOSPC : err_code(&err);
    err_prefix(&err, "%s %s %s", operation->type->verb, item_kind_name(subject->kind), subject->id);
    remedy_append(&err);
    operation->err = err;
}

static void tell_waiters(const struct operation *operation)
{
    const struct lock *subject = &operation->locks[LOCK_SUBJECT];
    const struct err *err = operation->err.code < 0 ? &operation->err : NULL;
    const struct record *record =
        err ? NULL : volumes_find(operation->volumes, subject->kind, subject->id);
    LIST_FOREACH (struct waiter, waiter, &operation->waiters) {
        if (waiter->for_usage)
            waiter->for_usage(waiter->for_record.context, err ? NULL : operation->usage, err);
        else if (waiter->for_record.done)
            waiter->for_record.done(waiter->for_record.context, record, err);
        free(waiter);
    }
}

static void run_if_free(struct operation *operation);

static void run_those_free(struct volumes *volumes)
{
    LIST_FOREACH (struct operation, next, &volumes->operations)
        run_if_free(next);
}

void operation_continue_unlocked(struct operation *operation,
                                 int (*next)(struct operation *operation, struct err *err))
{
    operation->unlocked_run = next;
}

static void unlock_and_continue(struct operation *operation)
{
    operation->unlocked = true;
    for (size_t i = 0; i < LOCKS; i++)
        operation->locks[i].access = ACCESS_NONE;
    jobs_submit(operation->volumes->jobs, operation->lane, &operation->job);
    run_those_free(operation->volumes);
}

// The copy that an export makes of a volume shares files or blocks with the volume's snapshots.
static void note_erased_data(const struct operation *erasure)
{
    const struct lock *erased = &erasure->locks[LOCK_SUBJECT];
    const struct lock origin = {.kind = ITEM_VOLUME,
                                .id = erased->kind == ITEM_SNAPSHOT ? erasure->record.source_id
                                                                    : NULL};
    LIST_FOREACH (struct operation, reader, &erasure->volumes->operations) {
        const struct lock *read = &reader->locks[LOCK_SUBJECT];
        if (reader->running && reader->lane == JOB_TRANSFER &&
            (same_item(read, erased) || (same_item(read, &origin) && !reader->reads_in_place)))
            reader->holds_erased_data = true;
    }
}

static void complete(struct job *job)
{
    struct operation *operation = CONTAINER_OF(job, struct operation, job);
    struct volumes *volumes = operation->volumes;
    const struct lock *subject = &operation->locks[LOCK_SUBJECT];
    if (operation->unlocked_run && !operation->unlocked) {
        unlock_and_continue(operation);
        return;
    }
    list_remove(&volumes->operations, &operation->link);
    space_release(operation);
    bool replaced = operation->outcome == OUTCOME_STORED && operation->left_trash;
    if (operation->outcome == OUTCOME_REMOVED || replaced)
        note_erased_data(operation);
    if (operation->outcome == OUTCOME_STORED)
        item_put(volumes, operation->pool, &operation->record);
    if (operation->outcome == OUTCOME_REMOVED)
        item_forget(volumes, subject->kind, subject->id);
    if (operation->outcome == OUTCOME_REMOVED || operation->left_trash)
        pool_sweep(operation->pool);
    if (may_free_loop_devices(operation) && !operation->usage)
        freed_devices_check_soon(volumes);
    if (operation->type->end)
        operation->type->end(operation);
    activity_count(operation);
    links_update(volumes);

    tell_waiters(operation);
    bool failed_creation = subject->access == ACCESS_CREATE && operation->err.code < 0;
    if (volumes->changed && (operation->outcome != OUTCOME_UNCHANGED || failed_creation))
        volumes->changed(volumes->changed_context, subject->kind, subject->id);
    operation_free(operation);
    run_those_free(volumes);
}

// A pod may not wait for a client. Returns whether an export has yet to end.
static bool end_readers_in_place(const struct operation *mounting)
{
    bool found = false;
    LIST_FOREACH (struct operation, reader, &mounting->volumes->operations) {
        if (!reader->unlocked || !reader->reads_in_place ||
            !same_item(&reader->locks[LOCK_SUBJECT], &mounting->locks[LOCK_SUBJECT]))
            continue;
        reader->lost_to_mount = true;
        reader->cancel = true;
        found = true;
    }
    return found;
}

// One huge volume must not take every worker that measures. The walk's result serves both.
static bool is_being_walked(const struct operation *measuring)
{
    LIST_FOREACH (struct operation, other, &measuring->volumes->operations)
        if (other->running && other->lane == JOB_BACKGROUND &&
            same_item(&other->locks[LOCK_SUBJECT], &measuring->locks[LOCK_SUBJECT]))
            return true;
    return false;
}

static void run_if_free(struct operation *operation)
{
    if (operation->running || (operation->mounts_subject && end_readers_in_place(operation)) ||
        (operation->usage && is_being_walked(operation)))
        return;
    for (size_t i = 0; i < LOCKS; i++)
        if (operation->locks[i].access != ACCESS_NONE && !can_lock(operation, &operation->locks[i]))
            return;

    operation->running = true;
    struct err err = {0};
    int r = operation->volumes->stopping ? err_set(&err, -ECANCELED, "Orlop is shutting down")
                                         : operation->type->begin(operation, &err);
    if (r < 0) {
        // It still passes through a worker, so that it never completes inside the starting call.
        operation->err = err;
        operation->lane = JOB_SHORT;
    }
    if (r == -ENOSPC)
        volumes_measure_stale(operation->volumes);
    operation->job = (struct job){.run = work, .done = complete};
    jobs_submit(operation->volumes->jobs, operation->lane, &operation->job);
}

// An operation that changes the item may not be overtaken: create, delete, create is three steps.
static struct operation *find_identical(const struct operation *operation)
{
    struct operation *identical = NULL;
    LIST_FOREACH (struct operation, other, &operation->volumes->operations) {
        const struct lock *subject = &other->locks[LOCK_SUBJECT];
        if (!same_item(subject, &operation->locks[LOCK_SUBJECT]))
            continue;
        if (other->type == operation->type && str_eq(other->inputs, operation->inputs) &&
            !other->cancel)
            identical = other;
        else if (subject->access != ACCESS_NONE)
            identical = NULL;
    }
    return identical;
}

void operation_start(struct operation *operation, struct waiter waiter)
{
    struct operation *identical = find_identical(operation);
    // A running operation's arena is its worker's, so waiters live on the heap.
    struct waiter *copy = xmalloc(sizeof *copy);
    *copy = waiter;
    list_append(&(identical ? identical : operation)->waiters, &copy->link);
    if (identical) {
        operation_free(operation);
        return;
    }
    operation->asked_ms = clock_steady_ms();
    list_append(&operation->volumes->operations, &operation->link);
    run_if_free(operation);
}

struct item *operation_load(struct operation *operation, struct err *err)
{
    const struct lock *subject = &operation->locks[LOCK_SUBJECT];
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
        operation->outcome = OUTCOME_STORED;
    }
    return r;
}

bool volumes_busy(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct lock wanted = {.kind = kind, .id = id};
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->locks[LOCK_SUBJECT];
        if (!operation->usage && same_item(subject, &wanted))
            return true;
    }
    return false;
}

bool volumes_in_use(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    const struct lock wanted = {kind, id, ACCESS_DELETE};
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        if (!operation->usage &&
            (stands_in_way(operation, &wanted) ||
             (operation->unlocked && same_item(&operation->locks[LOCK_SUBJECT], &wanted))))
            return true;
    return false;
}

void volumes_cancel(struct volumes *volumes, enum item_kind kind, const char *id)
{
    struct lock wanted = {.kind = kind, .id = id};
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->locks[LOCK_SUBJECT];
        if (subject->access == ACCESS_CREATE && same_item(subject, &wanted))
            operation->cancel = true;
    }
}

const char **operation_copy_strings(struct operation *operation, const char *const *vector)
{
    size_t count = strv_length(vector);
    const char **copy = arena_alloc(&operation->arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = arena_strdup(&operation->arena, vector[i]);
    return copy;
}
