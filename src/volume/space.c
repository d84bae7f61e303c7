#include "volume/space.h"

#include <sys/param.h>

#include "codec/quantity.h"
#include "volume/backend/backend.h"
#include "volume/backend/size.h"
#include "volume/operation.h"

struct volumes_space disk_space(const struct disk *disk)
{
    const struct space_account *account = &disk->account;
    const struct space_reading *reading = &disk->free_space.latest;
    struct volumes_space space = {.total_bytes = reading->total_bytes,
                                  .free_bytes = reading->free_bytes,
                                  .overcommit = disk->volumes->options.overcommit};
    __int128 owed = account->claimed_bytes;
    POOLS_FOREACH (pool, disk->volumes) {
        if (pool->disk != disk)
            continue;
        space.reserve_bytes = MAX(space.reserve_bytes,
                                  config_share_bytes(&pool->settings.reserve, space.total_bytes));
        owed += space.overcommit ? 0 : pool->owed_bytes;
    }
    space.below_reserve = space.free_bytes < space.reserve_bytes;
    space.owed_bytes = owed < INT64_MAX / 2 ? (int64_t)owed : INT64_MAX / 2;
    space.kept_bytes =
        account->kept_bytes + MAX(account->expected_free_bytes - space.free_bytes, 0);
    space.spare_bytes =
        space.free_bytes + space.kept_bytes - space.reserve_bytes - space.owed_bytes;
    space.available_bytes = space.spare_bytes > 0 ? space.spare_bytes : 0;
    space.has_no_room = space.available_bytes < DISK_BLOCK_BYTES;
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
    if (item->record->kind == ITEM_VOLUME)
        item->pool->promised_bytes += sign * record_most_bytes(item->record);
    item->pool->owed_bytes += sign * owed_to(item);
}

struct volumes_space pool_space(const struct pool *pool)
{
    struct volumes_space space = pool->disk ? disk_space(pool->disk) : (struct volumes_space){0};
    space.promised_bytes = (int64_t)MIN(pool->promised_bytes, INT64_MAX);
    return space;
}

int64_t volumes_owed_to(const struct volumes *volumes, const struct record *record)
{
    const struct item *item = item_find(volumes, record->kind, record->id);
    return item->pool->overcommit ? 0 : owed_to(item);
}

static int check_room_on(const struct disk *disk, const struct kept_item *const *items,
                         struct err *err)
{
    struct volumes_space space = disk_space(disk);
    size_t others = disk->keeper.count;
    __int128 owed = 0;
    for (; *items; items++) {
        if ((*items)->pool->disk != disk)
            continue;
        owed += owed_beyond((*items)->record, MAX((*items)->held_bytes, 0));
        others--;
    }
    int64_t spare = MAX(space.spare_bytes - space.kept_bytes, 0);
    if (others == 0 || space.overcommit || owed <= spare)
        return 0;
    return err_set(err, -ENOSPC,
                   "it needs up to %s of room to grow, and only %s is available without erasing "
                   "other deleted data",
                   quantity_human((int64_t)MIN(owed, INT64_MAX)).text, quantity_human(spare).text);
}

int kept_check_room_for(const struct volumes *volumes, const struct kept_item *const *items,
                        struct err *err)
{
    POOLS_FOREACH (pool, volumes)
        if (pool->disk && check_room_on(pool->disk, items, err) < 0)
            return err_code(err);
    return 0;
}

bool pool_shares_blocks(const struct pool *pool)
{
    return pool->disk && disk_shares_blocks(pool->disk);
}

bool volume_is_preallocated(const struct record *volume)
{
    return backend_of(volume)->is_preallocated;
}

bool pool_is_taking_space(const struct pool *pool)
{
    LIST_FOREACH (struct operation, operation, &pool->volumes->operations)
        BOOKINGS_FOREACH (booking, operation)
            if (booking->pool->disk == pool->disk &&
                (booking->claimed_bytes > 0 || booking->budget.shared.bytes))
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
    bool is_named = pool->volumes->pool_count > 1;
    bool overcommit_helps =
        !space.overcommit && space.free_bytes - space.reserve_bytes > (is_preallocated ? bytes : 0);
    return err_set(
        err, -ENOSPC,
        "not enough space%s%s: %s is needed and %s is available (%s free, %s reserved for "
        "the host, %s owed to volumes); see `orlop df`, and free some space%s",
        is_named ? " in pool " : "", is_named ? pool->settings.name : "",
        quantity_human(bytes).text, quantity_human(available).text,
        quantity_human(space.free_bytes).text, quantity_human(space.reserve_bytes).text,
        quantity_human(space.owed_bytes).text,
        overcommit_helps   ? ", or configure overcommit"
        : space.overcommit ? ", or lower the reserve"
                           : "");
}

