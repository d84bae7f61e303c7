// Unix stream sockets by path, which may be longer than sun_path. Both calls return a close-on-exec
// descriptor or a negative errno.
#pragma once

#include "base/err.h"

// A non-blocking client fails at once when the queue is full, and musl's SOMAXCONN is only 128.
enum { UNIX_SOCKET_BACKLOG = 1024 };

// Non-blocking, with mode 0600 from the first instant. The directory must exist. Replaces a socket
// that nobody serves; a live one is -EADDRINUSE, and a file of another kind -EEXIST. The caller
// unlinks the path when it is done.
int unix_socket_listen(const char *path, struct err *err);
// Blocking. -ENOENT and -ECONNREFUSED both mean that nobody serves the path.
int unix_socket_connect(const char *path, struct err *err);
