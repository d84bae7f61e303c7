#include "kube/reconcile/runner.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/str.h"
#include "kube/client/client_internal.h"

enum {
    MOST_REQUESTS = 32,
    // So that a resync of many keys lets the loop serve mounts in between.
    RECONCILES_PER_TICK = 256,
    // No reconciler needs this many in a row, unless something keeps undoing its writes.
    MOST_STEPS_IN_A_RUN = 24,
    FIRST_BACKOFF_MS = 1000,
    MOST_BACKOFF_MS = 5 * 60 * 1000,
    MOST_REQUEST_BACKOFF_MS = 30 * 1000,
    CONFLICT_BACKOFF_MS = 200,
    FAILURES_WORTH_REPORTING = 2,
};

enum task_state { TASK_ASLEEP, TASK_QUEUED, TASK_WORKING, TASK_AWAITS_LEASE };

struct failure {
    struct err err;
    int64_t retry_at_ms;
    unsigned count;
    char step[];
};

// A step that is in flight.
struct step_in_flight {
    struct arena arena;
    struct step step;
    struct kube_call *call;
};

// A key with something left to do. A run is its steps up to the next "done" or "wake".
struct task {
    struct runner *runner;
    size_t which;
    enum task_state state;
    struct list_link link;
    bool changed_meanwhile;
    unsigned steps_in_run, conflicts;
    int64_t delayed_since_ms;
    struct buf refreshed;
    // The last failed request and the last failed operation. They are kept apart, so that a request
    // which fails to report an operation's error does not reset that operation's backoff.
    struct failure *failures[2];
    struct step_in_flight *in_flight;
    uv_timer_t *timer;
    char key[];
};

