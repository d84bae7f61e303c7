// Growing a volume: note the intent, grow the data, note the new size.
#include <sys/stat.h>

#include "base/file.h"
#include "volume/backend/backend.h"
#include "volume/backend/size.h"
#include "volume/health.h"
#include "volume/operation.h"
#include "volume/space.h"

struct expansion {
    struct operation operation;
    int64_t bytes;
};

static int expansion_begin(struct operation *operation, struct err *err)
{
    struct expansion *expansion = (struct expansion *)operation;
    const struct record *volume = &operation->record;
    if (!operation_load(operation, err))
        return err_code(err);
    int64_t granted = record_most_bytes(volume);
    expansion->bytes = size_rounded(volume, expansion->bytes);
    if (expansion->bytes <= granted) {
        expansion->bytes = granted;
        return 0;
    }
    struct record grown = *volume;
    size_set(&grown, expansion->bytes);
    int64_t more = record_stored_bytes(&grown) - record_stored_bytes(volume);
    int r = space_admit(operation->pool, volume, more, SPACE_ORDINARY, err);
    if (r == 0 && (backend_of(volume)->is_preallocated || !operation->pool->overcommit))
        space_book(operation_involve(operation, operation->pool), more, SPACE_ORDINARY);
    return r;
}

// If fallocate found no room, the file has not grown. The record then forgets the larger size, so
// that a smaller request can succeed.
static void withdraw_intent(struct operation *operation, const struct record *before, int data_fd)
{
    struct stat status;
    struct err ignored;
    if (before->type->is_file && fstat(data_fd, &status) == 0 &&
        status.st_size <= record_stored_bytes(before))
        operation_update(operation, before, &ignored);
}

static int expansion_run(struct operation *operation, struct err *err)
{
    int64_t bytes = ((struct expansion *)operation)->bytes;
    struct record before = operation->record, intent = before, grown = before;
    if (before.bytes >= bytes)
        return store_flush_record(&operation->pool->store, &before, err);
    auto_close int data_fd = store_open_data(&operation->pool->store, &before,
                                             before.type->is_file ? O_RDWR : O_RDONLY, err);
    if (data_fd < 0 || health_require_whole(&before, data_fd, err) < 0)
        return err_code(err);
    intent.expanding_to_bytes = bytes;
    int r = operation_update(operation, &intent, err);
    if (r < 0)
        return r;

    size_set(&grown, bytes);
    grown.expanding_to_bytes = 0;
    r = backend_of(&grown)->grow(operation, &grown, data_fd, err);
    if (r == 0)
        return operation_update(operation, &grown, err);
    withdraw_intent(operation, &before, data_fd);
    return r;
}

static const struct operation_type expanding = {"expand", sizeof(struct expansion), expansion_begin,
                                                expansion_run, NULL};

void volume_expand(struct volumes *volumes, const char *id, int64_t bytes,
                   struct volume_waiter waiter)
{
    struct expansion *expansion =
        operation_new(volumes, &expanding, (struct lock){ITEM_VOLUME, id, ACCESS_REPLACE});
    expansion->bytes = bytes;
    expansion->operation.needs_space = true;
    expansion->operation.inputs =
        arena_printf(&expansion->operation.arena, "%lld", (long long)bytes);
    operation_start(&expansion->operation, (struct waiter){.for_record = waiter});
}
