// A change across pools has three steps, and the second one decides. Before them, the roster of
// each pool is made to list the items that the pool may end up with.
//
// 1. The new items are made whole and durable in their pool's arriving/.
// 2. Another pool changes. For a move, the originals are erased, all at once. For a group, the
//    members of its first pool are put in place.
// 3. The arrivals are put in place.
//
// After a crash or a failure, each arrival that is left is settled by whether step 2 has happened:
// a moved item is dropped if its original is still there, and put in place if not, and a group's
// member is put in place if another one is. While a pool that could tell is absent, the arrival
// waits, and its id counts as unknown. An older release sees only the pool default, and there
// either the original, the moved item or neither, so it never serves data that is erased later.
#include "volume/ops/arrivals.h"

#include "base/log.h"
#include "base/str.h"
#include "store/moves.h"

void arrivals_note(struct pool *pool, const struct record *record, enum arrival_kind kind)
{
    struct arrival *arrival = xmalloc(sizeof *arrival);
    *arrival = (struct arrival){.pool = pool, .record = record_duplicate(record), .kind = kind};
    list_append(&pool->volumes->arrivals, &arrival->link);
    pool->roster.is_outdated = true;
}

struct arrival *arrivals_find(const struct volumes *volumes, const struct pool *pool,
                              enum item_kind kind, const char *id)
{
    LIST_FOREACH (struct arrival, arrival, &volumes->arrivals) {
        const struct record *record = arrival->record;
        bool is_of_group = arrival->kind == ARRIVAL_OF_GROUP_MEMBER && str_eq(record->group_id, id);
        if ((!pool || arrival->pool == pool) && record->kind == kind &&
            (is_of_group || str_eq(record->id, id)))
            return arrival;
    }
    return NULL;
}

static void arrival_free(struct arrival *arrival)
{
    list_remove(&arrival->pool->volumes->arrivals, &arrival->link);
    arrival->pool->roster.is_outdated = true;
    free(arrival->record);
    free(arrival);
}

void arrivals_strike(struct pool *pool, const struct record *record)
{
    struct arrival *arrival = arrivals_find(pool->volumes, pool, record->kind, record->id);
    if (arrival)
        arrival_free(arrival);
}

void arrivals_forget(struct pool *pool)
{
    LIST_FOREACH (struct arrival, arrival, &pool->volumes->arrivals)
        if (arrival->pool == pool)
            arrival_free(arrival);
}

struct announcement {
    struct loop_call call;
    struct operation *operation;
    const struct arrival *arrivals;
    size_t count, awaited;
    struct err failure;
};

static void on_roster_saved(void *context)
{
    struct announcement *announcement = context;
    if (--announcement->awaited > 0)
        return;
    BOOKINGS_FOREACH (booking, announcement->operation)
        if (booking->pool->roster.failure.code)
            announcement->failure = booking->pool->roster.failure;
    jobs_answer(announcement->operation->jobs, &announcement->call);
}

static void announce(struct loop_call *call)
{
    struct announcement *announcement = CONTAINER_OF(call, struct announcement, call);
    for (size_t i = 0; i < announcement->count; i++) {
        const struct arrival *arrival = &announcement->arrivals[i];
        arrivals_note(arrival->pool, arrival->record, arrival->kind);
    }
    announcement->awaited = 1;
    BOOKINGS_FOREACH (booking, announcement->operation) {
        announcement->awaited++;
        roster_save(booking->pool, on_roster_saved, announcement);
    }
    on_roster_saved(announcement);
}

int arrivals_announce(struct operation *operation, const struct arrival *arrivals, size_t count,
                      struct err *err)
{
    if (!jobs_is_on_worker(operation->jobs))
        return err_set(err, -EAGAIN, "no thread can be started for it; try again");
    struct announcement announcement = {
        .call.run = announce, .operation = operation, .arrivals = arrivals, .count = count};
    jobs_call_loop(operation->jobs, &announcement.call);
    if (announcement.failure.code)
        return err_set(err, announcement.failure.code, "note it in the pool default: %s",
                       announcement.failure.msg);
    return operation->cancel ? err_set(err, -ECANCELED, "cancelled") : 0;
}

int arrivals_place(struct operation *operation, const struct arrival *arrivals, size_t count,
                   struct err *err)
{
    struct arena *arena = &operation->arena;
    struct move *moves = arena_alloc(arena, count * sizeof *moves);
    for (size_t i = 0; i < count; i++) {
        const struct record *record = arrivals[i].record;
        moves[i] = (struct move){.from = arrival_path(arena, arrivals[i].kind, record->id),
                                 .to = store_item_path(arena, record->kind, record->id)};
    }
    if (store_move(&arrivals->pool->store, moves, count, err) < 0)
        return err_code(err);
    for (size_t i = 0; i < count; i++)
        operation_report_in(operation, arrivals->pool, ITEM_STORED, arrivals[i].record);
    return 0;
}

enum fate { UNDECIDED, PLACED, DROPPED };

static bool is_same_item(const struct record *a, const struct record *b)
{
    return a->kind == b->kind && str_eq(a->id, b->id) && a->created_ns == b->created_ns;
}

static bool may_be_elsewhere(const struct volumes *volumes, enum item_kind kind, const char *id)
{
    return volumes_unlisted_pool(volumes) || volumes_absent_pool_of(volumes, kind, id) ||
           item_is_damaged(volumes, kind, id);
}

