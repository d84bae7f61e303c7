// Runs sequential code, the body, on a thread of its own, and lends it the loop's API clients. The
// body calls the API server through kube/client/sync.h.
#pragma once

#include "kube/client/client.h"

struct kube_thread;

// On the loop. `done` runs there after `body` has returned, and the thread is then gone.
struct kube_thread *kube_thread_start(uv_loop_t *loop,
                                      void (*body)(struct kube_thread *, void *context),
                                      void (*done)(void *context), void *context);
// On the loop, instead of waiting for `done`: fails the body's calls and waits until it returns.
void kube_thread_cancel(struct kube_thread *thread);

// These two are for sync.c, and block the body.
// `take_reply` runs on the loop, unless `limit_ms` passes or the thread is cancelled first.
void kube_thread_call(struct kube_thread *thread, struct kube_client *client,
                      const struct kube_request *request, const struct kube_trim *trim,
                      int64_t limit_ms, kube_reply_fn *take_reply, void *context);
// False once the thread is cancelled.
bool kube_thread_sleep(struct kube_thread *thread, int64_t ms);
