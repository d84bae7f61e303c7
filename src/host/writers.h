// Which files can change without their timestamps showing it: those that some process has open or
// mapped for writing. Found by reading /proc, which blocks.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

struct writer {
    ino_t inode;
    pid_t pid;
};

// Sorted by inode. A zeroed set is empty.
struct writers {
    struct writer *entries;
    size_t count, capacity;
    pid_t hidden; // a process that Orlop was not allowed to inspect, or 0
};

// Adds the other processes' regular files on the device that stat() reports for `fd`. That is more
// than the files under one volume, so ask by inode: paths mean nothing across mount namespaces.
// If `fd` is a block device, adds those who can write to that, under inode 0.
int writers_scan(struct writers *writers, int fd, struct err *err);
// The first entry for the inode, or NULL; its others follow it. Any thread may ask.
const struct writer *writers_find(const struct writers *writers, ino_t inode);
void writers_free(struct writers *writers);

#define auto_writers __attribute__((cleanup(writers_free)))
