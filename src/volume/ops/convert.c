#include "volume/ops/convert.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/copy/copy.h"
#include "volume/backend/backend.h"

// A snapshot is read where it is, unless its filesystem's journal has to be replayed. A volume may
// be in use. Either of those is read from a copy in its own pool, as for an export.
static int open_files(struct operation *operation, const struct build *build, struct draft *draft,
                      struct item_data *ret, struct err *err)
{
    const struct build *copying = build->conversion;
    const struct record *source = &copying->source;
    const struct store *store = &copying->source_pool->store;
    if (source->kind == ITEM_SNAPSHOT) {
        auto_close int data_fd = store_open_data(store, source, O_RDONLY, err);
        if (data_fd < 0 || health_require_whole(source, data_fd, err) < 0)
            return err_code(err);
        if (item_data_open(source, data_fd, ITEM_DATA_READ_UNTOUCHED, ret, err) == 0)
            return 0;
        item_data_close(ret);
    }
    operation->left_trash = true;
    if (draft_begin(store, draft, err) < 0 ||
        build_make_data(operation, copying, draft->fd, err) < 0)
        return err_code(err);
    auto_close int copy_fd = openat(draft->fd, ITEM_DATA, O_RDONLY | O_CLOEXEC);
    return copy_fd < 0 ? err_sys(err, "open the copy")
                       : item_data_open(source, copy_fd, ITEM_DATA_READ, ret, err);
}

static int copy_files(const struct build *build, int source_fd, int data_fd, struct err *err)
{
    const struct booking *booking = build->booking;
    struct copy_control control = {.cancel = &booking->operation->cancel,
                                   .budget_bytes = INT64_MAX};
    if (!volume_is_preallocated(build->record)) {
        control.budget_bytes = booking->budget.bytes;
        control.shared = booking->budget.shared;
    }
    auto_content struct item_data target = ITEM_DATA_NONE;
    if (item_data_open(build->record, data_fd, ITEM_DATA_WRITE, &target, err) < 0)
        return err_code(err);
    auto_tree_copy struct tree_copy *copy =
        tree_copy_new(&(struct tree_copy_options){.source_fd = source_fd,
                                                  .target_fd = target.fd,
                                                  .previous_fd = -1,
                                                  .scratch_fd = booking->pool->store.incoming_fd,
                                                  .drop_selinux_labels = true,
                                                  .control = &control});
    int r = tree_copy_pass(copy, NULL, NULL, err) < 0 ? err_code(err) : tree_copy_flush(copy, err);
    if (r == -ENOSPC && build->record->fs_type)
        return err_set(err, -ERANGE, "the source's files do not fit into the image; ask for more");
    return r;
}

int convert_into(struct operation *operation, const struct build *build, int data_fd,
                 struct err *err)
{
    struct draft draft = {.fd = -1};
    struct item_data source = ITEM_DATA_NONE;
    int r = open_files(operation, build, &draft, &source, err);
    // An image that has never been mounted has no files.
    if (r == 0 && source.fd >= 0)
        r = copy_files(build, source.fd, data_fd, err);
    item_data_close(&source);
    draft_end(&build->conversion->source_pool->store, &draft);
    return r == 0 && fsync(data_fd) < 0 ? err_sys(err, "flush its data") : r;
}
