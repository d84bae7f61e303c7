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
    advance(CONTAINER_OF(keeper, struct disk, keeper));
}

void keeper_wake(struct disk *disk)
{
    struct keeper *keeper = &disk->keeper;
    if (keeper->count && !keeper->is_running && !disk->volumes->stopping &&
        !(uv_is_active((uv_handle_t *)&keeper->timer) &&
          uv_timer_get_due_in(&keeper->timer) <= GATHER_MS))
        uv_timer_start(&keeper->timer, on_timer, GATHER_MS, 0);
}

static void end_round(struct disk *disk)
{
    struct keeper *keeper = &disk->keeper;
    keeper->is_running = false;
    disk->account.expected_free_bytes = 0;
    int64_t sleep_ms = CHECK_EVERY_MS;
    KEPT_FOREACH (kept, disk) {
        int64_t left_ms = kept_ms_left(disk->volumes, kept);
        if (left_ms > 0)
            sleep_ms = MIN(sleep_ms, left_ms + 1);
    }
    if (keeper->count && !disk->volumes->stopping)
        uv_timer_start(&keeper->timer, on_timer, (uint64_t)sleep_ms, 0);
    waiters_answer(&keeper->waiters);
}

static void submit(struct disk *disk, void (*run)(struct job *), void (*done)(struct job *))
{
    disk->keeper.job = (struct job){.run = run, .done = done};
    jobs_submit(disk->jobs, JOB_SHORT, &disk->keeper.job);
}

static struct disk *disk_of(struct job *job)
{
    return CONTAINER_OF(job, struct disk, keeper.job);
}

static void erase_doomed(struct disk *disk);

static void erase_run(struct job *job)
{
    const struct disk *disk = disk_of(job);
    const struct keeper *keeper = &disk->keeper;
    struct err err;
    if (store_discard(&keeper->erasing_in->store, keeper->erasing, keeper->erasing_count, &err) < 0)
        log_warn("cannot erase a deleted item: %s", err.msg);
}

static void erase_done(struct job *job)
{
    struct disk *disk = disk_of(job);
    struct keeper *keeper = &disk->keeper;
    struct space_account *account = &disk->account;
    for (size_t i = 0; i < keeper->erasing_count; i++) {
        const struct move *move = &keeper->erasing[i];
        struct kept_item *kept = move->is_done ? kept_find(disk->volumes, move->from) : NULL;
        keeper->has_failed |= !kept;
        if (!kept)
            continue;
        account->expected_free_bytes =
            MAX(account->expected_free_bytes, disk->free_space.latest.free_bytes) +
            MAX(kept->held_bytes, 0);
        kept_forget(kept);
    }
    bool has_more = false;
    KEPT_FOREACH (kept, disk) {
        if (kept->is_doomed && keeper->has_failed)
            kept->is_doomed = kept->is_being_erased = false;
        has_more |= kept->is_doomed;
    }
    arena_free(&keeper->arena);
    keeper->has_read_space = false;
    pool_sweep(keeper->erasing_in);
    if (has_more)
        erase_doomed(disk);
    else
        advance(disk);
}

