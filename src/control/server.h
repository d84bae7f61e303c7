// The daemon's end of the control socket. It serves root and the daemon's own user, on the loop.
#pragma once

#include <uv.h>

#include "codec/json.h"

struct control_server;
struct control_call;

struct control_method {
    const char *name;
    // Must end the call, now or later, with control_reply or control_fail. Until then the call
    // and `params`, an object or NULL, stay valid, even if the client has gone.
    void (*handle)(void *context, struct control_call *call, const struct json *params);
};

// `methods` ends with a zeroed entry and is borrowed. The socket's directory must exist.
int control_server_start(uv_loop_t *loop, const char *path, const struct control_method *methods,
                         void *context, struct control_server **ret, struct err *err);
// Meanwhile clients wait in the kernel's queue.
void control_server_set_paused(struct control_server *server, bool paused);
// Removes the socket and hangs up on every client. The memory goes when the last call has ended.
void control_server_stop(struct control_server *server);

// Lasts until the call ends.
struct arena *control_call_arena(struct control_call *call);
// The descriptor that came with the request, or -1. It is closed when the call ends.
int control_call_descriptor(const struct control_call *call);
// Whether the client has closed its end, or the writing half of it, or the server has stopped.
bool control_call_abandoned(const struct control_call *call);
// Sends a progress line, or drops it if the client is behind with reading. Each line must therefore
// stand on its own.
void control_progress(struct control_call *call, const struct json *progress);
void control_reply(struct control_call *call, const struct json *result);
void control_fail(struct control_call *call, const struct err *err);
