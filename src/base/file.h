// Descriptors, whole files and durable writes. All of these block, and any thread may call them.
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/err.h"

// Closes *fd unless it is negative, sets it to -1, and keeps errno.
void fd_close(int *fd);
#define auto_close __attribute__((cleanup(fd_close)))

// Moves a descriptor out of an auto_close variable.
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

// Both return 0 or a negative errno.
int file_write_all(int fd, const void *bytes, size_t size);
int file_write_at(int fd, const void *bytes, size_t size, off_t offset);
// Appends the file to `out`; -EFBIG if it holds more than `limit` bytes.
int file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *err);
// Creates or overwrites `name` and fsyncs it, but not its directory.
int file_write_flushed(int dir_fd, const char *name, const void *bytes, size_t size,
                       struct err *err);
// Replaces `name` atomically and durably, through "NAME.new". After a failure or a power cut the
// file is whole, and either old or new. Both writers give a new file mode 0600.
int file_replace(int dir_fd, const char *name, const void *bytes, size_t size, struct err *err);

// Returns a descriptor. The last component may not be a symbolic link.
int dir_open(int dir_fd, const char *path, struct err *err);
int dir_flush(int dir_fd, struct err *err);
// Makes the directory and its missing parents, and fsyncs the parent of each one that it makes.
int dir_make_all(const char *path, mode_t mode, struct err *err);
// The sorted names in a directory, without "." and "..", as a NULL-terminated vector.
int dir_list(int dir_fd, const char *path, struct arena *arena, const char ***ret_names,
             struct err *err);

struct stat;
// Whether `path` has gone, or leads to another file than it did when `earlier` was read.
bool file_has_moved(const char *path, const struct stat *earlier);
