#include "host/block/superblock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/str.h"

// Offsets in the file. ext4's fields are little-endian, and XFS's are big-endian.
enum {
    EXT4_BLOCKS_LOW = 1024 + 0x04,
    EXT4_LOG_BLOCK_KIB = 1024 + 0x18,
    EXT4_MOUNT_TIME = 1024 + 0x2c,
    EXT4_MOUNT_COUNT = 1024 + 0x34,
    EXT4_MAGIC = 1024 + 0x38,
    EXT4_STATE = 1024 + 0x3a,
    EXT4_BLOCKS_HIGH = 1024 + 0x150,
    XFS_BLOCK_BYTES = 4,
    XFS_BLOCKS = 8,
    HEAD_BYTES = 2048,
};
enum { EXT4_STATE_ERRORS = 0x02 };

static uint64_t little_endian(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}

static uint64_t big_endian(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

int superblock_read(int fd, const char *fs_type, struct superblock *ret)
{
    *ret = (struct superblock){0};
    unsigned char head[HEAD_BYTES] = {0};
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    ssize_t got = pread(fd, head, sizeof head, 0);
    int failure = got < 0 ? -errno : 0;
    posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL);
    if (failure)
        return failure;

    uint64_t blocks = 0, block_bytes = 0;
    if (str_eq(fs_type, "xfs") && memcmp(head, "XFSB", 4) == 0) {
        blocks = big_endian(head + XFS_BLOCKS, 8);
        block_bytes = big_endian(head + XFS_BLOCK_BYTES, 4);
    } else if (str_eq(fs_type, "ext4") && little_endian(head + EXT4_MAGIC, 2) == 0xEF53) {
        blocks = little_endian(head + EXT4_BLOCKS_HIGH, 4) << 32 |
                 little_endian(head + EXT4_BLOCKS_LOW, 4);
        block_bytes = UINT64_C(1024) << (head[EXT4_LOG_BLOCK_KIB] & 0x1f);
        ret->has_errors = head[EXT4_STATE] & EXT4_STATE_ERRORS;
        // e2fsck resets the count, and the time is 0 on a box that has no clock.
        ret->was_never_mounted = little_endian(head + EXT4_MOUNT_TIME, 4) == 0 &&
                                 little_endian(head + EXT4_MOUNT_COUNT, 2) == 0;
    }
    if (__builtin_mul_overflow(blocks, block_bytes, &ret->filesystem_bytes))
        ret->filesystem_bytes = 0;
    return 0;
}
