#include "volume/space.h"

#include <sys/param.h>

#include "codec/quantity.h"
#include "volume/backend/backend.h"
#include "volume/backend/size.h"
#include "volume/operation.h"

static struct volumes_space filesystem_space(const struct pool *pool)
{
    const struct space_reading *reading = &pool->free_space.latest;
    struct volumes_space space = {.total_bytes = reading->total_bytes,
                                  .free_bytes = reading->free_bytes,
                                  .overcommit = pool->overcommit};
    space.reserve_bytes = pool->reserve_bytes >= 0
                              ? pool->reserve_bytes
                              : space.total_bytes / 100 * pool->reserve_percent;
    space.below_reserve = space.free_bytes < space.reserve_bytes;
    return space;
}

// What the item may still take from the free space without asking.
static int64_t owed_beyond(const struct record *record, int64_t used_bytes)
{
    if (backend_of(record)->is_preallocated)
        return record->shared_bytes;
    if (record->kind == ITEM_SNAPSHOT || used_bytes > record_most_bytes(record))
        return 0;
    return record_most_bytes(record) - used_bytes;
}

static int64_t owed_to(const struct item *item)
{
    return owed_beyond(item->record, item->used_bytes);
}

void space_count(const struct item *item, int sign)
{
    struct space_account *account = &item->pool->account;
    if (item->record->kind == ITEM_VOLUME)
        account->promised_bytes += sign * record_most_bytes(item->record);
    account->owed_bytes += sign * owed_to(item);
}

static struct volumes_space pool_space(const struct pool *pool)
{
    const struct space_account *account = &pool->account;
    struct volumes_space space = filesystem_space(pool);
    space.promised_bytes =
        account->promised_bytes < INT64_MAX ? (int64_t)account->promised_bytes : INT64_MAX;
    __int128 owed = (space.overcommit ? 0 : account->owed_bytes) + account->claimed_bytes;
    space.owed_bytes = owed < INT64_MAX / 2 ? (int64_t)owed : INT64_MAX / 2;
    space.kept_bytes =
        account->kept_bytes + MAX(account->expected_free_bytes - space.free_bytes, 0);
    space.spare_bytes =
        space.free_bytes + space.kept_bytes - space.reserve_bytes - space.owed_bytes;
    space.available_bytes = space.spare_bytes > 0 ? space.spare_bytes : 0;
    space.has_no_room = space.available_bytes < DISK_BLOCK_BYTES;
    return space;
}

struct volumes_space volumes_space(const struct volumes *volumes)
{
    return pool_space(&volumes->pool);
}

int64_t volumes_owed_to(const struct volumes *volumes, const struct record *record)
{
    const struct item *item = item_find(volumes, record->kind, record->id);
    return item->pool->overcommit ? 0 : owed_to(item);
}

int kept_check_room_for(const struct volumes *volumes, const struct kept_item *const *items,
                        struct err *err)
{
    struct volumes_space space = volumes_space(volumes);
    size_t others = volumes->keeper.count;
    __int128 owed = 0;
    for (; *items; items++, others--)
        owed += owed_beyond((*items)->record, MAX((*items)->held_bytes, 0));
    int64_t spare = MAX(space.spare_bytes - space.kept_bytes, 0);
    if (others == 0 || space.overcommit || owed <= spare)
        return 0;
    return err_set(err, -ENOSPC,
                   "it needs up to %s of room to grow, and only %s is available without erasing "
                   "other deleted data",
                   quantity_human((int64_t)MIN(owed, INT64_MAX)).text, quantity_human(spare).text);
}

bool volumes_share_blocks(const struct volumes *volumes)
{
    return pool_shares_blocks(&volumes->pool);
}

bool volume_is_preallocated(const struct record *volume)
{
    return backend_of(volume)->is_preallocated;
}

bool volumes_are_taking_space(const struct volumes *volumes)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations)
        if (operation->claimed_bytes > 0 || operation->budget.shared.bytes)
            return true;
    return false;
}

static int64_t least_free_for(const struct volumes_space *space, enum space_purpose purpose)
{
    return space->reserve_bytes - (purpose == SPACE_RESCUE ? space->reserve_bytes / 4 : 0);
}

// Counting `kept_bytes` of what the kept items hold.
static int64_t available_for(const struct volumes_space *space, enum space_purpose purpose,
                             int64_t kept_bytes)
{
    int64_t least_free = least_free_for(space, purpose);
    int64_t spare = space->spare_bytes - space->kept_bytes + kept_bytes;
    int64_t wanted = MAX(spare, 0) + space->reserve_bytes - least_free;
    return MIN(wanted, MAX(space->free_bytes + kept_bytes - least_free, 0));
}

