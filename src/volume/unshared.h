// What items take on the disk, with each block counted once however many of them share it. These
// block. The memory is one bit for each 4 KiB of data, or for each file that has several names.
#pragma once

#include <stdatomic.h>

#include "base/err.h"
#include "base/number_set.h"

// How the items of a store can share data.
enum sharing { SHARING_HARD_LINKS, SHARING_REFLINKS, SHARING_BTRFS };

struct unshared_count {
    enum sharing sharing;
    const atomic_bool *cancel;
    struct number_set seen; // blocks; with hard links, inodes
    int64_t inodes;         // that the items so far take up
};

struct disk;

struct unshared_count unshared_count_begin(const struct disk *disk);
// Takes in an item's directory or image. Returns the bytes of it that no earlier item had, or a
// negative errno. What the filesystem spends on its own bookkeeping is not counted.
int64_t unshared_count_add(struct unshared_count *count, int data_fd, struct err *err);
void unshared_count_free(struct unshared_count *count);

#define auto_unshared_count __attribute__((cleanup(unshared_count_free)))
