#include "kube/client/sync.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/str.h"
#include "kube/client/pager.h"

enum { POLL_MS = 200 };

struct exchange {
    struct arena *arena;
    struct kube_answer answer;
    bool answered;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct exchange *exchange = context;
    struct kube_answer *answer = &exchange->answer;
    exchange->answered = true;
    *answer = (struct kube_answer){.status = reply->status,
                                   .body = json_copy(exchange->arena, reply->body)};
    if (!reply->err)
        return;
    const char *whole = json_get_string(reply->body, "message");
    answer->message = arena_strdup(exchange->arena, str_empty(whole) ? reply->err->msg : whole);
    answer->code = err_code(reply->err);
    // A missing kubeconfig must not read as a missing object.
    if (answer->status == 0 && answer->code == -ENOENT)
        answer->code = -ENOTCONN;
}

static void free_loop(uv_loop_t *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    free(loop);
}

static int connect_with_own_loop(struct kube_sync *api, struct err *err)
{
    uv_loop_t *loop = xmalloc(sizeof *loop);
    uv_loop_init(loop);
    int r = kube_client_new(loop, api->kubeconfig_paths, &api->client, err);
    if (r < 0)
        free_loop(loop);
    return r;
}

void kube_sync_close(struct kube_sync *api)
{
    if (!api->client)
        return;
    uv_loop_t *loop = kube_client_loop(api->client);
    kube_client_stop(api->client);
    api->client = NULL;
    free_loop(loop);
}

static struct kube_answer send_and_block(struct kube_sync *api, struct arena *arena,
                                         const struct kube_request *request,
                                         const struct kube_trim *trim)
{
    struct exchange exchange = {
        .arena = arena,
        .answer = {.code = -ETIMEDOUT, .message = "the API server did not answer in time"}};
    if (api->thread) {
        int64_t limit_ms = api->deadline_ms - clock_steady_ms();
        if (limit_ms < api->shortest_call_ms)
            limit_ms = api->shortest_call_ms;
        kube_thread_call(api->thread, api->client, request, trim, limit_ms, on_reply, &exchange);
        return exchange.answer;
    }
    struct err err;
    if (!api->client && connect_with_own_loop(api, &err) < 0)
        return (struct kube_answer){.code = -ENOTCONN, .message = arena_strdup(arena, err.msg)};
    uv_loop_t *loop = kube_client_loop(api->client);
    uv_update_time(loop);
    kube_client_send_trimmed(api->client, request, trim, on_reply, &exchange);
    while (!exchange.answered)
        uv_run(loop, UV_RUN_ONCE);
    return exchange.answer;
}

struct kube_answer kube_sync_exchange(struct kube_sync *api, struct arena *arena,
                                      const struct kube_request *request, const char *fields)
{
    return send_and_block(api, arena, request, &(struct kube_trim){.fields = fields});
}

struct kube_answer kube_sync_pages(struct kube_sync *api, struct arena *arena, const char *path,
                                   const char *fields, kube_visit_fn *visit, void *context)
{
    auto_pager struct kube_pager pager = {.path = path, .fields = fields};
    for (;;) {
        auto_arena struct arena scratch = {0};
        struct kube_request request;
        struct kube_trim trim;
        if (!kube_pager_next(&pager, &scratch, &request, &trim))
            return (struct kube_answer){0};
        struct kube_answer page = send_and_block(api, &scratch, &request, &trim);
        if (!kube_pager_take(&pager, page.status, page.body)) {
            const char *message = str_or(page.message, "the response is not a complete list");
            // -ENOENT is for a kind that is not served, and must not hide a list that broke off.
            bool broke_off = page.code == 0 || (page.code == -ENOENT && pager.token);
            return (struct kube_answer){.status = page.status,
                                        .code = broke_off ? -EPROTO : page.code,
                                        .message = arena_strdup(arena, message)};
        }
        JSON_FOREACH (object, json_member(page.body, "items")) {
            int r = visit(context, object);
            if (r < 0)
                return (struct kube_answer){.code = r};
        }
    }
}

