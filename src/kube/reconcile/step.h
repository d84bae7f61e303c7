// What a reconciler wants done next, and the ways to say it. Making a step changes nothing.
#pragma once

#include "kube/cache/cache.h"
#include "kube/reconcile/events.h"

struct task;

// One look at one key. Everything that a step points to lives in `arena` or longer.
struct reconcile_context {
    struct arena *arena;
    const char *key;
    int64_t now_ns; // by the wall clock
    const struct task *task;
    const char *refreshed; // the paths that this run has read afresh, each between newlines
};

enum step_kind { STEP_DONE, STEP_WAKE, STEP_REQUEST, STEP_OPERATION };

struct step {
    enum step_kind kind;
    const char *name; // for the log, and to know the step again after it has failed
    int64_t wake_ms;

    struct kube_request request;
    struct kube_cache *cache; // takes in the reply
    const char *target_key, *target_uid;

    // Starts the operation, which later calls task_finished.
    void (*start)(const void *argument, struct task *task);
    const void *argument;

    // Gives others this long to make the step needless. A run waits only once.
    int64_t delay_ms;
    bool needs_lease; // see runner_options

    // Sent when a request has succeeded; for the other kinds, at once.
    struct event *event;
    // Sent, with the error as its message, if the step fails.
    struct event *failure_event;
};

// `err` is NULL on success.
void task_finished(struct task *task, const struct err *err);

// The error of the step of this name, if it has failed and is not yet due again; else NULL.
const struct err *reconcile_failure(const struct reconcile_context *ctx, const char *step_name);

struct step step_done(void);
struct step step_wake(int64_t ms);
struct step step_with_event(struct step step, struct event *event);

// A cache can lag, so what it lacks is only known to be absent after a refresh in the same run.
bool reconcile_has_refreshed(const struct reconcile_context *ctx, struct kube_cache *cache,
                             const char *namespace, const char *name);
struct step step_refresh(const struct reconcile_context *ctx, struct kube_cache *cache,
                         const char *namespace, const char *name);

// These two add apiVersion and kind to the body. The second is a server-side apply.
struct step step_create(const struct reconcile_context *ctx, struct kube_cache *cache,
                        struct json *body);
struct step step_apply(const struct reconcile_context *ctx, struct kube_cache *cache,
                       struct json *body);

// The rest succeed only if the object is still as it was seen. Patches are merge patches.
struct step step_patch(const struct reconcile_context *ctx, struct kube_cache *cache,
                       const struct kube_object *object, struct json *patch);
struct step step_patch_status(const struct reconcile_context *ctx, struct kube_cache *cache,
                              const struct kube_object *object, struct json *patch);
struct step step_delete(const struct reconcile_context *ctx, struct kube_cache *cache,
                        const struct kube_object *object);

bool has_finalizer(const struct kube_object *object, const char *finalizer);
// The object's finalizers, with those of `add` and without those of `drop`. Both are
// NULL-terminated, or NULL.
struct json *finalizers_changed(struct arena *arena, const struct kube_object *object,
                                const char *const *add, const char *const *drop);
struct step step_change_finalizers(const struct reconcile_context *ctx, struct kube_cache *cache,
                                   const struct kube_object *object, const char *const *add,
                                   const char *const *drop);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
