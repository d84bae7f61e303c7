#include "kube/client/sync_thread.h"

#include "base/log.h"

enum { STACK_BYTES = 1024 * 1024 };

// A request or a sleep. It lives on the body's stack, and the loop uses it while the body is
// blocked.
struct blocked_call {
    struct kube_client *client; // NULL for a sleep
    const struct kube_request *request;
    const struct kube_trim *trim;
    int64_t limit_ms;
    kube_reply_fn *take_reply;
    void *context;
    bool taken;
};

struct kube_thread {
    void (*body)(struct kube_thread *, void *context);
    void (*done)(void *context);
    void *context;
    uv_thread_t id;
    uv_async_t wake;
    uv_timer_t limit;
    struct kube_call *call;
    int open_handles;

    uv_mutex_t mutex; // guards the rest
    uv_cond_t answered;
    struct blocked_call *blocked_call;
    bool cancelled, finished;
};

static bool block_on(struct kube_thread *thread, struct blocked_call *blocked_call)
{
    uv_mutex_lock(&thread->mutex);
    thread->blocked_call = blocked_call;
    uv_async_send(&thread->wake);
    while (thread->blocked_call && !thread->cancelled)
        uv_cond_wait(&thread->answered, &thread->mutex);
    thread->blocked_call = NULL;
    bool alive = !thread->cancelled;
    uv_mutex_unlock(&thread->mutex);
    return alive;
}

void kube_thread_call(struct kube_thread *thread, struct kube_client *client,
                      const struct kube_request *request, const struct kube_trim *trim,
                      int64_t limit_ms, kube_reply_fn *take_reply, void *context)
{
    block_on(thread, &(struct blocked_call){client, request, trim, limit_ms, take_reply, context,
                                            .taken = false});
}

bool kube_thread_sleep(struct kube_thread *thread, int64_t ms)
{
    return block_on(thread, &(struct blocked_call){.limit_ms = ms});
}

static void unblock_body(struct kube_thread *thread, bool for_good)
{
    if (thread->call)
        kube_call_cancel(thread->call);
    thread->call = NULL;
    uv_timer_stop(&thread->limit);
    uv_mutex_lock(&thread->mutex);
    thread->blocked_call = NULL;
    thread->cancelled = for_good;
    uv_cond_signal(&thread->answered);
    uv_mutex_unlock(&thread->mutex);
}

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct kube_thread *thread = context;
    thread->blocked_call->take_reply(thread->blocked_call->context, reply);
    thread->call = NULL;
    unblock_body(thread, false);
}

static void on_limit(uv_timer_t *timer)
{
    unblock_body(timer->data, false);
}

static void on_closed(uv_handle_t *handle)
{
    struct kube_thread *thread = handle->data;
    if (--thread->open_handles > 0)
        return;
    uv_cond_destroy(&thread->answered);
    uv_mutex_destroy(&thread->mutex);
    free(thread);
}

static void end_thread(struct kube_thread *thread)
{
    uv_thread_join(&thread->id);
    uv_close((uv_handle_t *)&thread->wake, on_closed);
    uv_close((uv_handle_t *)&thread->limit, on_closed);
}

static void on_wake(uv_async_t *wake)
{
    struct kube_thread *thread = wake->data;
    uv_mutex_lock(&thread->mutex);
    struct blocked_call *blocked_call = thread->blocked_call;
    bool finished = thread->finished;
    uv_mutex_unlock(&thread->mutex);
    if (finished) {
        end_thread(thread);
        thread->done(thread->context);
    } else if (blocked_call && !blocked_call->taken) {
        blocked_call->taken = true;
        uv_timer_start(&thread->limit, on_limit, (uint64_t)blocked_call->limit_ms, 0);
        if (blocked_call->client)
            thread->call = kube_client_send_trimmed(blocked_call->client, blocked_call->request,
                                                    blocked_call->trim, on_reply, thread);
    }
}

static void run_body(void *argument)
{
    struct kube_thread *thread = argument;
    thread->body(thread, thread->context);
    uv_mutex_lock(&thread->mutex);
    thread->finished = true;
    uv_mutex_unlock(&thread->mutex);
    uv_async_send(&thread->wake);
}

struct kube_thread *kube_thread_start(uv_loop_t *loop,
                                      void (*body)(struct kube_thread *, void *context),
                                      void (*done)(void *context), void *context)
{
    struct kube_thread *thread = xmalloc(sizeof *thread);
    *thread =
        (struct kube_thread){.body = body, .done = done, .context = context, .open_handles = 2};
    uv_timer_init(loop, &thread->limit);
    thread->wake.data = thread->limit.data = thread;
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
    if (uv_mutex_init(&thread->mutex) < 0 || uv_cond_init(&thread->answered) < 0 ||
        uv_async_init(loop, &thread->wake, on_wake) < 0 ||
        uv_thread_create_ex(&thread->id, &options, run_body, thread) < 0) {
        log_error("out of memory or threads");
        _Exit(EXIT_FAILURE);
    }
    return thread;
}

void kube_thread_cancel(struct kube_thread *thread)
{
    unblock_body(thread, true);
    end_thread(thread);
}
