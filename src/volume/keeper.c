// WHEN A KEPT ITEM IS ERASED
//
// Its space counts as available, but the kubelet and the pods see only what is really free. So kept
// items may never lie in the reserve or in what is owed. The keeper checks that every ten seconds,
// and before an operation takes space. It erases an item when one of these holds:
//
// 1. It has been kept for its time.
// 2. Space or inodes are short. The oldest item of the namespace that keeps most goes first, with
//    the items that were deleted together with it, and no more go than the shortage calls for.
// 3. More than MOST_KEPT_ITEMS are kept, since each takes memory. The order is the same, by count.
//
// A shortage may only seem to be one: what a pod has written counts twice until its volume is
// measured, and erased data takes a while to come back as free space. So the keeper first measures
// the volumes and the kept items, and waits for such space. While the reserve itself is short, it
// waits only briefly, and frees just what the reserve lacks.
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/str.h"
#include "base/waiters.h"
#include "store/moves.h"
#include "volume/space.h"
#include "volume/usage.h"

enum {
    CHECK_EVERY_MS = 10 * 1000,
    GATHER_MS = 50,
    AWAIT_SPACE_MS = 250,
    SAVE_RUNNING_TIME_MS = 10 * 60 * 1000,
    MOST_KEPT_ITEMS = 5000,
    // The kubelet evicts pods below 5%.
    LEAST_FREE_INODES_PERCENT = 10,
    // Erasing fewer than this would not save the node, so it is not worth anybody's data.
    LEAST_KEPT_INODES_PERCENT = 1,
    URGENT_MEASURING_MS = 2000,
};

static void advance(void *context);

static void on_timer(uv_timer_t *timer)
{
    struct keeper *keeper = CONTAINER_OF(timer, struct keeper, timer);
    if (!keeper->is_running) {
        keeper->has_measured_volumes = keeper->has_failed = false;
        keeper->measured_kept_ms = 0;
    }
    keeper->is_running = true;
    keeper->has_read_space = false;
    advance(CONTAINER_OF(keeper, struct volumes, keeper));
}

void keeper_wake(struct volumes *volumes)
{
    struct keeper *keeper = &volumes->keeper;
    if (keeper->count && !keeper->is_running && !volumes->stopping &&
        !(uv_is_active((uv_handle_t *)&keeper->timer) &&
          uv_timer_get_due_in(&keeper->timer) <= GATHER_MS))
        uv_timer_start(&keeper->timer, on_timer, GATHER_MS, 0);
}

static void end_round(struct volumes *volumes)
{
    struct keeper *keeper = &volumes->keeper;
    keeper->is_running = false;
    volumes->pool.account.expected_free_bytes = 0;
    int64_t sleep_ms = CHECK_EVERY_MS;
    LIST_FOREACH (struct kept_item, kept, &keeper->items) {
        int64_t left_ms = kept_ms_left(volumes, kept);
        if (left_ms > 0)
            sleep_ms = MIN(sleep_ms, left_ms + 1);
    }
    if (keeper->count && !volumes->stopping)
        uv_timer_start(&keeper->timer, on_timer, (uint64_t)sleep_ms, 0);
    waiters_answer(&keeper->waiters);
}

static void submit(struct volumes *volumes, void (*run)(struct job *), void (*done)(struct job *))
{
    volumes->keeper.job = (struct job){.run = run, .done = done};
    jobs_submit(volumes->jobs, JOB_SHORT, &volumes->keeper.job);
}

static struct volumes *volumes_of(struct job *job)
{
    return CONTAINER_OF(job, struct volumes, keeper.job);
}

static void erase_run(struct job *job)
{
    const struct volumes *volumes = volumes_of(job);
    const struct keeper *keeper = &volumes->keeper;
    struct err err;
    if (store_discard(&volumes->pool.store, keeper->erasing, keeper->erasing_count, &err) < 0)
        log_warn("cannot erase a deleted item: %s", err.msg);
}

