#include "volume/ops/build.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "codec/quantity.h"
#include "host/block/mkfs.h"
#include "host/quota/btrfs.h"
#include "store/trash.h"
#include "tree/copy/file_copy.h"
#include "tree/usage.h"
#include "volume/backend/image_file.h"
#include "volume/health.h"
#include "volume/sequence.h"
#include "volume/space.h"

// A copy within both takes a moment, and need not wait its turn among the large ones.
enum { SMALL_BYTES = 8 << 20, SMALL_ENTRIES = 32 };

void build_prepare(struct operation *operation, const struct item_plan *plan, struct build *ret)
{
    struct arena *arena = &operation->arena;
    operation->record = record_copy(arena, &plan->record);
    space_book(operation, plan->claimed_bytes, plan->purpose);
    if (plan->record.kind == ITEM_SNAPSHOT && !plan->exists)
        operation->record.available_bytes = operation->budget.bytes;
    *ret = (struct build){.exists = plan->exists,
                          .consistency = plan->parameters.consistency,
                          .max_pause_ms = plan->parameters.max_pause_ms};
    if (!plan->source)
        return;
    ret->source = record_copy(arena, plan->source->record);
    ret->source_gate = &plan->source->mount_gate;
    if (plan->record.kind != ITEM_SNAPSHOT || plan->record.type != VOLUME_DIRECTORY)
        return;
    const struct record *previous = volumes_newest_snapshot(operation->volumes, ret->source.id);
    if (previous && previous->type == VOLUME_DIRECTORY &&
        operation_try_lock(operation, LOCK_PREVIOUS,
                           (struct lock){ITEM_SNAPSHOT, previous->id, ACCESS_COPY}))
        ret->previous = record_copy(arena, previous);
}

static const struct capture_method *method_for(const struct record *source, int source_fd)
{
    if (source->type == VOLUME_IMAGE)
        return source->block ? &capture_raw_image : &capture_filesystem_image;
    return btrfs_is_subvolume(source_fd) ? &capture_subvolume : &capture_directory;
}

static int hold_mounts(void *gate, struct err *err)
{
    (void)err;
    pthread_mutex_lock(gate);
    return 0;
}

static void release_mounts(void *gate)
{
    pthread_mutex_unlock(gate);
}

// The copy of a rollback or an export is no new item, and leaves the record's time alone.
static void note_instant(void *context)
{
    struct operation *operation = context;
    if (operation->locks[LOCK_SUBJECT].access == ACCESS_CREATE)
        sequence_stamp(operation->volumes, &operation->record);
}

static int copy_source(struct operation *operation, const struct build *build, int source_fd,
                       int item_fd, struct err *err)
{
    const struct record *source = &build->source;
    // Without the previous snapshot the copy is only larger.
    auto_close int previous_fd =
        build->previous.id
            ? store_open_data(&operation->pool->store, &build->previous, O_RDONLY, err)
            : -1;
    const struct capture_member member = {
        .method = method_for(source, source_fd),
        .source_fd = source_fd,
        .target_parent_fd = item_fd,
        .target_name = ITEM_DATA,
        .previous_fd = previous_fd < 0 ? -1 : previous_fd,
        .drop_selinux_labels = operation->record.kind == ITEM_VOLUME,
        .budget_bytes = operation->budget.bytes,
        .shared = operation->budget.shared,
        .note_instant = note_instant,
        .instant_context = operation,
    };
    const struct capture capture = {
        .members = &member,
        .count = 1,
        .sources_are_live = source->kind == ITEM_VOLUME,
        .consistency = build->consistency,
        .max_pause_ms = build->max_pause_ms,
        .runtime_dir = operation->volumes->options.runtime_dir,
        .cancel = &operation->cancel,
        .hold_mounts = hold_mounts,
        .release_mounts = release_mounts,
        .context = build->source_gate,
    };
    struct capture_result result = {0};
    int r = capture_data(&capture, &result, err);
    if (r == 0 && result.paused_ms > 0)
        log_info("paused volume %s for %lld ms to copy it", source->id,
                 (long long)result.paused_ms);
    return r;
}

static int make_empty_folder(struct operation *operation, int item_fd, struct err *err)
{
    struct limits *limits = &operation->pool->limits;
    if (limits->subvolumes)
        return btrfs_subvolume_create(item_fd, ITEM_DATA, err);
    if (mkdirat(item_fd, ITEM_DATA, 0700) < 0)
        return err_sys(err, "make its folder");
    // Snapshots share files by hard links, which cannot cross projects.
    if (operation->record.kind == ITEM_SNAPSHOT || limits->method != LIMIT_PROJECT)
        return 0;
    auto_close int data_fd = dir_open(item_fd, ITEM_DATA, err);
    return data_fd < 0 ? data_fd : limit_prepare(limits, data_fd, &operation->record, err);
}

static int make_directory(struct operation *operation, const struct build *build, int source_fd,
                          int item_fd, struct err *err)
{
    struct record *record = &operation->record;
    int r = 0;
    if (source_fd < 0 || !btrfs_is_subvolume(source_fd))
        r = make_empty_folder(operation, item_fd, err);
    if (r == 0 && source_fd >= 0)
        r = copy_source(operation, build, source_fd, item_fd, err);
    if (r < 0 || record->kind == ITEM_SNAPSHOT)
        return r;

    auto_close int data_fd = dir_open(item_fd, ITEM_DATA, err);
    if (data_fd < 0)
        return data_fd;
    // For pods of any user; nobody else gets past the store's own folders.
    if (source_fd < 0 && fchmod(data_fd, 0777) < 0)
        return err_sys(err, "open its folder to pods");
    if (build->fill && build->fill(operation, data_fd, err) < 0)
        return err_code(err);
    // Only now, since the copy of a full volume may take a few blocks more than the original.
    return limit_set(&operation->pool->limits, data_fd, record, record->bytes, err);
}

