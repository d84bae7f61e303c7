#include "volume/ops/build.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/log.h"
#include "codec/quantity.h"
#include "host/quota/btrfs.h"
#include "store/trash.h"
#include "tree/copy/file_copy.h"
#include "tree/usage.h"
#include "volume/health.h"
#include "volume/ops/convert.h"
#include "volume/sequence.h"
#include "volume/space.h"

// A copy within both takes a moment, and need not queue behind the large ones.
enum { SMALL_BYTES = 8 << 20, SMALL_ENTRIES = 32 };

void build_prepare_member(struct operation *operation, const struct item_plan *plan,
                          struct build *ret)
{
    struct arena *arena = &operation->arena;
    struct record *record = ARENA_NEW(arena, struct record);
    struct pool *pool = plan->pool     ? plan->pool
                        : plan->source ? plan->source->pool
                                       : operation->pool;
    struct booking *booking = operation_involve(operation, pool);
    space_book(booking, plan->claimed_bytes, plan->purpose);
    *record = record_copy(arena, &plan->record);
    if (plan->record.kind == ITEM_SNAPSHOT && !plan->exists)
        record->available_bytes = booking->budget.bytes_with_kept;
    *ret = (struct build){.record = record,
                          .exists = plan->exists,
                          .booking = booking,
                          .consistency = plan->parameters.consistency,
                          .max_pause_ms = plan->parameters.max_pause_ms};
    if (!plan->source)
        return;
    ret->source = record_copy(arena, plan->source->record);
    ret->source_pool = plan->source->pool;
    ret->source_bytes = MAX(record_stored_bytes(&ret->source), plan->source->used_bytes);
    if (plan->record.kind != ITEM_SNAPSHOT || !backend_of(&plan->record)->links_to_previous)
        return;
    const struct record *previous = volumes_newest_snapshot(operation->volumes, ret->source.id);
    if (previous && volumes_pool_of(operation->volumes, previous) == pool &&
        backend_is_same(previous, &plan->record) &&
        operation_try_lock(operation, (struct lock){ITEM_SNAPSHOT, previous->id, ACCESS_COPY}))
        ret->previous = record_copy(arena, previous);
}

// The new volume is made as one without a source, and then filled from a copy like an export's.
static void prepare_conversion(struct operation *operation, const struct item_plan *plan,
                               struct build *ret)
{
    struct build *copying = ARENA_NEW(&operation->arena, struct build);
    struct booking *of_source = operation_involve(operation, plan->source->pool);
    *copying = *ret;
    copying->record = ARENA_NEW(&operation->arena, struct record);
    *copying->record = ret->source;
    copying->record->kind = ITEM_SNAPSHOT;
    // In one pool, the copy may not use what is set aside for the new volume.
    copying->booking = &operation->second_booking;
    *copying->booking = (struct booking){.operation = operation, .pool = of_source->pool};
    space_book(copying->booking, 0, SPACE_ORDINARY);
    ret->source = (struct record){0};
    ret->conversion = copying;
    ret->fill = convert_into;
}

