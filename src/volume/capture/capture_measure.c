#include "volume/capture/capture_measure.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "host/proc_fd.h"
#include "host/quota/btrfs.h"
#include "tree/copy/copy_cost.h"
#include "tree/copy/file_copy.h"
#include "tree/file_data.h"
#include "volume/capture/capture_method.h"

static int64_t measure_reflink(int image_fd, struct err *err)
{
    struct stat image;
    struct statfs filesystem;
    if (fstat(image_fd, &image) < 0 || fstatfs(image_fd, &filesystem) < 0)
        return err_sys(err, "look at the image");
    // Only btrfs shares blocks that were never written.
    int shares =
        (uint32_t)filesystem.f_type == BTRFS_SUPER_MAGIC
            ? 1
            : file_data_seek(&(struct file_data){.fd = image_fd, .size = image.st_size}, 0, err);
    return shares > 0 ? image.st_size : shares;
}

static int64_t measure_image(int source_fd, bool reflinks, const atomic_bool *cancel,
                             struct err *err)
{
    // A descriptor of its own, since measuring changes its read-ahead.
    auto_close int fd = proc_fd_reopen(source_fd, O_RDONLY);
    if (fd < 0)
        return err_sys(err, "open the image");
    if (reflinks)
        return measure_reflink(fd, err);
    struct copy_control control = {.cancel = cancel, .budget_bytes = INT64_MAX};
    return tree_copy_file_cost(fd, &control, err) < 0 ? err_code(err) : control.spent_bytes;
}

int64_t capture_measure(enum volume_type type, int source_fd, int previous_fd, bool reflinks,
                        const atomic_bool *cancel, struct err *err)
{
    if (type == VOLUME_IMAGE)
        return measure_image(source_fd, reflinks, cancel, err);
    int64_t bytes = 0;
    int r = btrfs_is_subvolume(source_fd)
                ? capture_refuse_nested(source_fd, err)
                : tree_copy_cost(source_fd, previous_fd, reflinks, cancel, &bytes, err);
    if (r == -EXDEV)
        return err->code = -EAGAIN;
    return r < 0 ? r : bytes;
}
