#include "host/block/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

enum { EXTENTS_AT_ONCE = 32 };

static int allocate(int fd, int64_t start, int64_t end)
{
    return start < end ? fallocate(fd, FALLOC_FL_KEEP_SIZE, start, end - start) : 0;
}

// Calls fallocate on the holes only. XFS needs free space for the whole range of a call, even the
// part that is allocated already, and would fail with ENOSPC.
int allocate_holes(int fd, int64_t bytes)
{
    for (int64_t done = 0; done < bytes;) {
        union {
            struct fiemap map;
            char room[sizeof(struct fiemap) + EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
        } request = {.map = {.fm_start = (uint64_t)done,
                             .fm_length = (uint64_t)(bytes - done),
                             .fm_flags = done ? 0 : FIEMAP_FLAG_SYNC,
                             .fm_extent_count = EXTENTS_AT_ONCE}};
        if (ioctl(fd, (int)FS_IOC_FIEMAP, &request) < 0 && errno != EOPNOTSUPP && errno != EFBIG)
            return -1;
        for (unsigned i = 0; i < request.map.fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &request.map.fm_extents[i];
            if (allocate(fd, done, (int64_t)extent->fe_logical) < 0)
                return -1;
            done = (int64_t)(extent->fe_logical + extent->fe_length);
        }
        if (request.map.fm_mapped_extents < EXTENTS_AT_ONCE)
            return allocate(fd, done, bytes);
    }
    return 0;
}

// The other filesystems refuse the flag.
void allocate_in_place(int fd)
{
    int flags = 0;
    if (ioctl(fd, (int)FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_NOCOW_FL;
        ioctl(fd, FS_IOC_SETFLAGS, &flags);
    }
}
