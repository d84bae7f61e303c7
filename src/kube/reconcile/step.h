// What a reconciler wants done next, and the ways to say it. A step is plain data, and making one
// changes nothing.
#pragma once

#include "kube/reconcile/events.h"
#include "kube/reconcile/objects.h"

// A step that has failed, and is not yet due to be tried again.
struct failed_step {
    const char *name;
    const struct err *err;
};

// What a reconciler is told besides its view, for one call about one key. It reads no clock itself.
// Everything that its step points to lives in `arena` or longer.
struct reconcile_context {
    struct arena *arena;
    const char *key;
    int64_t now_ns;        // by this machine's wall clock
    int64_t server_now_ns; // by the API server's
    int64_t steady_ms;     // by clock_steady_ms
    const char *refreshed; // the paths that this run has read afresh, each between newlines
    // The step will only be described to a person, so the reconciler goes by the figures that it
    // has and does not ask for fresh ones first.
    bool is_for_report;
    struct failed_step failed[2]; // a request and an operation; zeroed if there is none
};

enum step_kind { STEP_DONE, STEP_WAKE, STEP_REQUEST, STEP_OPERATION };

struct step {
    enum step_kind kind;
    const char *name; // for the log, and to know the step again after it has failed
    int64_t wake_ms;

    struct kube_request request;
    const struct kube_kind *target_kind; // the cache of this kind takes in the reply
    const char *target_key, *target_uid; // no key for a list

    // These two mean nothing to the runner, which hands them to runner_options.start.
    const void *operation;
    // For a step of any kind: an operation that returns at once and cannot fail. It starts as soon
    // as the step is returned, even if the rest has to wait.
    const void *unawaited;

    // Waits this long first, in case another node makes the step needless. A run waits only once.
    int64_t delay_ms;
    // The runner takes a long run for a fight with another writer. This allows more steps in it.
    unsigned extra_steps;
    bool is_uncounted; // no part of such a fight, however many there are
    bool needs_lease;  // see runner_options

    // Sent when a request has succeeded; for the other kinds, at once.
    struct event *event;
    // Sent, with the error as its message, if the step fails.
    struct event *failure_event;
};

// The error of the step of this name, if it has failed and is not yet due again; else NULL.
const struct err *reconcile_failure(const struct reconcile_context *ctx, const char *step_name);

struct step step_done(void);
struct step step_wake(int64_t ms);
struct step step_with_event(struct step step, struct event *event);

// A cache can lag, so what it lacks is only known to be absent after a refresh in the same run.
bool reconcile_has_refreshed(const struct reconcile_context *ctx,
                             const struct cached_objects *cache, const char *namespace,
                             const char *name);
struct step step_refresh(const struct reconcile_context *ctx, const struct cached_objects *cache,
                         const char *namespace, const char *name);

// Reads into the cache the first objects that a label selector matches.
struct step step_refresh_selected(const struct reconcile_context *ctx,
                                  const struct cached_objects *cache, const char *namespace,
                                  const char *selector, int most);
// Whether this run has made such a request.
bool reconcile_has_read(const struct reconcile_context *ctx, const struct step *read);

// These two add apiVersion and kind to the body. The second is a server-side apply.
struct step step_create(const struct reconcile_context *ctx, const struct cached_objects *cache,
                        struct json *body);
struct step step_apply(const struct reconcile_context *ctx, const struct cached_objects *cache,
                       struct json *body);

// The rest succeed only if the object is still as it was seen. Patches are merge patches.
struct step step_patch(const struct reconcile_context *ctx, const struct cached_objects *cache,
                       const struct kube_object *object, struct json *patch);
struct step step_patch_status(const struct reconcile_context *ctx,
                              const struct cached_objects *cache, const struct kube_object *object,
                              struct json *patch);
struct step step_delete(const struct reconcile_context *ctx, const struct cached_objects *cache,
                        const struct kube_object *object);

bool has_finalizer(const struct kube_object *object, const char *finalizer);
// The object's finalizers, with those of `add` and without those of `drop`. Both are
// NULL-terminated, or NULL.
struct json *finalizers_changed(struct arena *arena, const struct kube_object *object,
                                const char *const *add, const char *const *drop);
struct step step_change_finalizers(const struct reconcile_context *ctx,
                                   const struct cached_objects *cache,
                                   const struct kube_object *object, const char *const *add,
                                   const char *const *drop);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
