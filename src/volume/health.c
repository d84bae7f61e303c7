#include "volume/health.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "host/block/superblock.h"
#include "volume/backend/backend.h"
#include "volume/operation.h"

// Filesystems refuse writes a little before their last block or inode is taken. A volume counts as
// full with less than a hundredth left, which on a large one must also be less than these.
enum { FULL_BELOW_BYTES = 16 << 20, FULL_BELOW_INODES = 64 };
enum { FRESH_MS = 1000 };

struct volume_health *health_of(struct item *item)
{
    if (!item->health)
        item->health = xzalloc(sizeof *item->health);
    return item->health;
}

// The room within the volume's own limits, whatever the store's filesystem has left.
static bool own_room(const struct volumes *volumes, const struct item *item,
                     struct volume_room *ret)
{
    struct volume_fill fill;
    if (!item || !volume_last_fill(volumes, item->record->id, &fill))
        return false;
    int64_t unused = fill.usable_bytes - fill.used_bytes;
    *ret =
        (struct volume_room){fill.used_bytes, fill.usable_bytes, unused > 0 ? unused : 0,
                             item->used_inodes, item->health ? item->health->available_inodes : 0};
    return true;
}

bool health_room(const struct volumes *volumes, const struct record *volume,
                 struct volume_room *ret)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, volume->id);
    if (!own_room(volumes, item, ret))
        return false;
    if (backend_of(volume)->is_preallocated)
        return true;
    const struct space_reading *pool = &item->pool->disk->free_space.latest;
    if (ret->available_bytes > pool->free_bytes)
        ret->available_bytes = pool->free_bytes;
    ret->available_inodes = pool->free_inodes;
    return pool->total_bytes > 0;
}

static bool is_used_up(int64_t used, int64_t available, int64_t threshold)
{
    return available < threshold && available * 100 < used + available;
}

static enum fault graver(enum fault a, enum fault b)
{
    return a && (!b || a < b) ? a : b;
}

static enum fault noted_fault(const struct volume_health *health)
{
    enum fault mounting = health->failed_to_mount ? FAULT_UNMOUNTABLE : FAULT_NONE;
    return graver(health->data_fault, health->measured_fault ? health->measured_fault : mounting);
}

enum fault health_fault(const struct volumes *volumes, const struct record *record)
{
    const struct item *item = item_find(volumes, record->kind, record->id);
    if (item && item->health && noted_fault(item->health))
        return noted_fault(item->health);
    struct volume_room room;
    if (record->kind == ITEM_SNAPSHOT || !own_room(volumes, item, &room))
        return FAULT_NONE;
    if (volumes_why_size_unenforced(volumes, record))
        return limit_is_exceeded(room.used_bytes, room.usable_bytes) ? FAULT_OVER_SIZE : FAULT_NONE;
    if (is_used_up(room.used_bytes, room.available_bytes, FULL_BELOW_BYTES))
        return FAULT_FULL;
    return record->type->has_filesystem &&
                   is_used_up(room.used_inodes, room.available_inodes, FULL_BELOW_INODES)
               ? FAULT_NO_INODES
               : FAULT_NONE;
}

struct data_check {
    const struct store *store;
    const char *id, *fs_type;
    enum item_kind kind;
    const struct backend *backend;
    int64_t sequence, least_bytes;
    enum fault fault;
};

// Each pool's items are looked at by its own disk's workers.
struct data_rounds {
    size_t unfinished;
    void (*done)(void *context);
    void *context;
};

struct data_round {
    struct job job;
    struct volumes *volumes;
    struct pool *pool;
    struct data_rounds *all;
    struct arena ids;
    struct buf checks; // of struct data_check
};

static struct data_check *end_of_checks(const struct data_round *round)
{
    return (struct data_check *)(buf_text(&round->checks) + round->checks.length);
}

static enum fault look_at_image(int fd, const char *fs_type, int64_t least_bytes)
{
    struct stat image;
    struct superblock superblock = {0};
    if ((fs_type && superblock_read(fd, fs_type, &superblock) < 0) || fstat(fd, &image) < 0)
        return FAULT_UNREADABLE;
    if (image.st_size < MAX(least_bytes, superblock.filesystem_bytes) || image.st_size == 0)
        return FAULT_CUT_SHORT;
    if (fs_type && superblock.filesystem_bytes == 0)
        return FAULT_UNMOUNTABLE;
    return superblock.has_errors ? FAULT_NEEDS_REPAIR : FAULT_NONE;
}

int health_require_whole(const struct record *record, int data_fd, struct err *err)
{
    const struct backend *backend = backend_of(record);
    enum fault fault = backend->least_file_bytes ? look_at_image(data_fd, record->fs_type,
                                                                 backend->least_file_bytes(record))
                                                 : FAULT_NONE;
    // Most of its files can still be read, and a copy is the first thing to make before a repair.
    if (!fault || fault == FAULT_NEEDS_REPAIR)
        return 0;
    return err_set(err, -EUCLEAN,
                   "the image of %s %s %s; use a snapshot or an export from before the damage",
                   item_kind_name(record->kind), record->id,
                   fault == FAULT_CUT_SHORT     ? "has been cut short"
                   : fault == FAULT_UNMOUNTABLE ? "has lost its superblock"
                                                : "cannot be read");
}

