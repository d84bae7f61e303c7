#include "volume/ops/build.h"

#include "base/file.h"
#include "base/log.h"
#include "host/quota/btrfs.h"
#include "store/trash.h"
#include "tree/usage.h"
#include "volume/health.h"
#include "volume/sequence.h"
#include "volume/space.h"

// A copy within both takes a moment, and need not queue behind the large ones.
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
    if (plan->record.kind != ITEM_SNAPSHOT || !backend_of(&plan->record)->links_to_previous)
        return;
    const struct record *previous = volumes_newest_snapshot(operation->volumes, ret->source.id);
    if (previous && backend_is_same(previous, &plan->record) &&
        operation_try_lock(operation, (struct lock){ITEM_SNAPSHOT, previous->id, ACCESS_COPY}))
        ret->previous = record_copy(arena, previous);
}

static int hold_mounts(void *operation, struct err *err)
{
    return operation_hold_mounts(operation, err);
}

static void release_mounts(void *operation)
{
    operation_release_mounts(operation);
}

// The copy of a rollback or an export is no new item, and leaves the record's time alone.
static void note_instant(void *context)
{
    struct operation *operation = context;
    if (operation->subject.access == ACCESS_CREATE)
        sequence_stamp(operation->volumes, &operation->record);
}

static int copy_source(struct operation *operation, const struct build *build, int source_fd,
                       int item_fd, struct err *err)
{
    const struct record *source = &build->source;
    // If the previous snapshot cannot be opened, the copy shares no files with it, and is larger.
    auto_close int previous_fd =
        build->previous.id
            ? store_open_data(&operation->pool->store, &build->previous, O_RDONLY, err)
            : -1;
    const struct capture_member member = {
        .method = backend_of(source)->capture_method(source_fd),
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
        .context = operation,
    };
    struct capture_result result = {0};
    int r = capture_data(&capture, &result, err);
    if (r == 0 && result.paused_ms > 0)
        log_info("paused volume %s for %lld ms to copy it", source->id,
                 (long long)result.paused_ms);
    return r;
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
    const struct backend *backend = backend_of(&operation->record);
    const struct new_item item = {operation, &operation->record, item_fd, source_fd, build->fill};
    int r = backend->begin_data(&item, err);
    if (r == 0 && source_fd >= 0)
        r = copy_source(operation, build, source_fd, item_fd, err);
    if (r == 0)
        r = backend->finish_data(&item, err);
    // The budget dates from the start, and pods or the host may have filled the disk since.
    return r == 0 && (source_fd >= 0 || build->fill) ? space_check_afterwards(operation, err) : r;
}

static int check_cancel(const struct operation *operation, struct err *err)
{
    return operation->cancel ? err_set(err, -ECANCELED, "cancelled") : 0;
}

static bool is_bulky(const struct store *store, const struct record *source)
{
    if (source->type->is_file)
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

    // The last sweep may have found no room for the reserve file, since filesystems take a while to
    // give erased space back.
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
        operation_report(operation, ITEM_STORED, &operation->record);
    operation->left_trash = !placed;
    return r;
}
