// Which files can change without their timestamps showing it: those that some process has open or
// mapped for writing. Found by reading /proc, which blocks.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

// In place of an inode, for a process that Orlop may not inspect: it could be writing to any file.
#define WRITER_OF_ANY ((ino_t)0)

struct writer {
    ino_t inode;
    pid_t pid;
};

// Sorted by inode. A zeroed set is empty.
struct writers {
    struct writer *entries;
    size_t count, capacity;
};

// Adds the other processes' regular files on the device that stat() reports for `fd`. That is more
// than the files under one volume, so ask by inode: paths mean nothing across mount namespaces.
int writers_scan(struct writers *writers, int fd, struct err *err);
// Returns how many entries the inode has, and the first. Any thread may ask.
size_t writers_find(const struct writers *writers, ino_t inode, const struct writer **ret_first);
void writers_free(struct writers *writers);

#define auto_writers __attribute__((cleanup(writers_free)))
