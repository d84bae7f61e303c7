// A backup reads copies in drafts that are never committed, as an export does. Its process gets the
// descriptors, so that neither its key nor its memory is the daemon's.
#include "base/file.h"
#include "base/str.h"
#include "volume/group.h"
#include "volume/health.h"
#include "volume/ops/loan.h"
#include "volume/ops/transfer_parts.h"

struct lent_volume {
    struct item_data content;
    int live_fd, pin_fd;
};

struct lending {
    struct operation operation;
    struct lend_spec spec;
    size_t count;
    struct transfer *transfer;
    struct build *builds;
    struct draft *drafts;
    struct lent_volume *volumes;
};

static int lend_begin(struct operation *operation, struct err *err)
{
    struct lending *lending = (struct lending *)operation;
    if (lending->count == 0 || lending->count > MOST_GROUP_MEMBERS)
        return err_set(err, -EINVAL, "a group has from 1 to %d volumes; split it",
                       MOST_GROUP_MEMBERS);
    for (size_t i = 0; i < lending->count; i++) {
        struct item_plan plan = {.source = item_require(operation->volumes, ITEM_VOLUME,
                                                        lending->spec.volume_ids[i], err)};
        if (!plan.source || parameters_parse(lending->spec.parameters, PARAMETERS_OF_SNAPSHOT,
                                             &plan.parameters, err) < 0)
            return err_code(err);
        plan.record = *plan.source->record;
        plan.record.kind = lending->spec.in_place ? ITEM_VOLUME : ITEM_SNAPSHOT;
        build_prepare_member(operation, &plan, &lending->builds[i]);
        if (i == 0 || backend_of(&plan.record)->uses_loop_devices)
            operation->record = lending->builds[i].source;
        operation->borrows_filesystem |= lending->spec.in_place && plan.record.type->has_filesystem;
    }
    return 0;
}

// An image's copy has the volume's own inodes. For any other, the borrower gets the volume too, to
// see which files have changed.
static int open_volume(struct lending *lending, size_t index, struct err *err)
{
    const struct store *store = &lending->builds[index].source_pool->store;
    const struct record *volume = &lending->builds[index].source;
    struct lent_volume *lent = &lending->volumes[index];
    auto_close int live_fd = store_open_data(store, volume, O_RDONLY, err);
    if (live_fd < 0)
        return live_fd;
    if (lending->spec.in_place)
        return health_require_whole(volume, live_fd, err) < 0 ||
                       (lent->pin_fd = store_pin(store, volume, err)) < 0
                   ? err_code(err)
                   : item_data_open(volume, live_fd, ITEM_DATA_READ_LIVE, &lent->content, err);
    auto_close int copy_fd = openat(lending->drafts[index].fd, ITEM_DATA, O_RDONLY | O_CLOEXEC);
    if (copy_fd < 0)
        return err_sys(err, "open the copy");
    if (!volume->type->has_filesystem)
        lent->live_fd = fd_take(&live_fd);
    return item_data_open(volume, copy_fd, ITEM_DATA_READ, &lent->content, err);
}

static void close_all(struct lending *lending)
{
    for (size_t i = 0; i < lending->count; i++) {
        item_data_close(&lending->volumes[i].content);
        fd_close(&lending->volumes[i].live_fd);
        store_unpin(&lending->volumes[i].pin_fd);
    }
    if (lending->drafts)
        build_end_drafts(lending->builds, lending->drafts, lending->count);
    lending->operation.left_trash = true;
}

static int hand_over(struct operation *operation, struct err *err)
{
    struct lending *lending = (struct lending *)operation;
    int r = 0;
    transfer_enter_phase(lending->transfer, "reading", 0);
    for (size_t i = 0; r == 0 && i < lending->count; i++)
        r = loan_send(lending->spec.fd, lending->volumes[i].content.fd, lending->volumes[i].live_fd,
                      0, err);
    if (r == 0)
        r = loan_await_return(operation, lending->spec.fd, err);
    close_all(lending);
    return r;
}

static int lend_run(struct operation *operation, struct err *err)
{
    struct lending *lending = (struct lending *)operation;
    int r = 0;
    if (!lending->spec.in_place && operation->job.lane != JOB_EXPORT_COPY) {
        job_move(&operation->job, JOB_EXPORT_COPY);
        return 0;
    }
    transfer_enter_phase(lending->transfer, "copying", 0);
    if (!lending->spec.in_place)
        r = build_drafts(operation, lending->builds, lending->count, &lending->drafts, err);
    // A disk that has gone read-only has no room for a copy either, and can still be read in place.
    if (r == -EROFS)
        r = err->code = -ENOSPC;
    for (size_t i = 0; r == 0 && i < lending->count; i++)
        r = open_volume(lending, i, err);
    if (r < 0)
        close_all(lending);
    else
        operation_continue_unlocked(operation, hand_over);
    return r;
}

void volumes_lend(struct volumes *volumes, const struct lend_spec *spec, struct transfer *transfer,
                  struct volume_waiter waiter)
{
    static const struct operation_type backing_up = {"back up", sizeof(struct lending), lend_begin,
                                                     lend_run, NULL};
    // In place, the mounts must stay as they are while an image's filesystem is found among them.
    enum access access = spec->in_place ? ACCESS_MOUNT : ACCESS_COPY;
    struct lending *lending =
        operation_new(volumes, &backing_up, (struct lock){ITEM_VOLUME, *spec->volume_ids, access});
    struct arena *arena = &lending->operation.arena;
    lending->spec =
        (struct lend_spec){strv_copy(arena, spec->volume_ids), json_copy(arena, spec->parameters),
                           spec->in_place, spec->fd};
    lending->count = strv_length(spec->volume_ids);
    lending->transfer = transfer;
    lending->builds = arena_alloc(arena, lending->count * sizeof *lending->builds);
    lending->volumes = arena_alloc(arena, lending->count * sizeof *lending->volumes);
    for (size_t i = 0; i < lending->count; i++) {
        lending->volumes[i] = (struct lent_volume){ITEM_DATA_NONE, -1, -1};
        if (i > 0)
            operation_add_lock(&lending->operation,
                               (struct lock){ITEM_VOLUME, spec->volume_ids[i], access});
    }
    transfer_start(&lending->operation, transfer, waiter);
}
