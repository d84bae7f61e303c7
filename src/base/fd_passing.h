// Descriptors over a Unix socket. Both return a negative errno on failure.
#pragma once

#include <stddef.h>

enum { FD_PASSING_MOST = 2 };

// Sends all of the bytes, with `count` descriptors.
int fd_send(int socket_fd, const void *bytes, size_t size, const int *fds, size_t count);
// Returns the number of bytes. The descriptors that did not come are -1.
int fd_receive(int socket_fd, void *bytes, size_t size, int ret_fds[FD_PASSING_MOST]);