int space_admit(const struct pool *pool, const struct record *item, int64_t bytes,
                enum space_purpose purpose, struct err *err)
{
    struct volumes_space space = pool_space(pool);
    int64_t available = available_for(&space, purpose, space.kept_bytes);
    bool is_preallocated = backend_of(item)->is_preallocated;
    bool any_size = space.overcommit && !is_preallocated;
    if (available >= (any_size ? 1 : bytes))
        return 0;
    bool overcommit_helps =
        !space.overcommit && space.free_bytes - space.reserve_bytes > (is_preallocated ? bytes : 0);
    return err_set(err, -ENOSPC,
                   "not enough space: %s is needed and %s is available (%s free, %s reserved for "
                   "the host, %s owed to volumes); see `orlop df`, and free some space%s",
                   quantity_human(bytes).text, quantity_human(available).text,
                   quantity_human(space.free_bytes).text, quantity_human(space.reserve_bytes).text,
                   quantity_human(space.owed_bytes).text,
                   overcommit_helps   ? ", or configure overcommit"
                   : space.overcommit ? ", or lower the reserve"
                                      : "");
}

static void claim(struct operation *operation, int64_t bytes)
{
    operation->pool->account.claimed_bytes += bytes - operation->claimed_bytes;
    operation->claimed_bytes = bytes;
}

void space_book(struct operation *operation, int64_t bytes, enum space_purpose purpose)
{
    struct space_account *account = &operation->pool->account;
    struct volumes_space space = pool_space(operation->pool);
    operation->budget =
        (struct space_budget){.bytes = available_for(&space, purpose, 0),
                              .bytes_with_kept = available_for(&space, purpose, space.kept_bytes),
                              .purpose = purpose,
                              .has_kept_items = operation->volumes->keeper.count > 0,
                              .least_free_bytes = least_free_for(&space, purpose)};
    // A copy into space that is set aside has been counted already.
    if (bytes == 0)
        operation->budget.shared =
            (struct shared_spending){&account->booked_bytes, account->booked_bytes};
    claim(operation, bytes);
    account->booked_bytes += bytes;
}

bool space_book_more(struct operation *operation, int64_t bytes)
{
    struct copy_control control = {.budget_bytes = operation->budget.bytes,
                                   .shared = operation->budget.shared};
    struct err ignored;
    if (copy_control_spend(&control, bytes, &ignored) < 0)
        return false;
    operation->budget.booked_more += bytes;
    if (operation->claimed_bytes < operation->budget.booked_more)
        claim(operation, operation->budget.booked_more);
    return true;
}

struct room_call {
    struct loop_call call;
    struct operation *operation;
    int64_t bytes, claimed_before;
};

static void on_room_made(void *context)
{
    struct room_call *room = context;
    struct operation *operation = room->operation;
    space_withdraw(operation, room->claimed_before);
    space_book(operation, room->claimed_before, operation->budget.purpose);
    jobs_answer(operation->volumes->jobs, &room->call);
}

// The copy is given a little more than was measured, since its source may be growing. Nothing is
// given up for one that would not fit anyway.
static void claim_room(void *context)
{
    struct room_call *room = context;
    struct operation *operation = room->operation;
    room->claimed_before = operation->claimed_bytes;
    claim(operation, 0);
    struct volumes_space space = pool_space(operation->pool);
    bool fits = room->bytes <= available_for(&space, operation->budget.purpose, space.kept_bytes);
    if (fits)
        claim(operation, MAX(room->claimed_before, room->bytes + room->bytes / 16));
    if (fits && keeper_must_make_room(operation->volumes))
        keeper_make_room(operation->volumes, on_room_made, room);
    else
        on_room_made(room);
}

static void ask_for_room(struct loop_call *call)
{
    struct room_call *room = CONTAINER_OF(call, struct room_call, call);
    if (kept_are_unmeasured(room->operation->volumes))
        kept_await_measuring(room->operation->volumes, claim_room, room);
    else
        claim_room(room);
}

void space_make_room(struct operation *operation, int64_t bytes)
{
    struct room_call room = {.call.run = ask_for_room, .operation = operation, .bytes = bytes};
    if (bytes > operation->budget.bytes && !operation->spares_kept &&
        jobs_is_on_worker(operation->volumes->jobs))
        jobs_call_loop(operation->volumes->jobs, &room.call);
}

void space_withdraw(struct operation *operation, int64_t booked_bytes)
{
    operation->pool->account.booked_bytes -= booked_bytes;
    claim(operation, 0);
}

void space_release(struct operation *operation)
{
    claim(operation, 0);
}

int space_check_afterwards(const struct operation *operation, struct err *err)
{
    struct space_reading space = free_space_read(operation->pool);
    if (space.free_bytes >= operation->budget.least_free_bytes)
        return 0;
    return err_set(err, -ENOSPC,
                   "not enough space: it would leave %s free, and %s must stay free for the host",
                   quantity_human(space.free_bytes).text,
                   quantity_human(operation->budget.least_free_bytes).text);
}
