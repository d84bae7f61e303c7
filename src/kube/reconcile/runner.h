// Runs reconcilers: owns their queue, their backoff and their events. A key has one step in flight
// at most, and each reply is in the cache before the next step is asked for. Belongs to the loop.
#pragma once

#include "kube/reconcile/step.h"

struct runner;

struct runner_options {
    struct kube_client *client;
    const char *host; // borrowed; the source of events
    size_t reconcilers;
    // Decides the next step for a key of reconciler number `which`, and changes nothing.
    struct step (*next)(void *context, size_t which, const struct reconcile_context *ctx);
    // Asked before each step that needs a permit. One that is refused waits for
    // runner_lease_acquired.
    bool (*holds_lease)(void *context);
    void *context;
};

struct runner *runner_new(const struct runner_options *options);
// Has the key looked at soon, never inside this call. NULL is ignored.
void runner_enqueue(struct runner *runner, size_t which, const char *key);
// Whether the key has a request or an operation in flight.
bool runner_is_working(const struct runner *runner, size_t which, const char *key);
// Cuts the backoff short for the steps that failed with this code.
void runner_retry_now(struct runner *runner, int code);
// Asks again for the steps whose permit was refused.
void runner_lease_acquired(struct runner *runner);
// The error of the key's last step, while that keeps failing; else NULL.
const struct err *runner_failure(const struct runner *runner, size_t which, const char *key);
// How many keys keep failing. If any do, *ret_example has the step and the error of one.
size_t runner_failing(const struct runner *runner, struct arena *arena, const char **ret_example);
// Operations in flight still finish.
void runner_stop(struct runner *runner);
// Once the loop has run dry.
void runner_free(struct runner *runner);