struct runner {
    struct runner_options options;
    struct events *events;
    uv_idle_t pump;
    struct list queue;
    unsigned requests;
    bool stopped;
    struct {
        struct map all, in_flight;
    } tasks[]; // by key, for each reconciler
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TASK_FOREACH(item, runner)                                                                 \
    for (size_t which = 0; which < (runner)->options.reconcilers; which++)                         \
        MAP_FOREACH (struct task, item, &(runner)->tasks[which].all)

static void pump(uv_idle_t *idle);

static void make_ready(struct task *task)
{
    struct runner *runner = task->runner;
    if (task->state == TASK_WORKING)
        task->changed_meanwhile = true;
    if (task->state == TASK_WORKING || task->state == TASK_QUEUED || runner->stopped)
        return;
    if (task->timer)
        uv_timer_stop(task->timer);
    task->state = TASK_QUEUED;
    list_append(&runner->queue, &task->link);
    uv_idle_start(&runner->pump, pump);
}

static void on_timer(uv_timer_t *timer)
{
    make_ready(timer->data);
}

static void sleep_for(struct task *task, int64_t ms)
{
    if (!task->timer) {
        task->timer = xmalloc(sizeof(*task->timer));
        uv_timer_init(task->runner->pump.loop, task->timer);
        task->timer->data = task;
    }
    uv_update_time(task->timer->loop);
    uv_timer_start(task->timer, on_timer, (uint64_t)ms + 1, 0);
    buf_free(&task->refreshed);
    task->steps_in_run = 0;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void close_timer(struct task *task)
{
    if (task->timer)
        uv_close((uv_handle_t *)task->timer, free_handle);
    task->timer = NULL;
}

static void free_step_in_flight(struct task *task)
{
    if (task->in_flight) {
        map_remove(&task->runner->tasks[task->which].in_flight, task->key);
        arena_free(&task->in_flight->arena);
    }
    free(task->in_flight);
    task->in_flight = NULL;
    task->state = TASK_ASLEEP;
}

static struct failure **failure_slot(struct task *task, const struct step *step)
{
    return &task->failures[step->kind == STEP_OPERATION];
}

static struct failure *failure_of(const struct task *task, const char *step_name)
{
    for (size_t i = 0; i < ARRAY_LEN(task->failures); i++)
        if (task->failures[i] && str_eq(task->failures[i]->step, step_name))
            return task->failures[i];
    return NULL;
}

static int64_t backoff_left_ms(const struct task *task, const char *step_name)
{
    const struct failure *failure = failure_of(task, step_name);
    return failure ? failure->retry_at_ms - clock_steady_ms() : 0;
}

static void forget(struct failure **slot)
{
    free(*slot);
    *slot = NULL;
}

static void forget_failures(struct task *task)
{
    for (size_t i = 0; i < ARRAY_LEN(task->failures); i++)
        forget(&task->failures[i]);
}

static void task_free(struct task *task)
{
    struct map *tasks = &task->runner->tasks[task->which].all;
    map_remove(tasks, task->key);
    close_timer(task);
    free_step_in_flight(task);
    forget_failures(task);
    buf_free(&task->refreshed);
    free(task);
}

static void note_failure(struct task *task, const struct step *step, const struct err *err)
{
    const struct failure *last = failure_of(task, step->name);
    unsigned earlier = last ? last->count : 0;
    if (step->failure_event && err->code != -ECANCELED) {
        step->failure_event->message = err->msg;
        events_send(task->runner->events, step->failure_event);
    } else if (!last || !str_eq(last->err.msg, err->msg)) {
        log_warn("%s: %s", step->name, err->msg);
    }
    uint64_t most_ms = step->kind == STEP_REQUEST ? MOST_REQUEST_BACKOFF_MS : MOST_BACKOFF_MS;
    size_t name_size = strlen(step->name) + 1;
    struct failure *failure = xrealloc(*failure_slot(task, step), sizeof(*failure) + name_size);
    failure->err = *err;
    failure->count = earlier;
    failure->retry_at_ms =
        clock_steady_ms() + (int64_t)backoff_next_ms(&failure->count, FIRST_BACKOFF_MS, most_ms);
    memcpy(failure->step, step->name, name_size);
    *failure_slot(task, step) = failure;
}

void task_finished(struct task *task, const struct err *err)
{
    const struct step *step = &task->in_flight->step;
    if (err && !task->runner->stopped)
        note_failure(task, step, err);
    else if (failure_of(task, step->name))
        forget(failure_slot(task, step));
    free_step_in_flight(task);
    make_ready(task);
}

// False if the cache still lacks an object of the reply.
static bool absorb_reply(struct kube_cache *cache, const struct step *step,
                         const struct kube_reply *reply)
{
    if (!step->target_key) {
        bool has_all = true;
        JSON_FOREACH (item, json_member(reply->body, "items"))
            has_all &= kube_cache_absorb(cache, item);
        return has_all;
    }
    bool terminating = json_get_string(reply->body, "metadata.deletionTimestamp");
    bool held = json_first(json_get(reply->body, "metadata.finalizers"));
    bool gone =
        reply->status == 404 || (terminating ? !held : str_eq(step->request.method, "DELETE"));
    if (!gone)
        return kube_cache_absorb(cache, reply->body);
    if (step->target_uid)
        kube_cache_forget(cache, step->target_key, step->target_uid);
    return true;
}

// The cache is behind. The watch wakes the task when it has caught up; the timer is a backstop.
static void await_cache(struct task *task)
{
    free_step_in_flight(task);
    if (task->changed_meanwhile)
        make_ready(task);
    else
        sleep_for(task, (int64_t)backoff_next_ms(&task->conflicts, CONFLICT_BACKOFF_MS,
                                                 MOST_REQUEST_BACKOFF_MS));
}

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct task *task = context;
    struct runner *runner = task->runner;
    const struct step *step = &task->in_flight->step;
    task->in_flight->call = NULL;
    runner->requests--;
    uv_idle_start(&runner->pump, pump);
    if (reply->status == 409) {
        await_cache(task);
        return;
    }
    bool is_read = str_eq(step->request.method, "GET");
    bool absent = reply->status == 404 && (is_read || step->target_uid);
    if (reply->err && !absent) {
        task_finished(task, reply->err);
        return;
    }
    struct kube_cache *cache = runner->options.cache_of(runner->options.context, step->target_kind);
    if (!absorb_reply(cache, step, reply) && is_read) {
        await_cache(task);
        return;
    }
    task->conflicts = 0;
    if (is_read)
        buf_printf(&task->refreshed, "\n%s\n", step->request.path);
    if (!absent)
        events_send(runner->events, step->event);
    task_finished(task, NULL);
}

// How long the step must still wait, for its backoff or its `delay_ms`.
static int64_t delay_of(struct task *task, const struct step *step)
{
    int64_t now_ms = clock_steady_ms(), backoff_ms = backoff_left_ms(task, step->name);
    if (backoff_ms > 0)
        return backoff_ms;
    if (step->delay_ms == 0)
        return 0;
    if (task->delayed_since_ms == 0)
        task->delayed_since_ms = now_ms;
    return task->delayed_since_ms + step->delay_ms - now_ms;
}

static void launch(struct task *task, const struct step *step, struct arena *arena)
{
    struct runner *runner = task->runner;
    task->in_flight = xmalloc(sizeof(*task->in_flight));
    *task->in_flight = (struct step_in_flight){.arena = *arena, .step = *step};
    *arena = (struct arena){0};
    task->state = TASK_WORKING;
    map_put(&runner->tasks[task->which].in_flight, task->key, task);
    task->changed_meanwhile = false;
    log_debug("%s", step->name);
    events_postpone(runner->events);
    if (step->kind == STEP_REQUEST) {
        runner->requests++;
        task->in_flight->call =
            kube_call_start(runner->options.client, &step->request,
                            &(struct kube_call_options){.is_for_cache = true,
                                                        .trim.is_list = !step->target_key,
                                                        .done = on_reply,
                                                        .context = task});
    } else {
        events_send(runner->events, step->event);
        runner->options.start(runner->options.context, step->operation, task);
    }
}

struct reconcile_context runner_context(const struct runner *runner, struct arena *arena,
                                        const char *key)
{
    return (struct reconcile_context){.arena = arena,
                                      .key = key,
                                      .now_ns = clock_wall_ns(),
                                      .server_now_ns =
                                          kube_client_server_time_ns(runner->options.client),
                                      .steady_ms = clock_steady_ms(),
                                      .refreshed = ""};
}

static struct reconcile_context context_of(const struct task *task, struct arena *arena)
{
    struct reconcile_context ctx = runner_context(task->runner, arena, task->key);
    ctx.refreshed = buf_text(&task->refreshed);
    for (size_t i = 0; i < ARRAY_LEN(task->failures); i++) {
        const struct failure *failure = task->failures[i];
        if (failure && failure->retry_at_ms > ctx.steady_ms)
            ctx.failed[i] = (struct failed_step){failure->step, &failure->err};
    }
    return ctx;
}

static void reconcile_once(struct task *task)
{
    struct runner *runner = task->runner;
    auto_arena struct arena arena = {0};
    struct reconcile_context ctx = context_of(task, &arena);
    struct step step = runner->options.next(runner->options.context, task->which, &ctx);
    if (step.unawaited)
        runner->options.start(runner->options.context, step.unawaited, NULL);
    if (step.kind == STEP_DONE || step.kind == STEP_WAKE) {
        events_send(runner->events, step.event);
        forget_failures(task);
        task->delayed_since_ms = 0;
        if (step.kind == STEP_DONE)
            task_free(task);
        else
            sleep_for(task, step.wake_ms);
        return;
    }
    int64_t delay_ms = delay_of(task, &step);
    if (delay_ms > 0) {
        sleep_for(task, delay_ms);
    } else if (step.needs_lease && !runner->options.holds_lease(runner->options.context)) {
        buf_free(&task->refreshed);
        task->state = TASK_AWAITS_LEASE;
    } else if (!step.is_uncounted &&
               ++task->steps_in_run > MOST_STEPS_IN_A_RUN + step.extra_steps) {
        struct err err;
        err_format(&err, -ELOOP, "it keeps having no effect; is something else undoing it?");
        note_failure(task, &step, &err);
        sleep_for(task, backoff_left_ms(task, step.name));
    } else {
        launch(task, &step, &arena);
    }
}

static void pump(uv_idle_t *idle)
{
    struct runner *runner = idle->data;
    for (unsigned reconciled = 0; reconciled < RECONCILES_PER_TICK; reconciled++) {
        struct task *task = LIST_FIRST(&runner->queue, struct task);
        if (!task || runner->requests >= MOST_REQUESTS) {
            uv_idle_stop(idle);
            return;
        }
        list_remove(&runner->queue, &task->link);
        task->state = TASK_ASLEEP;
        reconcile_once(task);
    }
}

struct runner *runner_new(const struct runner_options *options)
{
    struct runner *runner =
        xzalloc(sizeof(*runner) + options->reconcilers * sizeof(*runner->tasks));
    runner->options = *options;
    runner->events = events_new(options->client, options->host);
    uv_idle_init(kube_client_loop(options->client), &runner->pump);
    runner->pump.data = runner;
    return runner;
}

void runner_enqueue(struct runner *runner, size_t which, const char *key)
{
    if (!key || runner->stopped)
        return;
    struct task *task = map_get(&runner->tasks[which].all, key);
    if (!task) {
        size_t key_size = strlen(key) + 1;
        task = xzalloc(sizeof(*task) + key_size);
        task->runner = runner;
        task->which = which;
        memcpy(task->key, key, key_size);
        map_put(&runner->tasks[which].all, task->key, task);
    }
    make_ready(task);
}

const struct map *runner_keys_in_flight(const struct runner *runner, size_t which)
{
    return &runner->tasks[which].in_flight;
}

void runner_retry_now(struct runner *runner, int code)
{
    TASK_FOREACH (task, runner) {
        for (size_t i = 0; i < ARRAY_LEN(task->failures); i++) {
            if (task->failures[i] && task->failures[i]->err.code == code) {
                forget(&task->failures[i]);
                make_ready(task);
            }
        }
    }
}

void runner_lease_acquired(struct runner *runner)
{
    TASK_FOREACH (task, runner)
        if (task->state == TASK_AWAITS_LEASE)
            make_ready(task);
}

static const struct failure *lasting_failure(const struct task *task)
{
    const struct failure *failure = task ? task->failures[task->failures[1] != NULL] : NULL;
    return failure && failure->count >= FAILURES_WORTH_REPORTING ? failure : NULL;
}

const struct err *runner_failure(const struct runner *runner, size_t which, const char *key)
{
    const struct failure *failure = lasting_failure(map_get(&runner->tasks[which].all, key));
    return failure ? &failure->err : NULL;
}

size_t runner_failing(const struct runner *runner, struct arena *arena, const char **ret_example)
{
    size_t count = 0;
    TASK_FOREACH (task, runner) {
        const struct failure *failure = lasting_failure(task);
        if (failure && count++ == 0)
            *ret_example = arena_printf(arena, "%s: %s", failure->step, failure->err.msg);
    }
    return count;
}

void runner_stop(struct runner *runner)
{
    runner->stopped = true;
    events_stop(runner->events);
    uv_close((uv_handle_t *)&runner->pump, NULL);
    TASK_FOREACH (task, runner) {
        close_timer(task);
        if (task->in_flight && task->in_flight->call)
            kube_call_cancel(task->in_flight->call);
    }
}

void runner_free(struct runner *runner)
{
    TASK_FOREACH (task, runner)
        task_free(task);
    for (size_t which = 0; which < runner->options.reconcilers; which++) {
        map_free(&runner->tasks[which].all);
        map_free(&runner->tasks[which].in_flight);
    }
    events_free(runner->events);
    free(runner);
}