// One pool's at a time.
static void erase_doomed(struct disk *disk)
{
    struct keeper *keeper = &disk->keeper;
    keeper->erasing = arena_alloc(&keeper->arena, keeper->count * sizeof *keeper->erasing);
    keeper->erasing_count = 0;
    keeper->erasing_in = NULL;
    KEPT_FOREACH (kept, disk) {
        if (!kept->is_doomed || (keeper->erasing_in && kept->pool != keeper->erasing_in))
            continue;
        keeper->erasing_in = kept->pool;
        keeper->erasing[keeper->erasing_count++].from = arena_strdup(&keeper->arena, kept->path);
    }
    submit(disk, erase_run, erase_done);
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

static bool doom_expired(struct disk *disk)
{
    bool found = false;
    KEPT_FOREACH (kept, disk)
        if (is_at_rest(kept) && kept_ms_left(disk->volumes, kept) <= 0) {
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
static struct kept_item *next_to_give_up(const struct disk *disk, enum shortage shortage)
{
    auto_arena struct arena arena = {0};
    struct map tallies = {0};
    const struct tally *most = NULL;
    KEPT_FOREACH (kept, disk) {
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
static int64_t give_up_next(struct disk *disk, enum shortage shortage)
{
    static const char *const reasons[] = {"early, since its space is needed",
                                          "early, since the disk is short of inodes",
                                          "early, since too many are kept"};
    const struct kept_item *next = next_to_give_up(disk, shortage);
    int64_t bytes = next ? 0 : -1;
    KEPT_FOREACH (kept, disk) {
        if (!next || !is_at_rest(kept) || kept->stamp.running_ms != next->stamp.running_ms)
            continue;
        doom(kept, LOG_LEVEL_WARN, reasons[shortage]);
        disk->volumes->kept.given_up++;
        bytes = kept->held_bytes < 0 || bytes == INT64_MAX ? INT64_MAX : bytes + kept->held_bytes;
    }
    return bytes;
}

static bool give_up_bytes(struct disk *disk, int64_t short_bytes)
{
    int64_t bytes;
    bool found = false;
    while (short_bytes > 0 && (bytes = give_up_next(disk, SHORT_OF_BYTES)) >= 0) {
        found = true;
        // Of an item that has not been measured, the whole shortage is awaited.
        if (bytes == INT64_MAX)
            disk->account.expected_free_bytes = disk->free_space.latest.free_bytes + short_bytes;
        short_bytes -= bytes;
    }
    return found;
}

static void save_run(struct job *job)
{
    const struct disk *disk = disk_of(job);
    running_time_save(&disk->volumes->pools->store, disk->volumes->kept.saved_ms);
}

static void job_done(struct job *job)
{
    advance(disk_of(job));
}

// Filesystems give erased space back when they commit.
static void commit_run(struct job *job)
{
    syncfs(disk_of(job)->facts.fd);
}

static void look_again_soon(struct job *job)
{
    struct disk *disk = disk_of(job);
    if (disk->volumes->stopping)
        end_round(disk);
    else
        uv_timer_start(&disk->keeper.timer, on_timer, AWAIT_SPACE_MS, 0);
}

static void on_volumes_measured(void *context, const struct err *err)
{
    (void)err;
    struct disk *disk = context;
    disk->keeper.has_read_space = false;
    advance(disk);
}

// Pods write and delete while they are measured, so the better of the two readings counts.
static int64_t bytes_short(const struct disk *disk, const struct volumes_space *space)
{
    const struct keeper *keeper = &disk->keeper;
    int64_t spare = space->spare_bytes - space->kept_bytes;
    if (keeper->has_measured_volumes && !space->below_reserve)
        spare += MAX(keeper->earlier_free_bytes - space->free_bytes, 0);
    // A copy counts twice until it ends, and room was made for it before it began.
    if (!keeper->waiters.first && !space->below_reserve)
        spare += disk->account.claimed_bytes;
    return -spare;
}

static bool are_inodes_worth_freeing(const struct disk *disk)
{
    const struct space_reading *reading = &disk->free_space.latest;
    int64_t percent = reading->total_inodes / 100, held = 0;
    KEPT_FOREACH (kept, disk)
        held += kept->held_inodes;
    return reading->free_inodes < percent * LEAST_FREE_INODES_PERCENT &&
           held >= percent * LEAST_KEPT_INODES_PERCENT;
}

static void give_up_for(struct disk *disk, const struct volumes_space *space, int64_t short_bytes)
{
    // What is owed has not been measured yet, so the rest of the shortage may be none.
    if (space->below_reserve)
        short_bytes = space->reserve_bytes - space->free_bytes;
    disk->account.expected_free_bytes = 0;
    if (short_bytes > 0 ? give_up_bytes(disk, short_bytes)
                        : give_up_next(disk, SHORT_OF_INODES) >= 0)
        erase_doomed(disk);
    else
        end_round(disk);
}

static void relieve_shortage(struct disk *disk, const struct volumes_space *space,
                             int64_t short_bytes)
{
    struct keeper *keeper = &disk->keeper;
    int64_t swept_ms;
    bool is_sweeping = disk_is_sweeping(disk, &swept_ms);
    bool needs_figures = short_bytes > 0 && !space->below_reserve && keeper->count;
    bool is_on_its_way = disk->account.expected_free_bytes > space->free_bytes &&
                         clock_steady_ms() < swept_ms + disk_settling_ms(disk);
    bool may_wait =
        needs_figures || clock_steady_ms() < keeper->measured_kept_ms + URGENT_MEASURING_MS;
    if (is_sweeping || (may_wait && keeper->measurement)) {
        look_again_soon(&keeper->job);
    } else if (is_on_its_way) {
        submit(disk, commit_run, look_again_soon);
    } else if (needs_figures && !keeper->has_measured_volumes) {
        keeper->has_measured_volumes = true;
        keeper->earlier_free_bytes = space->free_bytes;
        usage_measure_all(disk, on_volumes_measured, disk);
    } else if (keeper->count > 1 && !keeper->measured_kept_ms) {
        // A kept item comes to hold the shared blocks that a pod overwrites.
        keeper->measured_kept_ms = clock_steady_ms();
        kept_measure_again(disk);
        advance(disk);
    } else {
        give_up_for(disk, space, short_bytes);
    }
}

// Takes the round's next step, and is called again when that has ended.
static void advance(void *context)
{
    struct disk *disk = context;
    struct keeper *keeper = &disk->keeper;
    kept_measure(disk);
    struct volumes_space space = disk_space(disk);
    const struct space_reading *reading = &disk->free_space.latest;
    int64_t short_bytes = bytes_short(disk, &space);
    if (disk->volumes->stopping || keeper->has_failed) {
        end_round(disk);
        return;
    }
    if (!keeper->has_read_space) {
        keeper->has_read_space = true;
        free_space_refresh(disk, advance, disk);
    } else if (doom_expired(disk) ||
               (keeper->count > MOST_KEPT_ITEMS && give_up_next(disk, TOO_MANY_ITEMS) >= 0)) {
        erase_doomed(disk);
    } else if (keeper->count && kept_running_ms(disk->volumes) >
                                    disk->volumes->kept.saved_ms + SAVE_RUNNING_TIME_MS) {
        disk->volumes->kept.saved_ms = kept_running_ms(disk->volumes);
        keeper->job = (struct job){.run = save_run, .done = job_done};
        jobs_submit(disk->volumes->jobs, JOB_SHORT, &keeper->job);
    } else if (reading->total_bytes > 0 && (short_bytes > 0 || are_inodes_worth_freeing(disk))) {
        relieve_shortage(disk, &space, short_bytes);
    } else {
        end_round(disk);
    }
}

bool keeper_must_make_room(const struct disk *disk)
{
    struct volumes_space space = disk_space(disk);
    return (disk->keeper.count || space.kept_bytes > 0) && space.spare_bytes < space.kept_bytes &&
           !disk->volumes->stopping;
}

void keeper_make_room(struct disk *disk, void (*done)(void *context), void *context)
{
    waiters_add(&disk->keeper.waiters, done, context);
    if (!disk->keeper.is_running)
        uv_timer_start(&disk->keeper.timer, on_timer, 0, 0);
}

void keeper_start(struct disk *disk, uv_loop_t *loop)
{
    uv_timer_init(loop, &disk->keeper.timer);
}

// A round that waits for a worker ends when that returns.
void keeper_stop(struct disk *disk)
{
    bool waits_for_timer = uv_is_active((uv_handle_t *)&disk->keeper.timer);
    uv_close((uv_handle_t *)&disk->keeper.timer, NULL);
    if (waits_for_timer)
        end_round(disk);
}
