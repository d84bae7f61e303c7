#include "tree/page_cache.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"

// The kernel truncates a longer POSIX_FADV_WILLNEED to the disk's read-ahead size.
enum { FETCH_BYTES = 128 * 1024, SMALLEST_PAGE = 4096, SMALL_BYTES = 32 * 1024 };

void page_cache_take_over(int fd)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
}

// The mapping is never touched, so a file that shrinks cannot raise SIGBUS.
static size_t count_cached(int fd, off_t offset, size_t length, size_t *ret_pages)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), page_offset = (size_t)offset % page, cached = 0;
    unsigned char resident[PAGE_CACHE_CHUNK / SMALLEST_PAGE + 1];
    length += page_offset;
    *ret_pages = (length + page - 1) / page;
    void *mapping = mmap(NULL, length, PROT_NONE, MAP_SHARED, fd, offset - (off_t)page_offset);
    if (mapping == MAP_FAILED)
        return 0;
    if (mincore(mapping, length, resident) == 0)
        for (size_t i = 0; i < *ret_pages; i++)
            cached += resident[i] & 1;
    munmap(mapping, length);
    return cached;
}

// Making and ending a mapping costs more than copying a small file, so its first byte stands for
// it.
static bool fetch_small(int fd, off_t offset, size_t length)
{
    char byte;
    bool is_cold =
        preadv2(fd, &(struct iovec){&byte, 1}, 1, offset, RWF_NOWAIT) < 0 && errno == EAGAIN;
    if (is_cold && length > SMALLEST_PAGE)
        posix_fadvise(fd, offset, (off_t)length, POSIX_FADV_WILLNEED);
    return is_cold;
}

bool page_cache_fetch(int fd, off_t offset, size_t length)
{
    if (length <= SMALL_BYTES)
        return fetch_small(fd, offset, length);
    size_t pages, cached = count_cached(fd, offset, length, &pages);
    for (size_t done = 0; cached < pages && done < length; done += FETCH_BYTES) {
        size_t step = length - done < FETCH_BYTES ? length - done : FETCH_BYTES;
        posix_fadvise(fd, offset + (off_t)done, (off_t)step, POSIX_FADV_WILLNEED);
    }
    return cached == 0;
}

void page_cache_drop(int fd, off_t offset, size_t length)
{
    posix_fadvise(fd, offset, (off_t)length, POSIX_FADV_DONTNEED);
}

static void retire_oldest(struct write_behind *behind)
{
    struct written_range *range = &behind->ranges[behind->retired++ % ARRAY_LEN(behind->ranges)];
    int r = sync_file_range(range->fd, range->offset, (off_t)range->length,
                            SYNC_FILE_RANGE_WAIT_BEFORE);
    if (r < 0 && !behind->error)
        behind->error = errno;
    page_cache_drop(range->fd, range->offset, range->length);
    fd_close(&range->fd);
    behind->bytes -= range->length;
}

void write_behind_add(struct write_behind *behind, int fd, off_t offset, size_t length,
                      size_t most_bytes)
{
    sync_file_range(fd, offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
    while (behind->added - behind->retired == ARRAY_LEN(behind->ranges) ||
           (behind->bytes && behind->bytes + length > most_bytes))
        retire_oldest(behind);
    int own_fd = length ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (own_fd < 0)
        return;
    behind->ranges[behind->added++ % ARRAY_LEN(behind->ranges)] =
        (struct written_range){own_fd, offset, length};
    behind->bytes += length;
}

int write_behind_finish(struct write_behind *behind, struct err *err)
{
    while (behind->retired < behind->added)
        retire_oldest(behind);
    errno = behind->error;
    return behind->error ? err_sys(err, "write the copy to disk") : 0;
}
