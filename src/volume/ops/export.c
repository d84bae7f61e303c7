// A volume is read from a copy in a draft that is never committed, so its pods pause no longer than
// for a snapshot, however slow the reader is. The archive is written with no lock held.
#include <sys/stat.h>

#include "archive/gzip.h"
#include "archive/tar.h"
#include "base/file.h"
#include "volume/health.h"
#include "volume/ops/delete.h"
#include "volume/ops/transfer_parts.h"

struct export
{
    struct operation operation;
    struct export_spec spec;
    struct transfer *transfer;
    struct build build;
    // What is read: the draft, or the item that is pinned.
    struct item_data content;
    struct draft draft;
    int pin_fd;
};

static int export_begin(struct operation *operation, struct err *err)
{
    struct export *export = (struct export *)operation;
    struct item_plan plan = {.source = operation_load(operation, err)};
    if (!plan.source || parameters_parse(export->spec.parameters, PARAMETERS_OF_SNAPSHOT,
                                         &plan.parameters, err) < 0)
        return err_code(err);
    if (export->spec.excerpt_path && operation->record.block)
        return err_set(err, -EINVAL, "a raw block volume has no files; export it, or restore it");
    if (export->spec.in_place)
        return 0;
    plan.record = operation->record;
    plan.record.kind = ITEM_SNAPSHOT;
    plan.purpose = SPACE_RESCUE;
    build_prepare(operation, &plan, &export->build);
    return 0;
}

static int write_archive(struct export *export, int item_data_fd, struct err *err)
{
    struct operation *operation = &export->operation;
    struct arena *arena = &operation->arena;
    bool block = operation->record.block;
    struct footprint files = {.bytes = block ? record_stored_bytes(&operation->record) : 0};
    if (!block && item_data_fd >= 0 &&
        tree_footprint(item_data_fd, &operation->cancel, &files, err) < 0)
        return err_code(err);
    struct json *manifest = json_copy(arena, export->spec.manifest);
    json_set(manifest, "usedBytes", json_build(arena, "%ld", files.bytes));
    if (!block)
        json_set(manifest, "footprint",
                 json_build(arena, "{bytes: %ld, inodes: %ld}", files.bytes, files.inodes));

    transfer_enter_phase(export->transfer, "writing", files.bytes);
    struct fd_sink file = fd_sink(export->spec.fd, &export->transfer->control);
    auto_gzip_sink struct gzip_sink gzip = gzip_sink(&file.sink);
    auto_buffered_sink struct buffered_sink plain = buffered_sink(&file.sink);
    struct sink *out = export->spec.is_uncompressed ? &plain.sink : &gzip.sink;
    int r = (block ? tar_write_image : tar_write_tree)(out, json_text(arena, manifest),
                                                       item_data_fd, err);
    // A full disk at the reader's end is not the store's lack of space.
    return r == -ENOSPC || r == -EDQUOT || r == -EFBIG ? (err->code = -EIO) : r;
}

static int write_excerpt(struct export *export, struct err *err)
{
    const struct export_spec *spec = &export->spec;
    transfer_enter_phase(export->transfer, "writing", 0);
    struct fd_sink file = fd_sink(spec->fd, &export->transfer->control);
    if (excerpt_write(&file.sink, spec->excerpt_form, export->content.fd, spec->excerpt_path,
                      &export->operation.arena, &export->transfer->excerpt, err) < 0)
        return err_wrap(err, "%.200s", spec->excerpt_path);
    return 0;
}

static void close_source(struct export *export)
{
    item_data_close(&export->content);
    store_unpin(&export->pin_fd);
    draft_end(&export->operation.pool->store, &export->draft);
    export->operation.left_trash = true;
}

