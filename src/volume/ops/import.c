#include <unistd.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "base/file.h"
#include "tree/copy/compare.h"
#include "tree/copy/copy.h"
#include "tree/inode.h"
#include "volume/ops/loan.h"
#include "volume/ops/transfer_parts.h"
#include "volume/survey.h"

struct import {
    struct operation operation;
    struct volume_spec spec;
    int source_fd;
    bool is_lent; // to the process at the other end of `source_fd`
    struct inode source;
    struct transfer *transfer;
    struct build build;
};

static int verify(struct import *import, int item_data_fd, struct err *err)
{
    struct transfer *transfer = import->transfer;
    transfer_enter_phase(transfer, "verifying", transfer->total_bytes);
    return tree_compare(import->source_fd, item_data_fd, &transfer->control, err);
}

// The copy of a directory that holds the store would go on to copy its own target.
static bool holds_the_store(const struct import *import)
{
    struct inode here = {0}, below;
    auto_close int fd = openat(import->operation.pool->store.incoming_fd, ".", O_PATH | O_CLOEXEC);
    do {
        below = here;
        if (inode_stat(fd, "", &here) < 0)
            return false;
        if (here.device == import->source.device && here.number == import->source.number)
            return true;
        auto_close int child_fd = fd;
        fd = openat(child_fd, "..", O_PATH | O_CLOEXEC);
    } while (here.device != below.device || here.number != below.number);
    return false;
}

static int copy_directory(struct import *import, int item_data_fd, struct err *err)
{
    if (holds_the_store(import))
        return err_set(err, -EINVAL, "the directory holds Orlop's own store; name another");
    struct transfer *transfer = import->transfer;
    transfer_enter_phase(transfer, "copying", transfer->total_bytes);
    auto_tree_copy struct tree_copy *copy = tree_copy_new(
        &(struct tree_copy_options){.source_fd = import->source_fd,
                                    .target_fd = item_data_fd,
                                    .previous_fd = -1,
                                    .scratch_fd = import->operation.pool->store.incoming_fd,
                                    .drop_selinux_labels = true,
                                    .control = &transfer->control});
    if (tree_copy_pass(copy, NULL, NULL, err) < 0 || tree_copy_flush(copy, err) < 0)
        return err_code(err);
    return verify(import, item_data_fd, err);
}

static int extract(struct import *import, int item_data_fd, struct err *err)
{
    const struct record *record = &import->operation.record;
    struct transfer *transfer = import->transfer;
    transfer_enter_phase(transfer, "reading", transfer->total_bytes);
    struct fd_source file = fd_source(import->source_fd, &transfer->control);
    auto_gzip_source struct gzip_source gzip = gzip_source(&file.source);
    if ((record->block ? tar_extract_image : tar_extract_tree)(&gzip.source, item_data_fd,
                                                               record->bytes, err) < 0)
        return err_code(err);
    return syncfs(item_data_fd) < 0 ? err_sys(err, "flush its data") : 0;
}

static int have_filled(struct import *import, int item_data_fd, struct err *err)
{
    transfer_enter_phase(import->transfer, "reading", 0);
    if (loan_send(import->source_fd, item_data_fd, -1, import->transfer->control.budget_bytes,
                  err) < 0 ||
        loan_await_return(&import->operation, import->source_fd, err) < 0)
        return err_code(err);
    return syncfs(item_data_fd) < 0 ? err_sys(err, "flush its data") : 0;
}

static int fill(struct operation *operation, const struct build *build, int data_fd,
                struct err *err)
{
    struct import *import = (struct import *)operation;
    auto_content struct item_data content = ITEM_DATA_NONE;
    int r = item_data_open(build->record, data_fd, ITEM_DATA_WRITE, &content, err);
    if (r == 0)
        r = (import->is_lent                ? have_filled
             : S_ISDIR(import->source.mode) ? copy_directory
                                            : extract)(import, content.fd, err);
    if (r == -ENOSPC && operation->record.fs_type)
        return err_set(err, -ERANGE, "the data does not fit into the image; pass a larger --size");
    item_data_close(&content);
    return r == 0 && fsync(data_fd) < 0 ? err_sys(err, "flush its data") : r;
}

static int import_begin(struct operation *operation, struct err *err)
{
    struct import *import = (struct import *)operation;
    struct item_plan plan;
    if (item_plan_volume(operation->volumes, &import->spec, PARAMETERS_OF_VOLUME, &operation->arena,
                         &plan, err) < 0)
        return err_code(err);
    // Until it is bound, it must not pass for the lost volume of a claim with that name.
    plan.record.released |= !plan.exists;
    build_prepare(operation, &plan, &import->build);
    import->build.fill = fill;
    if (!backend_of(&plan.record)->is_preallocated) {
        import->transfer->control.budget_bytes = import->build.booking->budget.bytes;
        import->transfer->control.shared = import->build.booking->budget.shared;
    }
    return 0;
}

static int import_run(struct operation *operation, struct err *err)
{
    struct import *import = (struct import *)operation;
    // The descriptor is the user's, and may lie on a mount that hangs.
    inode_stat(import->source_fd, "", &import->source);
    if (import->build.exists && import->is_lent)
        return build_run(operation, &import->build, err);
    if (import->build.exists && !S_ISDIR(import->source.mode))
        return err_set(err, -EEXIST, "it exists already");
    if (operation->record.block && S_ISDIR(import->source.mode))
        return err_set(err, -EINVAL, "a directory cannot become a raw block volume");

    int r = build_run(operation, &import->build, err);
    if (r < 0 || !import->build.exists)
        return r;
    auto_close int data_fd =
        store_open_data(&operation->pool->store, &operation->record, O_RDONLY, err);
    auto_content struct item_data content = ITEM_DATA_NONE;
    if (data_fd < 0 ||
        item_data_open(&operation->record, data_fd, ITEM_DATA_READ, &content, err) < 0)
        return err_code(err);
    return verify(import, content.fd, err);
}

static void import_end(struct operation *operation)
{
    survey_note_change(operation->volumes, operation->subject.id);
}

static const struct operation_type importing = {"import", sizeof(struct import), import_begin,
                                                import_run, import_end};
static const struct operation_type restoring = {"restore", sizeof(struct import), import_begin,
                                                import_run, import_end};

static void start(struct volumes *volumes, const struct operation_type *type,
                  const struct volume_spec *spec, int source_fd, struct transfer *transfer,
                  struct volume_waiter waiter)
{
    auto_arena struct arena scratch = {0};
    struct import *import = operation_new(
        volumes, type,
        (struct lock){ITEM_VOLUME, volume_id_for(&scratch, spec->name), ACCESS_CREATE});
    import->spec = volume_spec_copy(&import->operation, spec);
    import->source_fd = source_fd;
    import->is_lent = type == &restoring;
    import->transfer = transfer;
    transfer_start(&import->operation, transfer, waiter);
}

void volume_import(struct volumes *volumes, const struct volume_spec *spec, int source_fd,
                   struct transfer *transfer, struct volume_waiter waiter)
{
    start(volumes, &importing, spec, source_fd, transfer, waiter);
}

void volume_restore(struct volumes *volumes, const struct volume_spec *spec, int socket_fd,
                    struct transfer *transfer, struct volume_waiter waiter)
{
    start(volumes, &restoring, spec, socket_fd, transfer, waiter);
}
