#include "apply/install/session.h"

#include "base/log.h"
#include "base/str.h"

enum { STACK_BYTES = 1024 * 1024 };

// Lives on the body's stack. The body is blocked while the loop fills it in.
struct question {
    struct kube_client *client; // NULL for a sleep
    const struct kube_request *request;
    const struct kube_trim *trim;
    int64_t limit_ms;
    struct arena *arena;
    struct answer answer;
    bool taken;
};

struct session {
    void (*body)(struct session *, void *context);
    void (*done)(void *context);
    void *context;
    uv_thread_t thread;
    uv_async_t wake;
    uv_timer_t limit;
    struct kube_call *call;
    int open_handles;

    uv_mutex_t mutex; // guards the rest
    uv_cond_t answered;
    struct question *question;
    bool cancelled, finished;
};

static bool ask(struct session *session, struct question *question)
{
    uv_mutex_lock(&session->mutex);
    session->question = question;
    uv_async_send(&session->wake);
    while (session->question && !session->cancelled)
        uv_cond_wait(&session->answered, &session->mutex);
    session->question = NULL;
    bool alive = !session->cancelled;
    uv_mutex_unlock(&session->mutex);
    return alive;
}

struct answer session_call(struct session *session, struct kube_client *client,
                           const struct kube_request *request, const struct kube_trim *trim,
                           int64_t limit_ms, struct arena *arena)
{
    struct question question = {client, request,
                                trim,   limit_ms,
                                arena,  .answer.message = "the API server did not answer in time"};
    ask(session, &question);
    return question.answer;
}

bool session_sleep(struct session *session, int64_t ms)
{
    return ask(session, &(struct question){.limit_ms = ms});
}

static void end_question(struct session *session, bool for_good)
{
    if (session->call)
        kube_call_cancel(session->call);
    session->call = NULL;
    uv_timer_stop(&session->limit);
    uv_mutex_lock(&session->mutex);
    session->question = NULL;
    session->cancelled = for_good;
    uv_cond_signal(&session->answered);
    uv_mutex_unlock(&session->mutex);
}

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct session *session = context;
    struct question *question = session->question;
    // The server's message may be longer than an err holds.
    const char *message =
        reply->err ? str_or(json_get_string(reply->body, "message"), reply->err->msg) : NULL;
    question->answer = (struct answer){reply->status, json_copy(question->arena, reply->body),
                                       arena_strdup(question->arena, message)};
    session->call = NULL;
    end_question(session, false);
}

static void on_limit(uv_timer_t *timer)
{
    end_question(timer->data, false);
}

static void on_closed(uv_handle_t *handle)
{
    struct session *session = handle->data;
    if (--session->open_handles > 0)
        return;
    uv_cond_destroy(&session->answered);
    uv_mutex_destroy(&session->mutex);
    free(session);
}

static void end_session(struct session *session)
{
    uv_thread_join(&session->thread);
    uv_close((uv_handle_t *)&session->wake, on_closed);
    uv_close((uv_handle_t *)&session->limit, on_closed);
}

static void on_wake(uv_async_t *wake)
{
    struct session *session = wake->data;
    uv_mutex_lock(&session->mutex);
    struct question *question = session->question;
    bool finished = session->finished;
    uv_mutex_unlock(&session->mutex);
    if (finished) {
        end_session(session);
        session->done(session->context);
    } else if (question && !question->taken) {
        question->taken = true;
        uv_timer_start(&session->limit, on_limit, (uint64_t)question->limit_ms, 0);
        if (question->client)
            session->call = kube_client_send_trimmed(question->client, question->request,
                                                     question->trim, on_reply, session);
    }
}

static void run_body(void *argument)
{
    struct session *session = argument;
    session->body(session, session->context);
    uv_mutex_lock(&session->mutex);
    session->finished = true;
    uv_mutex_unlock(&session->mutex);
    uv_async_send(&session->wake);
}

struct session *session_start(uv_loop_t *loop, void (*body)(struct session *, void *context),
                              void (*done)(void *context), void *context)
{
    struct session *session = xmalloc(sizeof *session);
    *session = (struct session){.body = body, .done = done, .context = context, .open_handles = 2};
    uv_timer_init(loop, &session->limit);
    session->wake.data = session->limit.data = session;
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
    if (uv_mutex_init(&session->mutex) < 0 || uv_cond_init(&session->answered) < 0 ||
        uv_async_init(loop, &session->wake, on_wake) < 0 ||
        uv_thread_create_ex(&session->thread, &options, run_body, session) < 0) {
        log_error("out of memory or threads");
        _Exit(EXIT_FAILURE);
    }
    return session;
}

void session_cancel(struct session *session)
{
    end_question(session, true);
    end_session(session);
}