static void erase_done(struct job *job)
{
    struct volumes *volumes = volumes_of(job);
    struct keeper *keeper = &volumes->keeper;
    struct space_account *account = &volumes->pool.account;
    for (size_t i = 0; i < keeper->erasing_count; i++) {
        const struct move *move = &keeper->erasing[i];
        struct kept_item *kept = move->is_done ? kept_find(volumes, move->from) : NULL;
        keeper->has_failed |= !kept;
        if (!kept)
            continue;
        account->expected_free_bytes =
            MAX(account->expected_free_bytes, volumes->pool.free_space.latest.free_bytes) +
            MAX(kept->held_bytes, 0);
        kept_forget(volumes, kept);
    }
    LIST_FOREACH (struct kept_item, kept, &keeper->items)
        if (kept->is_doomed)
            kept->is_doomed = kept->is_being_erased = false;
    arena_free(&keeper->arena);
    keeper->has_read_space = false;
    pool_sweep(&volumes->pool);
    advance(volumes);
}

static void erase_doomed(struct volumes *volumes)
{
    struct keeper *keeper = &volumes->keeper;
    keeper->erasing = arena_alloc(&keeper->arena, keeper->count * sizeof *keeper->erasing);
    keeper->erasing_count = 0;
    LIST_FOREACH (struct kept_item, kept, &keeper->items)
        if (kept->is_doomed)
            keeper->erasing[keeper->erasing_count++].from =
                arena_strdup(&keeper->arena, kept->path);
    submit(volumes, erase_run, erase_done);
}

static bool is_at_rest(const struct kept_item *kept)
{
    return !kept->is_being_restored && !kept->is_being_erased;
}

static void doom(struct kept_item *kept, enum log_level level, const char *why)
{
    const struct record *record = kept->record;
    kept->is_doomed = kept->is_being_erased = true;
    log_write(level, "erasing the %s data of %s %s (%s/%s) %s",
              kept->kind == KEPT_REPLACED_DATA ? "replaced" : "deleted",
              item_kind_name(record->kind), record->id, str_or(record->owner.namespace, ""),
              str_or(record->owner.name, ""), why);
}

static bool doom_expired(struct volumes *volumes)
{
    bool found = false;
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
        if (is_at_rest(kept) && kept_ms_left(volumes, kept) <= 0) {
            found = true;
            doom(kept, LOG_LEVEL_INFO, "since it was kept for its time");
        }
    return found;
}

enum shortage { SHORT_OF_BYTES, SHORT_OF_INODES, TOO_MANY_ITEMS };

static int64_t weight_of(const struct kept_item *kept, enum shortage shortage)
{
    if (shortage == SHORT_OF_BYTES)
        return kept->held_bytes < 0 ? kept->record->bytes : kept->held_bytes;
    return shortage == SHORT_OF_INODES ? kept->held_inodes : 1;
}

struct tally {
    int64_t weight;
    struct kept_item *oldest;
};

// The oldest item of the namespace that keeps most, or NULL.
static struct kept_item *next_to_give_up(const struct keeper *keeper, enum shortage shortage)
{
    auto_arena struct arena arena = {0};
    struct map tallies = {0};
    const struct tally *most = NULL;
    LIST_FOREACH (struct kept_item, kept, &keeper->items) {
        if (!is_at_rest(kept))
            continue;
        const char *namespace = str_or(kept->record->owner.namespace, "");
        struct tally *tally = map_get(&tallies, namespace);
        if (!tally) {
            tally = ARENA_NEW(&arena, struct tally);
            tally->oldest = kept;
            map_put(&tallies, namespace, tally);
        }
        tally->weight += weight_of(kept, shortage);
        if (!most || tally->weight > most->weight)
            most = tally;
    }
    map_free(&tallies);
    return most ? most->oldest : NULL;
}