static enum fate fate_of_member(const struct volumes *volumes, const struct record *member)
{
    MAP_FOREACH (const struct item, item, &volumes->items[ITEM_SNAPSHOT])
        if (str_eq(item->record->group_id, member->group_id) &&
            item->record->sequence == member->sequence)
            return PLACED;
    return may_be_elsewhere(volumes, ITEM_SNAPSHOT, member->group_id) ? UNDECIDED : DROPPED;
}

static enum fate fate_of(const struct arrival *arrival)
{
    const struct volumes *volumes = arrival->pool->volumes;
    const struct record *record = arrival->record;
    const struct record *original = volumes_find(volumes, record->kind, record->id);
    if (!pool_is_present(arrival->pool) || may_be_elsewhere(volumes, record->kind, record->id))
        return UNDECIDED;
    // What lies in the arrival's own pool is no original, and may be an older copy.
    if (original)
        return is_same_item(original, record) &&
                       (arrival->kind == ARRIVAL_OF_GROUP_MEMBER ||
                        volumes_pool_of(volumes, original) != arrival->pool)
                   ? DROPPED
                   : UNDECIDED;
    if (arrival->kind == ARRIVAL_OF_GROUP_MEMBER)
        return fate_of_member(volumes, record);
    LIST_FOREACH (struct kept_item, kept, volumes_kept(volumes))
        if (kept->kind != KEPT_REPLACED_DATA && is_same_item(kept->record, record))
            return DROPPED;
    return PLACED;
}

// Settles the arrivals of one pool.
struct settling {
    struct operation operation;
    struct pool *pool;
    struct arrival *placed, *dropped;
    size_t placed_count, dropped_count, done_count; // the last: of those that are to be dropped
};

static int settling_begin(struct operation *operation, struct err *err)
{
    struct settling *settling = (struct settling *)operation;
    struct arena *arena = &operation->arena;
    const struct lock_request *held = &operation->request;
    settling->placed = arena_alloc(arena, held->count * sizeof *settling->placed);
    settling->dropped = arena_alloc(arena, held->count * sizeof *settling->dropped);
    // Step 2 may be among a pool's unsettled renames, and the runner ends those first.
    POOLS_FOREACH (pool, operation->volumes)
        if (pool_is_present(pool))
            operation_involve(operation, pool);
    for (const struct lock *lock = held->locks; lock < held->locks + held->count; lock++) {
        const struct arrival *found =
            arrivals_find(operation->volumes, settling->pool, lock->kind, lock->id);
        enum fate fate = found ? fate_of(found) : UNDECIDED;
        if (fate == UNDECIDED)
            continue;
        struct arrival *copy = fate == PLACED ? &settling->placed[settling->placed_count++]
                                              : &settling->dropped[settling->dropped_count++];
        *copy = (struct arrival){found->pool, ARENA_NEW(arena, struct record), found->kind, {0}};
        *copy->record = record_copy(arena, found->record);
    }
    return pool_require(settling->pool, err);
}

static int settling_run(struct operation *operation, struct err *err)
{
    struct settling *settling = (struct settling *)operation;
    operation->left_trash = true;
    // Step 2 must not be taken back by a power cut once this has acted on it.
    BOOKINGS_FOREACH (booking, operation)
        if (store_settle_moves(&booking->pool->store, "", err) < 0 ||
            store_flush_all(&booking->pool->store, err) < 0)
            return err_code(err);
    for (; settling->done_count < settling->dropped_count; settling->done_count++) {
        const struct arrival *arrival = &settling->dropped[settling->done_count];
        if (arrival_drop(&settling->pool->store,
                         arrival_path(&operation->arena, arrival->kind, arrival->record->id),
                         err) < 0)
            return err_code(err);
    }
    return settling->placed_count
               ? arrivals_place(operation, settling->placed, settling->placed_count, err)
               : 0;
}

static void settling_end(struct operation *operation)
{
    const struct settling *settling = (struct settling *)operation;
    struct volumes *volumes = operation->volumes;
    for (size_t i = 0; i < settling->done_count; i++)
        arrivals_strike(settling->pool, settling->dropped[i].record);
    for (size_t i = 0; i < settling->placed_count; i++)
        survey_note_change(volumes, settling->placed[i].record->id);
    volumes->is_settling_arrivals = false;
    if (operation->err.code) {
        log_warn("%s", operation->err.msg);
        return;
    }
    if (settling->done_count + settling->placed_count == 0)
        return;
    log_info("ended an interrupted change in pool %s", settling->pool->settings.name);
    arrivals_settle(volumes);
    if (volumes->observer.pools_changed)
        volumes->observer.pools_changed(volumes->observer.context);
}

void arrivals_settle(struct volumes *volumes)
{
    static const struct operation_type type = {"settle the arrival of", sizeof(struct settling),
                                               settling_begin, settling_run, settling_end};
    if (volumes->is_settling_arrivals || volumes->stopping)
        return;
    POOLS_FOREACH (pool, volumes)
        if (pool->state == POOL_UNTRIED && !pool_overdue_ms(pool))
            return;
    struct settling *settling = NULL;
    LIST_FOREACH (struct arrival, arrival, &volumes->arrivals) {
        const struct lock lock = {arrival->record->kind, arrival->record->id, ACCESS_REPLACE};
        if ((settling && arrival->pool != settling->pool) || fate_of(arrival) == UNDECIDED)
            continue;
        if (settling) {
            operation_add_lock(&settling->operation, lock);
            continue;
        }
        settling = operation_new(volumes, &type, lock);
        settling->operation.wanted_pool = settling->pool = arrival->pool;
    }
    volumes->is_settling_arrivals = settling != NULL;
    if (settling)
        operation_start(&settling->operation, (struct waiter){0});
}