int kube_sync_send(struct kube_sync *api, const struct kube_request *request, struct json **ret,
                   struct err *err)
{
    auto_arena struct arena unwanted = {0};
    struct kube_answer answer =
        kube_sync_exchange(api, ret ? api->arena : &unwanted, request, ret ? NULL : "kind");
    if (ret)
        *ret = answer.message ? NULL : answer.body;
    return answer.message ? err_set(err, answer.code, "%s", answer.message) : 0;
}

// 1 if the list has been read, and 0, with the server's words in `err`, if the kind is not served.
static int visit_list(struct kube_sync *api, const char *path, const char *fields,
                      kube_visit_fn *visit, void *context, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct kube_answer answer = kube_sync_pages(api, &arena, path, fields, visit, context);
    if (!answer.message)
        return answer.code < 0 ? answer.code : 1;
    err_format(err, answer.code, "%s", answer.message);
    if (answer.code == -ENOENT)
        return 0;
    const char *plural = (char *)memrchr(path, '/', strcspn(path, "?")) + 1;
    return err_wrap(err, "list %.*s", (int)strcspn(plural, "?"), plural);
}

int kube_sync_each(struct kube_sync *api, const char *path, const char *fields,
                   kube_visit_fn *visit, void *context, struct err *err)
{
    int r = visit_list(api, path, fields, visit, context, err);
    return r < 0 ? r : 0;
}

struct collection {
    struct arena *arena;
    struct json *objects;
};

static int collect(void *context, const struct json *object)
{
    struct collection *collection = context;
    json_append(collection->objects, json_copy(collection->arena, object));
    return 0;
}

int kube_sync_list(struct kube_sync *api, const char *path, const char *fields, struct json **ret,
                   struct err *err)
{
    *ret = json_new(api->arena, JSON_ARRAY);
    return kube_sync_each(api, path, fields, collect, &(struct collection){api->arena, *ret}, err);
}

static int get_list(struct kube_sync *api, const char *path, struct json **ret, struct err *err)
{
    struct json *list = json_build(api->arena, "{items: []}");
    int r =
        visit_list(api, path, NULL, collect, &(struct collection){api->arena, list->first}, err);
    *ret = r > 0 ? list : NULL;
    return r > 0 ? 0 : err_code(err);
}

int kube_sync_call(struct kube_sync *api, const char *method, const char *path,
                   const struct json *body, struct json **ret, struct err *err)
{
    if (ret && str_eq(method, "GET") && kube_path_is_whole_list(path))
        return get_list(api, path, ret, err);
    const char *content_type = str_eq(method, "PATCH") ? KUBE_MERGE_PATCH : NULL;
    return kube_sync_send(api, &(struct kube_request){method, path, content_type, body}, ret, err);
}

int kube_sync_find(struct kube_sync *api, const char *path, struct json **ret, struct err *err)
{
    int r = kube_sync_call(api, "GET", path, NULL, ret, err);
    return r == -ENOENT ? 0 : r;
}

const char *kube_sync_list_path(struct kube_sync *api, const struct kube_kind *kind,
                                const char *selector)
{
    const char *path = kube_path(api->arena, kind->api_version, kind->plural, NULL, NULL);
    return selector ? str_join(api->arena, path, "?", selector, NULL) : path;
}

struct kube_wait kube_wait_for(int64_t timeout_ms)
{
    return (struct kube_wait){.deadline_ms = clock_steady_ms() + timeout_ms, .pause_ms = POLL_MS};
}

bool kube_wait_pause(struct kube_wait *wait)
{
    int64_t left_ms = wait->deadline_ms - clock_steady_ms(), ms = wait->pause_ms;
    if (left_ms <= 0)
        return false;
    if (wait->longest_pause_ms)
        ms = (int64_t)backoff_next_ms(&wait->pauses, wait->pause_ms, wait->longest_pause_ms);
    if (ms > left_ms)
        ms = left_ms;
    if (wait->thread)
        return kube_thread_sleep(wait->thread, ms);
    uv_sleep((unsigned)ms);
    return true;
}
