// What /proc knows about this process's own descriptors.
#pragma once

#include "base/arena.h"

// Opens the same file afresh, even from an O_PATH descriptor. Returns -1 and sets errno on failure.
int proc_fd_reopen(int fd, int flags);
// Where the file is now, without symbolic links; NULL with errno set on failure.
const char *proc_fd_path(struct arena *arena, int fd);
// The id of the mount that `fd` was opened through, or a negative errno.
int proc_fd_mount_id(int fd);
