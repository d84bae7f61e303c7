#include "tree/file_data.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"

enum { BLOCK_BYTES = 4096, READ_BYTES = 64 * 1024, EXTENTS_AT_ONCE = 16 };
// Data is handed over in pieces of this size, so that the caller can stop in between.
enum { LONGEST_SCAN_BYTES = 2 * 1024 * 1024 };

static off_t smaller(off_t a, off_t b)
{
    return a < b ? a : b;
}

static off_t seek(const struct file_data *data, off_t offset, int whence)
{
    off_t found = lseek(data->fd, offset, whence);
    return found < 0 && errno == ENXIO ? data->size : smaller(found, data->size);
}

// Whether `start` lies in an unwritten (preallocated) extent. Lowers `end` so that the answer holds
// for the whole range.
static bool is_unwritten(struct file_data *data)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
    } request = {.map = {.fm_start = (uint64_t)data->start,
                         .fm_length = (uint64_t)(data->end - data->start),
                         .fm_extent_count = EXTENTS_AT_ONCE}};
    if (ioctl(data->fd, (int)FS_IOC_FIEMAP, &request) < 0)
        return false;
    for (size_t i = 0; i < request.map.fm_mapped_extents; i++) {
        const struct fiemap_extent *extent = &request.map.fm_extents[i];
        off_t start = (off_t)extent->fe_logical, end = start + (off_t)extent->fe_length;
        if (end <= data->start)
            continue;
        if (extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN) {
            data->end = smaller(data->end, start > data->start ? start : end);
            return start <= data->start;
        }
        if (i + 1 == EXTENTS_AT_ONCE)
            data->end = smaller(data->end, end);
    }
    return false;
}

// Narrows the range to its first blocks that are not all zeros. FIEMAP still calls an extent
// unwritten while data for it is dirty in the page cache, so it has to be read.
static int skip_zeros(struct file_data *data, struct err *err)
{
    auto_free char *buffer = xmalloc(READ_BYTES);
    off_t offset = data->start;
    while (offset < data->end && offset - data->start < LONGEST_SCAN_BYTES) {
        ssize_t got =
            pread(data->fd, buffer, (size_t)smaller(READ_BYTES, data->end - offset), offset);
        if (got <= 0)
            return got < 0 ? err_sys(err, "find holes") : 0;
        for (const char *block = buffer; block < buffer + got; block += BLOCK_BYTES) {
            off_t length = smaller(BLOCK_BYTES, buffer + got - block);
            bool zeros = !*block && memcmp(block, block + 1, (size_t)length - 1) == 0;
            if (zeros && offset > data->start) {
                data->end = offset;
                return 0;
            }
            offset += length;
            if (zeros)
                data->start = offset;
        }
    }
    data->end = offset;
    return 0;
}

int file_data_seek(struct file_data *data, off_t offset, struct err *err)
{
    if (data->start < offset)
        data->start = offset;
    while (data->start >= data->end && data->start < data->size) {
        if (data->start >= data->hole && ((data->start = seek(data, data->start, SEEK_DATA)) < 0 ||
                                          (data->hole = seek(data, data->start, SEEK_HOLE)) < 0))
            return err_sys(err, "find holes");
        data->end = data->hole;
        if (data->start < data->end && is_unwritten(data) && skip_zeros(data, err) < 0)
            return err_code(err);
    }
    if (data->start < data->size)
        return 1;
    data->start = data->end = data->size;
    return 0;
}

int file_data_seek_either(struct file_data *a, struct file_data *b, off_t *offset, off_t *ret_end,
                          struct err *err)
{
    if (file_data_seek(a, *offset, err) < 0 || file_data_seek(b, *offset, err) < 0)
        return err_code(err);
    const struct file_data *first = a->start < b->start ? a : b;
    *offset = first->start;
    *ret_end = first->end;
    return first->start < first->end;
}
