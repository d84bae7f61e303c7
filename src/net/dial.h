// Looks a host up and connects to the first of its addresses that answers, off the loop.
#pragma once

#include <uv.h>

#include "base/err.h"

struct dial;

// `fd` is a connected TCP socket that the callee owns, or negative, with `err` saying why.
typedef void dial_done_fn(void *context, int fd, const struct err *err);

struct dial *dial_start(uv_loop_t *loop, const char *host, const char *port, dial_done_fn *done,
                        void *context);
// Only before the callback, which then never runs.
void dial_cancel(struct dial *dial);

// The same for sequential code. Returns a non-blocking socket. It gives up once `cancel_fd`, which
// may be -1, becomes readable.
int dial_blocking(const char *host, const char *port, int cancel_fd, struct err *err);
