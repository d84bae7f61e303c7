// Listening sockets that survive a lack of descriptors and the removal of their file. Belongs to
// the loop thread.
//
// When accept fails with EMFILE, libuv's listeners spin or hang up on their clients. Here clients
// wait in the kernel's queue until a descriptor is free. A Unix socket whose file is removed is
// made again.
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/err.h"

struct listener;

// Takes over the connection's descriptor, which is non-blocking and close-on-exec.
typedef void listener_handler(void *context, int fd);

// Listens as unix_socket_listen does. If the disk is too full for the socket's file, it succeeds
// and keeps trying: the daemon must start, since only it can delete a volume to free space.
int listener_start_unix(uv_loop_t *loop, const char *path, listener_handler *handler, void *context,
                        struct listener **ret, struct err *err);
int listener_start_tcp(uv_loop_t *loop, const struct sockaddr_storage *address,
                       listener_handler *handler, void *context, struct listener **ret,
                       struct err *err);
// Lets this listener use the spare descriptor when accept fails with EMFILE or ENFILE, so that
// `orlop status` still works.
void listener_allow_spare_fd(struct listener *listener);
// Pauses or resumes accepting. Meanwhile clients wait in the kernel's queue.
void listener_set_paused(struct listener *listener, bool paused);
// How often its socket's file has been removed or replaced.
unsigned listener_losses(const struct listener *listener);
// Removes the socket's file, unless another has taken its place. The handler never runs again.
void listener_stop(struct listener *listener);

// Why one of the process's sockets could not be made again, or NULL.
const char *listeners_problem(void);
// Gives a connection to an initialised pipe or TCP handle. A failure closes the descriptor.
int listener_open_stream(uv_stream_t *stream, int fd);
