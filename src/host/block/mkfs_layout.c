#include "host/block/mkfs_layout.h"

#include <stddef.h>

#include "base/memory.h"
#include "host/block/mkfs.h"

enum { MIB = 1 << 20 };

// Each group of an ext4 has a table of its inodes and two bitmaps. Growing adds groups like the
// first, so even a small image gets the inodes of a whole group.
enum {
    GROUP_BYTES = 128 * MIB,
    GROUP_INODES = GROUP_BYTES / MKFS_BYTES_PER_INODE,
    GROUP_OVERHEAD_BYTES = GROUP_INODES * 256 + 2 * 4096,
    LEAST_GROUP_BYTES = 16 * MIB, // a last group that is much smaller would be left unused
};

static int64_t at_most(int64_t bytes, int64_t most)
{
    return bytes < most ? bytes : most;
}

// As mkfs.ext4 chooses it for an image of that size.
static int64_t ext4_journal_bytes(int64_t image_bytes)
{
    static const struct {
        int64_t below_mib, journal_mib;
    } steps[] = {{128, 4},        {1 << 10, 16},   {2 << 10, 32},   {16 << 10, 64},
                 {32 << 10, 128}, {64 << 10, 256}, {128 << 10, 512}};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (image_bytes < steps[i].below_mib * MIB)
            return steps[i].journal_mib * MIB;
    return 1024 * MIB;
}

int64_t ext4_image_bytes(int64_t data_bytes)
{
    // The kernel keeps 2% of a small filesystem, and newer ones 0.4% of a large one.
    int64_t kernel_reserve = data_bytes / 240 < 16 * MIB ? at_most(data_bytes / 32, 16 * MIB)
                                                         : at_most(data_bytes / 240, 512 * MIB);
    int64_t superblock_copies = at_most(data_bytes / 128, 48 * MIB);
    int64_t directories_and_extents = 2 * MIB + data_bytes / 512;
    int64_t bytes = data_bytes + ext4_journal_bytes(data_bytes) + kernel_reserve +
                    superblock_copies + directories_and_extents;
    int64_t whole_groups = bytes / (GROUP_BYTES - GROUP_OVERHEAD_BYTES);
    int64_t last_group = bytes % (GROUP_BYTES - GROUP_OVERHEAD_BYTES) + GROUP_OVERHEAD_BYTES;
    return whole_groups * GROUP_BYTES +
           (last_group > LEAST_GROUP_BYTES ? last_group : LEAST_GROUP_BYTES);
}

struct ext4_layout ext4_layout_of(int64_t image_bytes)
{
    // Size the journal for the data, as ext4_image_bytes does. The image's size includes overhead,
    // and could select the next larger journal.
    int64_t data_bytes = image_bytes;
    while (data_bytes > MIB && ext4_image_bytes(data_bytes) > image_bytes)
        data_bytes -= data_bytes / 64;
    int64_t groups = (image_bytes + GROUP_BYTES - 1) / GROUP_BYTES;
    return (struct ext4_layout){.inodes = at_most(groups * GROUP_INODES, INT32_MAX),
                                .journal_mib = ext4_journal_bytes(data_bytes) / MIB};
}

// The log takes 64 MiB, and the kernel keeps 32. What it sets aside for its trees grows with the
// size, to about 2.5% with reverse mapping.
int64_t xfs_image_bytes(int64_t data_bytes)
{
    return data_bytes + data_bytes / 32 + 100 * MIB;
}