static int refuse_reflink(const struct operation *operation, int64_t bytes, struct err *err)
{
    return err_set(err, -ENOSPC,
                   "not enough space: the copy of an image counts at its full %s, and %s is "
                   "available; delete volumes or snapshots, or configure overcommit",
                   quantity_human(bytes).text, quantity_human(operation->budget.bytes).text);
}

// Spares the source's pods a pause for a snapshot that count_shared_blocks would refuse.
static int check_reflink_fits(const struct operation *operation, int source_fd, int item_fd,
                              struct err *err)
{
    if (operation->record.kind != ITEM_SNAPSHOT || operation->pool->overcommit ||
        record_stored_bytes(&operation->record) <= operation->budget.bytes ||
        !tree_can_reflink(item_fd))
        return 0;
    int64_t bytes =
        capture_measure(&capture_raw_image, source_fd, -1, true, &operation->cancel, err);
    if (bytes > operation->budget.bytes)
        return refuse_reflink(operation, bytes, err);
    return bytes < 0 ? (int)bytes : 0;
}

// A reflink is free today, but rewriting the original takes the whole size again. A volume has the
// rest of its image allocated, and so is owed only the blocks that it shares.
static int count_shared_blocks(struct operation *operation, int image_fd, struct err *err)
{
    struct record *record = &operation->record;
    if (!image_shares_blocks(image_fd))
        return 0;
    struct stat image;
    if (fstat(image_fd, &image) < 0)
        return err_sys(err, "look at the new image");
    record->shared_bytes = image.st_size;
    if (record->kind == ITEM_VOLUME && image.st_blocks * 512 < image.st_size)
        record->shared_bytes = image.st_blocks * 512;
    if (operation->pool->overcommit || space_book_more(operation, record->shared_bytes))
        return 0;
    return refuse_reflink(operation, record->shared_bytes, err);
}

static int make_image(struct operation *operation, const struct build *build, int source_fd,
                      int item_fd, struct err *err)
{
    struct record *record = &operation->record;
    bool copied = source_fd >= 0;
    if (operation->pool->limits.subvolumes)
        image_prepare_folder(item_fd);
    if (copied && (check_reflink_fits(operation, source_fd, item_fd, err) < 0 ||
                   copy_source(operation, build, source_fd, item_fd, err) < 0))
        return err_code(err);
    auto_close int image_fd =
        openat(item_fd, ITEM_DATA, O_RDWR | O_CLOEXEC | (copied ? 0 : O_CREAT | O_EXCL), 0600);
    if (image_fd < 0)
        return err_sys(err, "open the new image");
    int r = copied ? count_shared_blocks(operation, image_fd, err) : 0;
    if (r == 0 && record->kind == ITEM_VOLUME)
        r = image_allocate(image_fd, record, err);
    // The only place that formats: a file made a moment ago, which no pod can have seen.
    if (r == 0 && !copied && record->fs_type)
        r = mkfs_format(image_fd, record->fs_type, err);
    return r == 0 && build->fill ? build->fill(operation, image_fd, err) : r;
}

int build_make_data(struct operation *operation, const struct build *build, int item_fd,
                    struct err *err)
{
    auto_close int source_fd = -1;
    if (build->source.id) {
        source_fd = store_open_data(&operation->pool->store, &build->source, O_RDONLY, err);
        if (source_fd < 0 || health_require_whole(&build->source, source_fd, err) < 0)
            return err_code(err);
    }
    int r = operation->record.type == VOLUME_IMAGE
                ? make_image(operation, build, source_fd, item_fd, err)
                : make_directory(operation, build, source_fd, item_fd, err);
    // A budget knows nothing of what pods and other copies wrote meanwhile.
    return r == 0 && (source_fd >= 0 || build->fill) ? space_check_afterwards(operation, err) : r;
}

static int check_cancel(const struct operation *operation, struct err *err)
{
    return operation->cancel ? err_set(err, -ECANCELED, "cancelled") : 0;
}

static bool is_bulky(const struct store *store, const struct record *source)
{
    if (source->type == VOLUME_IMAGE)
        return true;
    struct err ignored;
    auto_close int fd = store_open_data(store, source, O_RDONLY, &ignored);
    return fd >= 0 && !btrfs_is_subvolume(fd) && !tree_is_within(fd, SMALL_BYTES, SMALL_ENTRIES);
}

int build_run(struct operation *operation, const struct build *build, struct err *err)
{
    const struct store *store = &operation->pool->store;
    // An earlier attempt may have put it in place and then failed to flush.
    if (build->exists)
        return store_flush(store, operation->record.kind, err);
    int r = check_cancel(operation, err);
    if (r < 0)
        return r;
    if (build->source.id && operation->job.lane == JOB_LONG && is_bulky(store, &build->source)) {
        job_move(&operation->job, JOB_BULK);
        return 0;
    }

    // The last sweep may have come too early: filesystems take a while to give space back.
    reserve_file_restore(store);
    if (operation->record.kind == ITEM_SNAPSHOT &&
        sequence_save_assumed(operation->volumes, err) < 0)
        return err_code(err);
    sequence_stamp(operation->volumes, &operation->record);
    struct draft draft;
    bool placed = false;
    r = draft_begin(store, &draft, err);
    if (r == 0)
        r = build_make_data(operation, build, draft.fd, err);
    if (r == 0)
        r = check_cancel(operation, err);
    if (r == 0)
        r = draft_commit(store, &draft, &operation->record, &placed, err);
    draft_end(store, &draft);
    if (placed)
        operation->outcome = OUTCOME_STORED;
    operation->left_trash = !placed;
    return r;
}
