// What the filesystem in an image takes for itself. Private to mkfs.c.
#pragma once

#include <stdint.h>

// The size of an image whose filesystem holds `data_bytes` of files, whether it is made at that
// size or grows to it. More data never gives a smaller image.
int64_t ext4_image_bytes(int64_t data_bytes);
int64_t xfs_image_bytes(int64_t data_bytes);

// The inode count and the journal size to give mkfs.ext4, so that ext4_image_bytes is right.
struct ext4_layout {
    int64_t inodes, journal_mib;
};
struct ext4_layout ext4_layout_of(int64_t image_bytes);
