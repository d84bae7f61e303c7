#include "tree/copy/file_copy.h"

#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "tree/file_data.h"
#include "tree/inode.h"
#include "tree/page_cache.h"

enum { BLOCK_BYTES = 4096, COMPARE_BYTES = 64 * 1024 };
// Each thread has at most two pieces on their way to the disk. That keeps it busy, and whatever
// else needs it, such as the mkdir of a mount, waits behind no more.
enum { PIECE_BYTES = 512 * 1024 };

bool tree_can_reflink(int dir_fd)
{
    auto_close int a = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    auto_close int b = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return a >= 0 && b >= 0 && ioctl(b, FICLONE, a) == 0;
}

// Not by the device number, since each btrfs subvolume has one of its own.
bool tree_is_one_mount(int a_fd, int b_fd)
{
    int64_t mount = inode_mount_id(a_fd);
    return mount >= 0 && mount == inode_mount_id(b_fd);
}

bool tree_can_reflink_from(int source_fd, int dir_fd)
{
    return tree_is_one_mount(source_fd, dir_fd) && tree_can_reflink(dir_fd);
}

// btrfs reflinks only between files that agree on copy-on-write.
static bool match_copy_on_write(int source_fd, int target_fd)
{
    int source, target;
    if (ioctl(source_fd, FS_IOC_GETFLAGS, &source) < 0 ||
        ioctl(target_fd, FS_IOC_GETFLAGS, &target) < 0 || !((source ^ target) & FS_NOCOW_FL))
        return false;
    target ^= FS_NOCOW_FL;
    return ioctl(target_fd, FS_IOC_SETFLAGS, &target) == 0;
}

// 1 if done, 0 if the bytes have to be copied.
static int reflink(int source_fd, int target_fd, struct err *err)
{
    if (ioctl(target_fd, FICLONE, source_fd) == 0)
        return 1;
    if (errno == EOPNOTSUPP || errno == ENOTTY || errno == EXDEV)
        return 0;
    if (errno != EINVAL)
        return err_sys(err, "reflink");
    return match_copy_on_write(source_fd, target_fd) && ioctl(target_fd, FICLONE, source_fd) == 0;
}

// Chunks end on multiples of their size, so that large folios are dropped whole.
static size_t chunk_length(off_t offset, off_t end)
{
    off_t room = PAGE_CACHE_CHUNK - offset % PAGE_CACHE_CHUNK;
    return (size_t)(end - offset < room ? end - offset : room);
}

