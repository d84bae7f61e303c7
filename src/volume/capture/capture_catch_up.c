#include "volume/capture/capture_catch_up.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/file_data.h"
#include "tree/page_cache.h"

enum { BLOCK_BYTES = 4096, STEP_BYTES = 256 * 1024 };

struct catch_up {
    int source_fd, target_fd;
    struct copy_control *control;
    char *wanted, *present; // STEP_BYTES each
};

static off_t smaller(off_t a, off_t b)
{
    return a < b ? a : b;
}

static int mend_block(const struct catch_up *state, off_t offset, size_t at, size_t length,
                      struct err *err)
{
    const char *present = state->present + at;
    bool was_hole = !*present && memcmp(present, present + 1, length - 1) == 0;
    if (was_hole && copy_control_spend(state->control, BLOCK_BYTES, err) < 0)
        return err_code(err);
    if (lseek(state->target_fd, offset + (off_t)at, SEEK_SET) < 0 ||
        file_write_all(state->target_fd, state->wanted + at, length) < 0)
        return err_sys(err, "update the image's copy");
    return 0;
}

static int mend_step(const struct catch_up *state, off_t offset, size_t length, struct err *err)
{
    errno = EIO; // for a short read
    if (pread(state->source_fd, state->wanted, length, offset) != (ssize_t)length ||
        pread(state->target_fd, state->present, length, offset) != (ssize_t)length)
        return err_sys(err, "compare the image with its copy");
    for (size_t at = 0; at < length; at += BLOCK_BYTES) {
        size_t block = (size_t)smaller(BLOCK_BYTES, (off_t)(length - at));
        if (memcmp(state->wanted + at, state->present + at, block) != 0 &&
            mend_block(state, offset, at, block, err) < 0)
            return err_code(err);
    }
    return 0;
}

// What it reads stays cached, since a pass under a pause may follow.
static int mend_range(const struct catch_up *state, off_t offset, off_t end, struct err *err)
{
    page_cache_fetch(state->source_fd, offset, (size_t)(end - offset));
    page_cache_fetch(state->target_fd, offset, (size_t)(end - offset));
    for (; offset < end; offset += STEP_BYTES)
        if (copy_control_check(state->control, err) < 0 ||
            mend_step(state, offset, (size_t)smaller(STEP_BYTES, end - offset), err) < 0)
            return err_code(err);
    return 0;
}

int capture_catch_up(int source_fd, int target_fd, struct copy_control *control, struct err *err)
{
    struct stat source;
    if (fstat(source_fd, &source) < 0 || ftruncate(target_fd, source.st_size) < 0)
        return err_sys(err, "set the size of the image's copy");
    auto_free char *buffers = xmalloc(2 * STEP_BYTES);
    const struct catch_up state = {source_fd, target_fd, control, buffers, buffers + STEP_BYTES};
    page_cache_take_over(source_fd);
    page_cache_take_over(target_fd);

    struct file_data wanted = {.fd = source_fd, .size = source.st_size};
    struct file_data present = {.fd = target_fd, .size = source.st_size};
    int r;
    for (off_t offset = 0, end;
         (r = file_data_seek_either(&wanted, &present, &offset, &end, err)) > 0; offset = end) {
        end = smaller(end, offset + PAGE_CACHE_CHUNK);
        if (mend_range(&state, offset, end, err) < 0)
            return err_code(err);
        copy_control_advance(control, end - offset);
    }
    return r;
}