void build_prepare(struct operation *operation, const struct item_plan *plan, struct build *ret)
{
    build_prepare_member(operation, plan, ret);
    operation->record = *ret->record;
    ret->record = &operation->record;
    if (plan->source && backend_needs_conversion(&ret->source, ret->record))
        prepare_conversion(operation, plan, ret);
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

// The items that one capture makes. `members` has the descriptors of their sources and drafts.
struct batch {
    struct operation *operation;
    const struct build *builds;
    struct capture_member *members;
    size_t count;
};

static int open_source(const struct batch *batch, size_t index, struct err *err)
{
    const struct build *build = &batch->builds[index];
    const struct store *store = &build->source_pool->store;
    struct capture_member *member = &batch->members[index];
    member->source_fd = store_open_data(store, &build->source, O_RDONLY, err);
    if (member->source_fd < 0 || health_require_whole(&build->source, member->source_fd, err) < 0)
        return err_code(err);
    member->method =
        backend_of(&build->source)->capture_method(member->source_fd, member->target_parent_fd);
    // If the previous snapshot cannot be opened, the copy shares no files with it, and is larger.
    int fd = build->previous.id ? store_open_data(store, &build->previous, O_RDONLY, err) : -1;
    if (build->previous_draft) {
        auto_free char *path = xprintf("%s/" ITEM_DATA, build->previous_draft);
        fd = dir_open(build->booking->pool->store.incoming_fd, path, err);
    }
    member->previous_fd = MAX(fd, -1);
    if (build->source.kind == ITEM_VOLUME && build->record->kind == ITEM_SNAPSHOT &&
        build->source_pool == build->booking->pool)
        member->ledger_key = store->opening_id;
    return 0;
}

// A single copy checks its space as it starts. This looks earlier where that is not enough: kept
// items may have to give way first, and the members of a group have to fit together.
static int find_room(const struct batch *batch, struct booking *booking, struct err *err)
{
    const struct space_budget *budget = &booking->budget;
    int64_t most_bytes = 0, bytes = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->builds[i].booking == booking)
            most_bytes += MIN(batch->builds[i].source_bytes, INT64_MAX >> 10);
    bool is_booked = batch->count == 1 && booking->claimed_bytes > 0;
    if (is_booked || most_bytes < budget->bytes / 2 ||
        (batch->count == 1 && !budget->has_kept_items))
        return 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct capture_member *member = &batch->members[i];
        if (batch->builds[i].booking != booking)
            continue;
        bool reflinks = tree_can_reflink_from(member->source_fd, member->target_parent_fd);
        if (reflinks && booking->pool->overcommit &&
            volume_is_preallocated(batch->builds[i].record))
            continue;
        int64_t of_member =
            capture_measure(member->method, member->source_fd, member->previous_fd,
                            member->ledger_key, reflinks, &batch->operation->cancel, err);
        if (of_member < 0)
            return (int)of_member;
        bytes += of_member;
    }
    space_make_room(booking, bytes);
    if (bytes <= budget->bytes)
        return 0;
    return err_set(err, -ENOSPC,
                   "not enough space: the copy needs %s, more than the %s that can be spared; free "
                   "some space",
                   quantity_human(bytes).text, quantity_human(budget->bytes_with_kept).text);
}

static bool is_first_in_its_pool(const struct batch *batch, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (batch->builds[i].booking == batch->builds[index].booking)
            return false;
    return true;
}

static int copy_sources(const struct batch *batch, struct err *err)
{
    struct operation *operation = batch->operation;
    const struct build *first = batch->builds;
    for (size_t i = 0; i < batch->count; i++) {
        batch->members[i].budget_bytes = batch->builds[i].booking->budget.bytes;
        batch->members[i].shared = batch->builds[i].booking->budget.shared;
    }
    const struct capture capture = {
        .members = batch->members,
        .count = batch->count,
        .sources_are_live = first->source.kind == ITEM_VOLUME,
        .consistency = first->consistency,
        .max_pause_ms = first->max_pause_ms,
        .runtime_dir = operation->volumes->options.runtime_dir,
        .cancel = &operation->cancel,
        .hold_mounts = hold_mounts,
        .release_mounts = release_mounts,
        .await_unmount = first->await_unmount,
        .context = operation,
        .progress = first->progress,
    };
    struct capture_result result = {0};
    int r = capture_data(&capture, &result, err);
    for (size_t i = 0; r == 0 && result.paused_ms > 0 && i < batch->count; i++)
        log_info("paused volume %s for %lld ms to copy it", batch->builds[i].source.id,
                 (long long)result.paused_ms);
    return r;
}

static struct new_item new_item_of(const struct batch *batch, size_t index)
{
    const struct build *build = &batch->builds[index];
    const struct capture_member *member = &batch->members[index];
    return (struct new_item){.operation = batch->operation,
                             .booking = build->booking,
                             .record = build->record,
                             .draft_fd = member->target_parent_fd,
                             .source_fd = member->source_fd,
                             .method = member->method,
                             .fill = build->fill,
                             .build = build};
}