// Dooms the next item and those that were deleted with it. Returns the bytes that they hold, which
// is INT64_MAX if that is not known, or -1 if there is none.
static int64_t give_up_next(struct keeper *keeper, enum shortage shortage)
{
    static const char *const reasons[] = {"early, since its space is needed",
                                          "early, since the disk is short of inodes",
                                          "early, since too many are kept"};
    const struct kept_item *next = next_to_give_up(keeper, shortage);
    int64_t bytes = next ? 0 : -1;
    LIST_FOREACH (struct kept_item, kept, &keeper->items) {
        if (!next || !is_at_rest(kept) || kept->stamp.running_ms != next->stamp.running_ms)
            continue;
        doom(kept, LOG_LEVEL_WARN, reasons[shortage]);
        keeper->given_up++;
        bytes = kept->held_bytes < 0 || bytes == INT64_MAX ? INT64_MAX : bytes + kept->held_bytes;
    }
    return bytes;
}

static bool give_up_bytes(struct volumes *volumes, int64_t short_bytes)
{
    struct keeper *keeper = &volumes->keeper;
    int64_t bytes;
    bool found = false;
    while (short_bytes > 0 && (bytes = give_up_next(keeper, SHORT_OF_BYTES)) >= 0) {
        found = true;
        // Of an item that has not been measured, the whole shortage is awaited.
        if (bytes == INT64_MAX)
            volumes->pool.account.expected_free_bytes =
                volumes->pool.free_space.latest.free_bytes + short_bytes;
        short_bytes -= bytes;
    }
    return found;
}

static void save_run(struct job *job)
{
    const struct volumes *volumes = volumes_of(job);
    running_time_save(&volumes->pool.store, volumes->keeper.saved_ms);
}

static void job_done(struct job *job)
{
    advance(volumes_of(job));
}

// Filesystems give erased space back when they commit.
static void commit_run(struct job *job)
{
    syncfs(volumes_of(job)->pool.store.root_fd);
}

static void look_again_soon(struct job *job)
{
    struct volumes *volumes = volumes_of(job);
    if (volumes->stopping)
        end_round(volumes);
    else
        uv_timer_start(&volumes->keeper.timer, on_timer, AWAIT_SPACE_MS, 0);
}

static void on_volumes_measured(void *context, const struct err *err)
{
    (void)err;
    struct volumes *volumes = context;
    volumes->keeper.has_read_space = false;
    advance(volumes);
}

// Pods write and delete while they are measured, so the better of the two readings counts.
static int64_t bytes_short(const struct volumes *volumes, const struct volumes_space *space)
{
    const struct keeper *keeper = &volumes->keeper;
    int64_t spare = space->spare_bytes - space->kept_bytes;
    if (keeper->has_measured_volumes && !space->below_reserve)
        spare += MAX(keeper->earlier_free_bytes - space->free_bytes, 0);
    return -spare;
}

static bool are_inodes_worth_freeing(const struct volumes *volumes)
{
    const struct space_reading *reading = &volumes->pool.free_space.latest;
    int64_t percent = reading->total_inodes / 100, held = 0;
    LIST_FOREACH (struct kept_item, kept, &volumes->keeper.items)
        held += kept->held_inodes;
    return reading->free_inodes < percent * LEAST_FREE_INODES_PERCENT &&
           held >= percent * LEAST_KEPT_INODES_PERCENT;
}

static void give_up_for(struct volumes *volumes, const struct volumes_space *space,
                        int64_t short_bytes)
{
    // What is owed has not been measured yet, so the rest of the shortage may be none.
    if (space->below_reserve)
        short_bytes = space->reserve_bytes - space->free_bytes;
    volumes->pool.account.expected_free_bytes = 0;
    if (short_bytes > 0 ? give_up_bytes(volumes, short_bytes)
                        : give_up_next(&volumes->keeper, SHORT_OF_INODES) >= 0)
        erase_doomed(volumes);
    else
        end_round(volumes);
}