static int64_t in_whole_blocks(off_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static int copy_chunk(int source_fd, int target_fd, off_t offset, size_t length, struct err *err)
{
    if (lseek(target_fd, offset, SEEK_SET) < 0)
        return err_sys(err, "seek");
    for (off_t end = offset + (off_t)length; offset < end;) {
        ssize_t sent = sendfile(target_fd, source_fd, &offset, (size_t)(end - offset));
        if (sent == 0)
            break;
        if (sent < 0 && errno != EINTR)
            return err_sys(err, "copy data");
    }
    return 0;
}

static int copy_uncached(int source_fd, int target_fd, off_t offset, size_t length, struct err *err)
{
    bool cold = page_cache_fetch(source_fd, offset, length);
    if (copy_chunk(source_fd, target_fd, offset, length, err) < 0)
        return err_code(err);
    if (cold)
        page_cache_drop(source_fd, offset, length);
    return 0;
}

static int copy_courteously(int source_fd, int target_fd, off_t offset, size_t length,
                            struct courtesy *courtesy, struct err *err)
{
    pthread_mutex_lock(&courtesy->turn);
    int64_t started_ns = clock_steady_ns();
    int r = 0;
    for (size_t done = 0, step; r == 0 && done < length; done += step) {
        step = MIN(length - done, COURTEOUS_STEP_BYTES);
        struct write_behind behind = {0};
        r = copy_uncached(source_fd, target_fd, offset + (off_t)done, step, err);
        if (r == 0) {
            write_behind_add(&behind, target_fd, offset + (off_t)done, step, step);
            r = write_behind_finish(&behind, err);
        }
    }
    courtesy->courteous_ns += clock_steady_ns() - started_ns;
    pthread_mutex_unlock(&courtesy->turn);
    return r;
}

static int copy_piece(int source_fd, int target_fd, off_t offset, size_t length,
                      struct write_behind *behind, struct copy_control *control, struct err *err)
{
    // Waiting for each small file would slow a copy many times over.
    if (!control->hurry && length > COURTEOUS_STEP_BYTES && courtesy_is_due(&control->courtesy))
        return copy_courteously(source_fd, target_fd, offset, length, &control->courtesy, err);
    if (copy_uncached(source_fd, target_fd, offset, length, err) < 0)
        return err_code(err);
    if (!control->hurry)
        write_behind_add(behind, target_fd, offset, length, PIECE_BYTES);
    return 0;
}

static int copy_extent(int source_fd, int target_fd, off_t offset, off_t end,
                       struct write_behind *behind, struct copy_control *control, struct err *err)
{
    while (offset < end) {
        size_t length = (size_t)MIN(end - offset, PIECE_BYTES - offset % PIECE_BYTES);
        if (copy_control_check(control, err) < 0 ||
            copy_control_spend(control, in_whole_blocks((off_t)length), err) < 0 ||
            copy_piece(source_fd, target_fd, offset, length, behind, control, err) < 0)
            return err_code(err);
        copy_control_advance(control, (int64_t)length);
        offset += (off_t)length;
    }
    return 0;
}

int tree_copy_file_behind(int source_fd, int target_fd, struct write_behind *behind,
                          struct copy_control *control, struct err *err)
{
    struct stat source;
    if (fstat(source_fd, &source) < 0)
        return err_sys(err, "stat");
    int r = copy_control_check(control, err);
    if (r < 0 || source.st_size == 0)
        return r;
    r = reflink(source_fd, target_fd, err);
    if (r > 0)
        copy_control_advance(control, source.st_blocks * 512);
    if (r != 0)
        return r < 0 ? r : 0;

    // The size comes first: XFS allocates ahead of a file that grows, and would fill the holes.
    if (ftruncate(target_fd, source.st_size) < 0)
        return err_sys(err, "set the size");
    page_cache_take_over(source_fd);
    struct file_data data = {.fd = source_fd, .size = source.st_size};
    while ((r = file_data_seek(&data, data.end, err)) > 0)
        if (copy_extent(source_fd, target_fd, data.start, data.end, behind, control, err) < 0)
            return err_code(err);
    return r;
}

int tree_copy_file_cost(int source_fd, struct copy_control *control, struct err *err)
{
    struct stat source;
    if (fstat(source_fd, &source) < 0)
        return err_sys(err, "stat");
    page_cache_take_over(source_fd);
    struct file_data data = {.fd = source_fd, .size = source.st_size};
    int r;
    while ((r = file_data_seek(&data, data.end, err)) > 0)
        if (copy_control_check(control, err) < 0 ||
            copy_control_spend(control, in_whole_blocks(data.end - data.start), err) < 0)
            return err_code(err);
    return r;
}

int tree_copy_file(int source_fd, int target_fd, struct copy_control *control, struct err *err)
{
    struct write_behind behind = {0};
    int r = tree_copy_file_behind(source_fd, target_fd, &behind, control, err);
    struct err later;
    int finished = write_behind_finish(&behind, r < 0 ? &later : err);
    return r < 0 ? r : finished;
}

static int chunks_equal(int a_fd, int b_fd, off_t offset, size_t length, struct err *err)
{
    size_t room = length < COMPARE_BYTES ? length : COMPARE_BYTES;
    auto_free char *a = xmalloc(2 * room);
    char *b = a + room;
    for (size_t step; length; length -= step, offset += (off_t)step) {
        step = length < COMPARE_BYTES ? length : COMPARE_BYTES;
        ssize_t from_a = pread(a_fd, a, step, offset), from_b = pread(b_fd, b, step, offset);
        if (from_a < 0 || from_b < 0)
            return err_sys(err, "compare data");
        if ((size_t)from_a != step || (size_t)from_b != step || memcmp(a, b, step) != 0)
            return 0;
    }
    return 1;
}

int tree_files_equal(int a_fd, int b_fd, struct copy_control *control, struct err *err)
{
    off_t size = lseek(a_fd, 0, SEEK_END);
    if (size < 0)
        return err_sys(err, "find the size");
    if (size != lseek(b_fd, 0, SEEK_END))
        return 0;
    page_cache_take_over(a_fd);
    page_cache_take_over(b_fd);
    struct file_data a = {.fd = a_fd, .size = size}, b = {.fd = b_fd, .size = size};
    for (off_t offset = 0, end;;) {
        int r = file_data_seek_either(&a, &b, &offset, &end, err);
        if (r <= 0)
            return r < 0 ? r : 1;
        if (copy_control_check(control, err) < 0)
            return err_code(err);
        size_t length = chunk_length(offset, end);
        bool a_cold = page_cache_fetch(a_fd, offset, length);
        bool b_cold = page_cache_fetch(b_fd, offset, length);
        r = chunks_equal(a_fd, b_fd, offset, length, err);
        if (a_cold)
            page_cache_drop(a_fd, offset, length);
        if (b_cold)
            page_cache_drop(b_fd, offset, length);
        if (r <= 0)
            return r;
        copy_control_advance(control, (int64_t)length);
        offset += (off_t)length;
    }
}