static int make_batch(const struct batch *batch, struct err *err)
{
    bool is_copy = batch->builds->source.id != NULL;
    int r = 0;
    for (size_t i = 0; is_copy && r == 0 && i < batch->count; i++)
        r = open_source(batch, i, err);
    for (size_t i = 0; is_copy && r == 0 && i < batch->count; i++)
        if (is_first_in_its_pool(batch, i))
            r = find_room(batch, batch->builds[i].booking, err);
    for (size_t i = 0; r == 0 && i < batch->count; i++) {
        const struct new_item item = new_item_of(batch, i);
        r = backend_of(item.record)->begin_data(&item, err);
    }
    if (is_copy && r == 0)
        r = copy_sources(batch, err);
    for (size_t i = 0; r == 0 && i < batch->count; i++) {
        const struct new_item item = new_item_of(batch, i);
        r = backend_of(item.record)->finish_data(&item, err);
    }
    // The budget dates from the start, and pods or the host may have filled the disk since.
    for (size_t i = 0; r == 0 && (is_copy || batch->builds->fill) && i < batch->count; i++)
        if (is_first_in_its_pool(batch, i))
            r = space_check_afterwards(batch->builds[i].booking, err);
    return r;
}

static int name_pools(const struct batch *batch, struct err *err)
{
    auto_buf struct buf names = {0};
    for (size_t i = 0; i < batch->count; i++)
        if (is_first_in_its_pool(batch, i))
            buf_printf(&names, "%s%s", i ? " or " : "",
                       batch->builds[i].booking->pool->settings.name);
    return err_wrap(err, "pool %s", buf_text(&names));
}

static int make_data(struct operation *operation, const struct build *builds,
                     const struct draft *drafts, size_t count, struct err *err)
{
    auto_free struct capture_member *members = xmalloc(count * sizeof *members);
    for (size_t i = 0; i < count; i++)
        members[i] = (struct capture_member){
            .source_fd = -1,
            .target_parent_fd = drafts[i].fd,
            .target_name = ITEM_DATA,
            .previous_fd = -1,
            .drop_selinux_labels = builds[i].record->kind == ITEM_VOLUME,
            .note_instant = note_instant,
            .instant_context = operation,
        };
    const struct batch batch = {operation, builds, members, count};
    int r = make_batch(&batch, err);
    if (r == -ENOSPC && operation->volumes->pool_count > 1)
        name_pools(&batch, err);
    for (size_t i = 0; i < count; i++) {
        fd_close(&members[i].source_fd);
        fd_close(&members[i].previous_fd);
    }
    return r;
}

int build_make_data(struct operation *operation, const struct build *build, int item_fd,
                    struct err *err)
{
    return make_data(operation, build, &(struct draft){.fd = item_fd}, 1, err);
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

bool build_moves_to_bulk_lane(struct operation *operation, const struct build *builds, size_t count)
{
    for (size_t i = 0; operation->job.lane == JOB_LONG && i < count; i++)
        if (builds[i].conversion ||
            (builds[i].source.id && is_bulky(&builds[i].source_pool->store, &builds[i].source))) {
            job_move(&operation->job, JOB_BULK);
            return true;
        }
    return false;
}

int build_drafts(struct operation *operation, const struct build *builds, size_t count,
                 struct draft **ret_drafts, struct err *err)
{
    struct draft *drafts = *ret_drafts = arena_alloc(&operation->arena, count * sizeof *drafts);
    for (size_t i = 0; i < count; i++)
        drafts[i].fd = -1;
    int r = check_cancel(operation, err);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = draft_begin(&builds[i].booking->pool->store, &drafts[i], err);
    if (r == 0)
        r = make_data(operation, builds, drafts, count, err);
    return r < 0 ? r : check_cancel(operation, err);
}

void build_end_drafts(const struct build *builds, struct draft *drafts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        draft_end(&builds[i].booking->pool->store, &drafts[i]);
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
    if (build_moves_to_bulk_lane(operation, build, 1))
        return 0;

    // The last sweep may have found no room for the reserve file, since filesystems take a while to
    // give erased space back.
    reserve_file_restore(store);
    if (operation->record.kind == ITEM_SNAPSHOT &&
        sequence_save_assumed(operation->volumes, err) < 0)
        return err_code(err);
    sequence_stamp(operation->volumes, &operation->record);
    struct draft *draft;
    bool placed = false;
    r = build_drafts(operation, build, 1, &draft, err);
    if (r == 0)
        r = draft_commit(store, draft, &operation->record, &placed, err);
    draft_end(store, draft);
    if (placed)
        operation_report(operation, ITEM_STORED, &operation->record);
    operation->left_trash |= !placed;
    return r;
}
