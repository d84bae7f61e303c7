#include "tree/listing.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/str.h"

enum { BATCH_BYTES = 8192 };

// On ext4, lseek to a saved position fails once the directory has been removed. That is reported as
// -ENOENT.
static int seek_failure(int dir_fd)
{
    int failure = -errno;
    struct stat status;
    return fstat(dir_fd, &status) == 0 && status.st_nlink == 0 ? -ENOENT : failure;
}

static int refill(struct listing *listing, int dir_fd)
{
    // The last record is shorter than a `struct dirent`, but is read through one.
    if (!listing->batch)
        listing->batch = xmalloc(BATCH_BYTES + sizeof(struct dirent));
    if (lseek(dir_fd, listing->position, SEEK_SET) < 0)
        return seek_failure(dir_fd);
    long length = syscall(SYS_getdents64, dir_fd, listing->batch, BATCH_BYTES);
    if (length < 0)
        return -errno;
    listing->used = 0;
    listing->length = (uint32_t)length;
    return length > 0;
}

int listing_next(struct listing *listing, int dir_fd, const char **ret_name)
{
    for (;;) {
        if (listing->used == listing->length) {
            int r = refill(listing, dir_fd);
            if (r <= 0)
                return r;
        }
        const struct dirent *entry = (const struct dirent *)(listing->batch + listing->used);
        listing->used += entry->d_reclen;
        listing->position = entry->d_off;
        if (!str_eq(entry->d_name, ".") && !str_eq(entry->d_name, "..")) {
            *ret_name = entry->d_name;
            return 1;
        }
    }
}

void listing_release(struct listing *listing)
{
    free(listing->batch);
    *listing = (struct listing){.position = listing->position};
}
