// Runs reconcilers: owns their queue, their backoff and their events. A key has one step in flight
// at most, and each reply is in the cache before the next step is asked for. Belongs to the loop.
#pragma once

#include "kube/reconcile/step.h"

struct runner;
// A key that has something left to do.
struct task;

struct runner_options {
    struct kube_client *client;
    const char *host; // borrowed; the source of events
    size_t reconcilers;
    // Decides the next step for a key of reconciler number `which`, and changes nothing.
    struct step (*next)(void *context, size_t which, const struct reconcile_context *ctx);
    // Starts a step's operation, which later calls task_finished. `task` is NULL for an operation
    // that is not awaited.
    void (*start)(void *context, const void *operation, struct task *task);
    struct kube_cache *(*cache_of)(void *context, const struct kube_kind *kind);
    // Asked before each step that needs the Lease. If it says no, the step waits for
    // runner_lease_acquired.
    bool (*holds_lease)(void *context);
    void *context;
};

struct runner *runner_new(const struct runner_options *options);
// Has the key reconciled soon, never inside this call. NULL is ignored.
void runner_enqueue(struct runner *runner, size_t which, const char *key);
// `err` is NULL on success.
void task_finished(struct task *task, const struct err *err);
// The context for a first call about the key, with the clocks as they are now.
struct reconcile_context runner_context(const struct runner *runner, struct arena *arena,
                                        const char *key);
// The reconciler's keys that have a request or an operation in flight. Kept current by the runner.
const struct map *runner_keys_in_flight(const struct runner *runner, size_t which);
// Cuts the backoff short for the steps that failed with this code.
void runner_retry_now(struct runner *runner, int code);
// Asks again for the steps that wait for the Lease.
void runner_lease_acquired(struct runner *runner);
// The error of the key's last step, while that keeps failing; else NULL.
const struct err *runner_failure(const struct runner *runner, size_t which, const char *key);
// How many keys keep failing. If any do, *ret_example has the step and the error of one.
size_t runner_failing(const struct runner *runner, struct arena *arena, const char **ret_example);
// Operations in flight still finish.
void runner_stop(struct runner *runner);
// Once the loop has run dry.
void runner_free(struct runner *runner);