static int open_copy(struct export *export, struct err *err)
{
    struct operation *operation = &export->operation;
    transfer_enter_phase(export->transfer, "copying", 0);
    if (draft_begin(&operation->pool->store, &export->draft, err) < 0 ||
        build_make_data(operation, &export->build, export->draft.fd, err) < 0)
        return err_code(err);
    auto_close int data_fd = openat(export->draft.fd, ITEM_DATA, O_RDONLY | O_CLOEXEC);
    if (data_fd < 0)
        return err_sys(err, "open the copy");
    return item_data_open(&operation->record, data_fd, ITEM_DATA_READ, &export->content, err);
}

// Returns 1 if it takes a copy.
static int open_original(struct export *export, struct err *err)
{
    struct operation *operation = &export->operation;
    const struct store *store = &operation->pool->store;
    bool is_volume = export->spec.kind == ITEM_VOLUME;
    if (is_volume && !export->spec.in_place)
        return 1;
    if (is_volume && delete_detach_devices(operation, &operation->record, err) < 0)
        return err_code(err);
    auto_close int data_fd = store_open_data(store, &operation->record, O_RDONLY, err);
    if (data_fd < 0 || health_require_whole(&operation->record, data_fd, err) < 0)
        return err_code(err);
    if (item_data_open(&operation->record, data_fd,
                       is_volume ? ITEM_DATA_READ : ITEM_DATA_READ_UNTOUCHED, &export->content,
                       err) < 0) {
        item_data_close(&export->content);
        return is_volume ? err_code(err) : 1;
    }
    export->pin_fd = store_pin(store, &operation->record, err);
    return export->pin_fd < 0 ? export->pin_fd : 0;
}

// The archive could hold a larger disk than its manifest says, and an import would refuse it.
static bool disk_has_grown(const struct export *export)
{
    const struct record *record = &export->operation.record;
    struct stat image;
    return export->spec.in_place && record->block && fstat(export->content.fd, &image) == 0 &&
           image.st_size > record_stored_bytes(record);
}

static int export_write(struct operation *operation, struct err *err)
{
    struct export *export = (struct export *)operation;
    int r = export->spec.excerpt_path ? write_excerpt(export, err)
                                      : write_archive(export, export->content.fd, err);
    if (r == 0 && disk_has_grown(export))
        r = err_set(err, -EAGAIN, "it was expanded while it was read in place; export it again");
    if (r < 0 && operation->lost_to_mount)
        r = err_set(err, -EAGAIN,
                    "a pod needs the volume, which was being read in place since the store has no "
                    "room for a copy; stop the pod or free some space, and export it again");
    close_source(export);
    return r;
}

static int export_run(struct operation *operation, struct err *err)
{
    struct export *export = (struct export *)operation;
    int r = (operation->job.lane == JOB_EXPORT_COPY ? open_copy : open_original)(export, err);
    if (r > 0) {
        job_move(&operation->job, JOB_EXPORT_COPY);
        return 0;
    }
    if (r < 0)
        close_source(export);
    else
        operation_continue_unlocked(operation, export_write);
    return r;
}

static const struct operation_type exporting = {"export", sizeof(struct export), export_begin,
                                                export_run, NULL};

static const struct operation_type reading = {"read", sizeof(struct export), export_begin,
                                              export_run, NULL};

void item_export(struct volumes *volumes, const struct export_spec *spec, struct transfer *transfer,
                 struct volume_waiter waiter)
{
    enum access access = spec->in_place ? ACCESS_REPLACE : ACCESS_COPY;
    struct export *export = operation_new(volumes, spec->excerpt_path ? &reading : &exporting,
                                          (struct lock){spec->kind, spec->id, access});
    export->spec = *spec;
    export->spec.manifest = json_copy(&export->operation.arena, spec->manifest);
    export->spec.parameters = json_copy(&export->operation.arena, spec->parameters);
    export->spec.excerpt_path = arena_strdup(&export->operation.arena, spec->excerpt_path);
    export->transfer = transfer;
    export->content = ITEM_DATA_NONE;
    export->draft.fd = export->pin_fd = -1;
    export->operation.reads_in_place = spec->in_place;
    transfer_start(&export->operation, transfer, waiter);
}
