// A volume is read from a copy in a draft that is never committed, so its pods pause no longer than
// for a snapshot, however slow the reader is.
#include "base/file.h"
#include "tree/tar.h"
#include "tree/usage.h"
#include "volume/delete.h"
#include "volume/transfer_parts.h"

struct export
{
    struct operation operation;
    struct export_spec spec;
    struct transfer *transfer;
    struct build build;
};

static int export_begin(struct operation *operation, struct err *err)
{
    struct export *export = (struct export *)operation;
    struct plan plan = {.source = operation_load(operation, err)};
    if (!plan.source || parameters_parse(export->spec.parameters, PARAMETERS_OF_SNAPSHOT,
                                         &plan.parameters, err) < 0)
        return err_code(err);
    if (export->spec.in_place)
        return 0;
    plan.record = operation->record;
    plan.record.kind = ITEM_SNAPSHOT;
    plan.purpose = SPACE_RESCUE;
    build_prepare(operation, &plan, &export->build);
    return 0;
}

static int write_archive(struct export *export, int content_fd, struct err *err)
{
    struct operation *operation = &export->operation;
    struct arena *arena = &operation->arena;
    bool block = operation->record.block;
    struct tree_usage usage = {.bytes = block ? operation->record.bytes : 0};
    if (!block && content_fd >= 0 && tree_measure(content_fd, &operation->cancel, &usage, err) < 0)
        return err_code(err);
    struct json *manifest = json_copy(arena, export->spec.manifest);
    json_set(manifest, "usedBytes", json_build(arena, "%ld", usage.bytes));

    transfer_enter_phase(export->transfer, "writing", usage.bytes);
    auto_gzip struct gzip out = {.fd = export->spec.fd, .control = &export->transfer->control};
    int r = (block ? tar_write_image : tar_write_tree)(&out, json_text(arena, manifest), content_fd,
                                                       err);
    // A full disk at the reader's end is not the store's lack of space.
    return r == -ENOSPC || r == -EDQUOT || r == -EFBIG ? (err->code = -EIO) : r;
}

static int export_draft(struct export *export, int draft_fd, struct err *err)
{
    struct operation *operation = &export->operation;
    transfer_enter_phase(export->transfer, "copying", 0);
    if (build_make_data(operation, &export->build, draft_fd, err) < 0)
        return err_code(err);
    auto_close int data_fd = openat(draft_fd, ITEM_DATA, O_RDONLY | O_CLOEXEC);
    if (data_fd < 0)
        return err_sys(err, "open the copy");
    auto_content struct content content = CONTENT_NONE;
    int r = content_open(&operation->record, data_fd, CONTENT_READ, &content, err);
    return r < 0 ? r : write_archive(export, content.fd, err);
}

// Returns 1 if it takes a copy.
static int export_original(struct export *export, struct err *err)
{
    struct operation *operation = &export->operation;
    bool is_volume = export->spec.kind == ITEM_VOLUME;
    if (is_volume && !export->spec.in_place)
        return 1;
    if (is_volume && delete_let_go(operation, err) < 0)
        return err_code(err);
    auto_close int data_fd =
        store_open_data(&operation->volumes->store, &operation->record, O_RDONLY, err);
    if (data_fd < 0)
        return data_fd;
    auto_content struct content content = CONTENT_NONE;
    if (content_open(&operation->record, data_fd, is_volume ? CONTENT_READ : CONTENT_READ_UNTOUCHED,
                     &content, err) < 0)
        return is_volume ? err_code(err) : 1;
    return write_archive(export, content.fd, err);
}

static int export_run(struct operation *operation, struct err *err)
{
    struct export *export = (struct export *)operation;
    int r = export_original(export, err);
    if (r <= 0)
        return r;
    struct draft draft;
    r = draft_begin(&operation->volumes->store, &draft, err);
    if (r == 0)
        r = export_draft(export, draft.fd, err);
    draft_end(&operation->volumes->store, &draft);
    operation->left_trash = true;
    return r;
}

static const struct operation_type exporting = {"export", sizeof(struct export), export_begin,
                                                export_run, NULL};

void item_export(struct volumes *volumes, const struct export_spec *spec, struct transfer *transfer,
                 struct volume_waiter waiter)
{
    enum access access = spec->in_place ? ACCESS_RESIZE : ACCESS_COPY;
    struct export *export =
        operation_new(volumes, &exporting, (struct lock){spec->kind, spec->id, access});
    export->spec = *spec;
    export->spec.manifest = json_copy(&export->operation.arena, spec->manifest);
    export->spec.parameters = json_copy(&export->operation.arena, spec->parameters);
    export->transfer = transfer;
    transfer_start(&export->operation, transfer, waiter);
}