static void relieve_shortage(struct volumes *volumes, const struct volumes_space *space,
                             int64_t short_bytes)
{
    struct keeper *keeper = &volumes->keeper;
    struct pool *pool = &volumes->pool;
    bool needs_figures = short_bytes > 0 && !space->below_reserve && keeper->count;
    bool is_on_its_way = pool->account.expected_free_bytes > space->free_bytes &&
                         clock_steady_ms() < pool->sweep.ended_ms + pool_settling_ms(pool);
    bool may_wait =
        needs_figures || clock_steady_ms() < keeper->measured_kept_ms + URGENT_MEASURING_MS;
    if (pool->sweep.running || (may_wait && keeper->measurement)) {
        look_again_soon(&keeper->job);
    } else if (is_on_its_way) {
        submit(volumes, commit_run, look_again_soon);
    } else if (needs_figures && !keeper->has_measured_volumes) {
        keeper->has_measured_volumes = true;
        keeper->earlier_free_bytes = space->free_bytes;
        usage_measure_all(volumes, on_volumes_measured, volumes);
    } else if (keeper->count > 1 && !keeper->measured_kept_ms) {
        // A kept item comes to hold the shared blocks that a pod overwrites.
        keeper->measured_kept_ms = clock_steady_ms();
        volumes_measure_kept(volumes);
        advance(volumes);
    } else {
        give_up_for(volumes, space, short_bytes);
    }
}

// Takes the round's next step, and is called again when that has ended.
static void advance(void *context)
{
    struct volumes *volumes = context;
    struct keeper *keeper = &volumes->keeper;
    kept_measure(volumes);
    struct volumes_space space = volumes_space(volumes);
    const struct space_reading *reading = &volumes->pool.free_space.latest;
    int64_t short_bytes = bytes_short(volumes, &space);
    if (volumes->stopping || keeper->has_failed) {
        end_round(volumes);
        return;
    }
    if (!keeper->has_read_space) {
        keeper->has_read_space = true;
        volumes_refresh_space(volumes, advance, volumes);
    } else if (doom_expired(volumes) ||
               (keeper->count > MOST_KEPT_ITEMS && give_up_next(keeper, TOO_MANY_ITEMS) >= 0)) {
        erase_doomed(volumes);
    } else if (keeper->count &&
               kept_running_ms(volumes) > keeper->saved_ms + SAVE_RUNNING_TIME_MS) {
        keeper->saved_ms = kept_running_ms(volumes);
        submit(volumes, save_run, job_done);
    } else if (reading->total_bytes > 0 && (short_bytes > 0 || are_inodes_worth_freeing(volumes))) {
        relieve_shortage(volumes, &space, short_bytes);
    } else {
        end_round(volumes);
    }
}

bool keeper_must_make_room(const struct volumes *volumes)
{
    struct volumes_space space = volumes_space(volumes);
    return (volumes->keeper.count || space.kept_bytes > 0) &&
           space.spare_bytes < space.kept_bytes && !volumes->stopping;
}

void keeper_make_room(struct volumes *volumes, void (*done)(void *context), void *context)
{
    waiters_add(&volumes->keeper.waiters, done, context);
    if (!volumes->keeper.is_running)
        uv_timer_start(&volumes->keeper.timer, on_timer, 0, 0);
}

void keeper_start(struct volumes *volumes, uv_loop_t *loop)
{
    uv_timer_init(loop, &volumes->keeper.timer);
    keeper_wake(volumes);
}

// A round that waits for a worker ends when that returns.
void keeper_stop(struct volumes *volumes)
{
    bool waits_for_timer = uv_is_active((uv_handle_t *)&volumes->keeper.timer);
    uv_close((uv_handle_t *)&volumes->keeper.timer, NULL);
    if (waits_for_timer)
        end_round(volumes);
}