static enum fault look_at_data(const struct data_check *check)
{
    auto_free char *path = xprintf("%s/" ITEM_DATA, check->id);
    int dir_fd = check->store->items_fd[check->kind];
    struct stat data;
    if (fstatat(dir_fd, path, &data, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR ? FAULT_DATA_MISSING : FAULT_UNREADABLE;
    if (check->backend->type.is_file ? !S_ISREG(data.st_mode) : !S_ISDIR(data.st_mode))
        return FAULT_DATA_MISSING;
    if (!check->backend->least_file_bytes)
        return FAULT_NONE;
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_NOATIME | O_NOFOLLOW | O_CLOEXEC);
    enum fault fault =
        fd < 0 ? FAULT_UNREADABLE : look_at_image(fd, check->fs_type, check->least_bytes);
    // A snapshot is never repaired. A volume that is restored from it shows the fault.
    return fault == FAULT_NEEDS_REPAIR && check->kind == ITEM_SNAPSHOT ? FAULT_NONE : fault;
}

static void data_round_run(struct job *job)
{
    struct data_round *round = CONTAINER_OF(job, struct data_round, job);
    for (struct data_check *check = (struct data_check *)buf_text(&round->checks);
         check < end_of_checks(round) && !round->volumes->stopping; check++)
        check->fault = look_at_data(check);
}

static bool is_being_deleted(const struct volumes *volumes, const struct record *record)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->subject;
        // A move takes the volume's snapshots along.
        if (operation->refuses_mounts &&
            str_eq(subject->id, record->kind == ITEM_VOLUME ? record->id : record->source_id))
            return true;
        // Unpublishing deletes an inline volume.
        if (operation->running && (subject->access == ACCESS_DELETE || record->ephemeral) &&
            !operation->usage && subject->kind == record->kind && str_eq(subject->id, record->id))
            return true;
    }
    return false;
}

static void data_round_done(struct job *job)
{
    auto_free struct data_round *round = CONTAINER_OF(job, struct data_round, job);
    for (const struct data_check *check = (struct data_check *)buf_text(&round->checks);
         check < end_of_checks(round); check++) {
        struct item *item = item_find(round->volumes, check->kind, check->id);
        if (item && item->pool == round->pool && record_sequence(item->record) == check->sequence &&
            (check->fault ? !is_being_deleted(round->volumes, item->record) : !!item->health))
            health_of(item)->data_fault = check->fault;
        if (item)
            item->data_checked_ms = clock_steady_ms();
    }
    arena_free(&round->ids);
    buf_free(&round->checks);
    round->pool->users--;
    if (--round->all->unfinished > 0)
        return;
    auto_free struct data_rounds *all = round->all;
    all->done(all->context);
}

static void round_add(struct data_round *round, const struct item *item)
{
    if (!item || item->pool != round->pool)
        return;
    const struct record *record = item->record;
    const struct backend *backend = backend_of(record);
    const struct data_check check = {
        .store = &item->pool->store,
        .id = arena_strdup(&round->ids, record->id),
        .fs_type = arena_strdup(&round->ids, record->fs_type),
        .kind = record->kind,
        .backend = backend,
        .sequence = record_sequence(record),
        .least_bytes = backend->least_file_bytes ? backend->least_file_bytes(record) : 0};
    buf_add(&round->checks, &check, sizeof check);
}

// With `ids` NULL, all of the pool's items.
static void round_fill(struct data_round *round, const char *const *ids)
{
    const struct volumes *volumes = round->volumes;
    for (int kind = 0; !ids && kind < ITEM_KINDS; kind++)
        MAP_FOREACH (struct item, item, &volumes->items[kind])
            round_add(round, item);
    for (; ids && *ids; ids++) {
        round_add(round, item_find(volumes, ITEM_VOLUME, *ids));
        INDEXED_ITEM_FOREACH (snapshot, volumes, BY_SOURCE, *ids)
            round_add(round, snapshot);
    }
}

void health_check_volumes(struct volumes *volumes, const char *const *ids,
                          void (*done)(void *context), void *context)
{
    struct data_rounds *all = xmalloc(sizeof *all);
    *all = (struct data_rounds){0, done, context};
    POOLS_FOREACH (pool, volumes) {
        struct data_round round = {.job = {.run = data_round_run, .done = data_round_done},
                                   .volumes = volumes,
                                   .pool = pool,
                                   .all = all};
        if (pool_is_present(pool))
            round_fill(&round, ids);
        // The pool default always has a round, so that `done` runs.
        if (!round.checks.length && !pool_is_default(pool))
            continue;
        struct data_round *running = xmalloc(sizeof *running);
        *running = round;
        all->unfinished++;
        pool->users++;
        jobs_submit(pool->disk->jobs, JOB_SHORT, &running->job);
    }
}

void health_check_data(struct volumes *volumes, void (*done)(void *context), void *context)
{
    health_check_volumes(volumes, NULL, done, context);
}

bool health_is_fresh(const struct volumes *volumes, const struct record *volume)
{
    const struct item *item = item_find(volumes, ITEM_VOLUME, volume->id);
    return item->data_checked_ms && clock_steady_ms() - item->data_checked_ms < FRESH_MS;
}

void health_note_mount(struct volumes *volumes, const char *id, bool failed)
{
    struct item *item = item_find(volumes, ITEM_VOLUME, id);
    if (item && (failed || item->health))
        health_of(item)->failed_to_mount = failed;
}

int64_t health_slowest_mount_ms(const struct volumes *volumes, const char **ret_id)
{
    int64_t now_ms = clock_steady_ms(), slowest_ms = 0;
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        int64_t since_ms =
            operation->mounts_subject ? operation->asked_ms : operation->refused_mount_ms;
        if (since_ms && now_ms - since_ms > slowest_ms) {
            slowest_ms = now_ms - since_ms;
            *ret_id = operation->subject.id;
        }
    }
    return slowest_ms;
}
