// The command line's end of the control socket. It blocks.
#pragma once

#include <signal.h>

#include "codec/json.h"

struct control_request {
    const char *method;
    const struct json *params; // may be NULL
    int silence_ms;            // gives up after hearing nothing for this long; 0 waits for ever
    void (*progress)(void *context, const struct json *progress); // may be NULL
    void *context;
    const int *descriptor; // passed to the daemon; may be NULL
    // May be NULL. Once a signal handler sets it, the daemon is asked to cancel, and still answers.
    const volatile sig_atomic_t *cancel;
};

// The result lives in the arena. Besides the method's own errors: -ECONNREFUSED if no daemon
// serves the path, -ECONNRESET if it went away, and -ETIMEDOUT.
int control_send(const char *path, const struct control_request *request, struct arena *arena,
                 struct json **ret_result, struct err *err);

// The two halves of that, for a caller with work in between. The first returns the connection,
// which the caller closes.
int control_begin(const char *path, const struct control_request *request, struct err *err);
int control_finish(int fd, const char *path, const struct control_request *request,
                   struct arena *arena, struct json **ret_result, struct err *err);