static void claim(struct booking *booking, int64_t bytes)
{
    booking->pool->disk->account.claimed_bytes += bytes - booking->claimed_bytes;
    booking->claimed_bytes = bytes;
}

void space_book(struct booking *booking, int64_t bytes, enum space_purpose purpose)
{
    struct space_account *account = &booking->pool->disk->account;
    struct volumes_space space = pool_space(booking->pool);
    booking->budget =
        (struct space_budget){.bytes = available_for(&space, purpose, 0),
                              .bytes_with_kept = available_for(&space, purpose, space.kept_bytes),
                              .purpose = purpose,
                              .has_kept_items = booking->pool->disk->keeper.count > 0,
                              .least_free_bytes = least_free_for(&space, purpose)};
    // A copy into space that is set aside has been counted already.
    if (bytes == 0)
        booking->budget.shared =
            (struct shared_spending){&account->booked_bytes, account->booked_bytes};
    claim(booking, bytes);
    account->booked_bytes += bytes;
}

bool space_book_more(struct booking *booking, int64_t bytes)
{
    struct copy_control control = {.budget_bytes = booking->budget.bytes,
                                   .shared = booking->budget.shared};
    struct err ignored;
    if (copy_control_spend(&control, bytes, &ignored) < 0)
        return false;
    booking->budget.booked_more += bytes;
    if (booking->claimed_bytes < booking->budget.booked_more)
        claim(booking, booking->budget.booked_more);
    return true;
}

void space_lower_claim(struct booking *booking, int64_t bytes)
{
    claim(booking, MIN(booking->claimed_bytes, MAX(bytes, 0)));
}

struct room_call {
    struct loop_call call;
    struct booking *booking;
    int64_t bytes, claimed_before;
};

static void on_room_made(void *context)
{
    struct room_call *room = context;
    struct booking *booking = room->booking;
    space_withdraw(booking, room->claimed_before);
    space_book(booking, room->claimed_before, booking->budget.purpose);
    jobs_answer(booking->operation->jobs, &room->call);
}

// The copy is given a little more than was measured, since its source may be growing. Nothing is
// given up for one that would not fit anyway.
static void claim_room(void *context)
{
    struct room_call *room = context;
    struct booking *booking = room->booking;
    room->claimed_before = booking->claimed_bytes;
    claim(booking, 0);
    struct volumes_space space = pool_space(booking->pool);
    bool fits = room->bytes <= available_for(&space, booking->budget.purpose, space.kept_bytes);
    if (fits)
        claim(booking, MAX(room->claimed_before, room->bytes + room->bytes / 16));
    if (fits && keeper_must_make_room(booking->pool->disk))
        keeper_make_room(booking->pool->disk, on_room_made, room);
    else
        on_room_made(room);
}

static void ask_for_room(struct loop_call *call)
{
    struct room_call *room = CONTAINER_OF(call, struct room_call, call);
    if (kept_are_unmeasured(room->booking->pool->disk))
        kept_await_measuring(room->booking->pool->disk, claim_room, room);
    else
        claim_room(room);
}

void space_make_room(struct booking *booking, int64_t bytes)
{
    struct room_call room = {.call.run = ask_for_room, .booking = booking, .bytes = bytes};
    if (bytes > booking->budget.bytes && !booking->operation->spares_kept &&
        jobs_is_on_worker(booking->operation->jobs))
        jobs_call_loop(booking->operation->jobs, &room.call);
}

void space_withdraw(struct booking *booking, int64_t booked_bytes)
{
    booking->pool->disk->account.booked_bytes -= booked_bytes;
    claim(booking, 0);
}

void space_release(struct booking *booking)
{
    claim(booking, 0);
}

int space_check_afterwards(const struct booking *booking, struct err *err)
{
    struct space_reading space = free_space_read(booking->pool->disk);
    if (space.free_bytes >= booking->budget.least_free_bytes)
        return 0;
    return err_set(err, -ENOSPC,
                   "not enough space: it would leave %s free, and %s must stay free for the host",
                   quantity_human(space.free_bytes).text,
                   quantity_human(booking->budget.least_free_bytes).text);
}
