#include "volume/health.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "volume/operation.h"

// Filesystems refuse writes a little before their last block or inode is taken. A volume counts as
// full with less than a hundredth left, which on a large one must also be less than these.
enum { FULL_BELOW_BYTES = 16 << 20, FULL_BELOW_INODES = 64 };
// For filesystems that make inodes as they go, and report none.
enum { BYTES_PER_INODE = 4096 };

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
    struct statvfs store;
    if (!own_room(volumes, item_find(volumes, ITEM_VOLUME, volume->id), ret))
        return false;
    if (volume->type == VOLUME_IMAGE)
        return true;
    if (fstatvfs(volumes->store.root_fd, &store) < 0)
        return false;
    int64_t free_bytes = (int64_t)(store.f_bavail * store.f_frsize);
    if (ret->available_bytes > free_bytes)
        ret->available_bytes = free_bytes;
    ret->available_inodes = store.f_files ? (int64_t)store.f_favail : free_bytes / BYTES_PER_INODE;
    return true;
}

static bool is_used_up(int64_t used, int64_t available, int64_t threshold)
{
    return available < threshold && available * 100 < used + available;
}

enum fault health_fault(const struct volumes *volumes, const struct record *record)
{
    const struct item *item = item_find(volumes, record->kind, record->id);
    const struct volume_health *health = item ? item->health : NULL;
    if (health && (health->data_fault || health->measured_fault))
        return health->data_fault ? health->data_fault : health->measured_fault;
    struct volume_room room;
    if (record->kind == ITEM_SNAPSHOT || !own_room(volumes, item, &room))
        return FAULT_NONE;
    if (volumes_limit_gap(volumes, record))
        return limit_is_exceeded(room.used_bytes, room.usable_bytes) ? FAULT_OVER_SIZE : FAULT_NONE;
    if (is_used_up(room.used_bytes, room.available_bytes, FULL_BELOW_BYTES))
        return FAULT_FULL;
    return record->type == VOLUME_IMAGE &&
                   is_used_up(room.used_inodes, room.available_inodes, FULL_BELOW_INODES)
               ? FAULT_NO_INODES
               : FAULT_NONE;
}

struct data_check {
    const char *id;
    enum item_kind kind;
    enum volume_type type;
    int64_t sequence, least_bytes;
    enum fault fault;
};

struct data_round {
    struct job job;
    struct volumes *volumes;
    void (*done)(void *context);
    void *context;
    struct arena ids;
    size_t count;
    struct data_check checks[];
};

int64_t health_least_image_bytes(const struct record *record)
{
    // A snapshot that was taken during an expansion has the new size, and may hold the old image.
    int64_t bytes = record->bytes;
    if (record->kind == ITEM_SNAPSHOT && (record->image_bytes || !record->block))
        bytes = record->filesystem_bytes;
    return record->image_bytes > bytes ? record->image_bytes : bytes;
}

int health_require_whole(const struct record *record, int data_fd, struct err *err)
{
    struct stat image;
    if (record->type != VOLUME_IMAGE)
        return 0;
    if (fstat(data_fd, &image) < 0)
        return err_sys(err, "look at the image");
    if (image.st_size >= health_least_image_bytes(record))
        return 0;
    return err_set(err, -EUCLEAN,
                   "the image of %s %s has been cut short, to %s; use a snapshot or an export from "
                   "before the damage",
                   item_kind_name(record->kind), record->id, quantity_human(image.st_size).text);
}

static enum fault look_at_data(const struct store *store, const struct data_check *check)
{
    auto_free char *path = xprintf("%s/" ITEM_DATA, check->id);
    struct stat data;
    if (fstatat(store->items_fd[check->kind], path, &data, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR ? FAULT_DATA_MISSING : FAULT_UNREADABLE;
    if (check->type == VOLUME_IMAGE ? !S_ISREG(data.st_mode) : !S_ISDIR(data.st_mode))
        return FAULT_DATA_MISSING;
    return check->type == VOLUME_IMAGE && data.st_size < check->least_bytes ? FAULT_CUT_SHORT
                                                                            : FAULT_NONE;
}

static void data_round_run(struct job *job)
{
    struct data_round *round = CONTAINER_OF(job, struct data_round, job);
    for (size_t i = 0; i < round->count && !round->volumes->stopping; i++)
        round->checks[i].fault = look_at_data(&round->volumes->store, &round->checks[i]);
}

static bool is_being_deleted(const struct volumes *volumes, const struct record *record)
{
    LIST_FOREACH (struct operation, operation, &volumes->operations) {
        const struct lock *subject = &operation->locks[LOCK_SUBJECT];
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
    for (const struct data_check *check = round->checks; check < round->checks + round->count;
         check++) {
        struct item *item = item_find(round->volumes, check->kind, check->id);
        if (item && record_sequence(item->record) == check->sequence &&
            (check->fault ? !is_being_deleted(round->volumes, item->record) : !!item->health))
            health_of(item)->data_fault = check->fault;
    }
    arena_free(&round->ids);
    round->done(round->context);
}

void health_check_data(struct volumes *volumes, void (*done)(void *context), void *context)
{
    size_t count = volumes->items[ITEM_VOLUME].count + volumes->items[ITEM_SNAPSHOT].count;
    struct data_round *round = xmalloc(sizeof *round + count * sizeof round->checks[0]);
    *round = (struct data_round){.job = {.run = data_round_run, .done = data_round_done},
                                 .volumes = volumes,
                                 .done = done,
                                 .context = context};
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        MAP_FOREACH (struct item, item, &volumes->items[kind])
            round->checks[round->count++] =
                (struct data_check){.id = arena_strdup(&round->ids, item->record->id),
                                    .kind = kind,
                                    .type = item->record->type,
                                    .sequence = record_sequence(item->record),
                                    .least_bytes = health_least_image_bytes(item->record)};
    jobs_submit(volumes->jobs, JOB_SHORT, &round->job);
}
