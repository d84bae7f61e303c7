// Runs plain sequential code on a thread of its own, and lends it the loop's API clients.
#pragma once

#include "kube/client/client.h"

struct kube_thread;

struct kube_answer {
    int status; // HTTP's; 0 when no answer came
    struct json *body;
    const char *message; // NULL for 2xx
};

// On the loop. `done` runs there after `body` has returned, and the session is then gone.
struct kube_thread *kube_thread_start(uv_loop_t *loop,
                                      void (*body)(struct kube_thread *, void *context),
                                      void (*done)(void *context), void *context);
// On the loop, instead of waiting for `done`: fails the body's calls and waits until it returns.
void kube_thread_cancel(struct kube_thread *thread);

// The rest is for the body, and blocks. The answer lives in `arena`.
struct kube_answer kube_thread_call(struct kube_thread *thread, struct kube_client *client,
                                    const struct kube_request *request,
                                    const struct kube_trim *trim, int64_t limit_ms,
                                    struct arena *arena);
// False once the session is cancelled.
bool kube_thread_sleep(struct kube_thread *thread, int64_t ms);
