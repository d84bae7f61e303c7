// Calls over a scripted transport, for the answers that a real API server does not give on demand.
// wrap: kubeconfig_load_first http2_client_new http2_client_release http2_client_heard_ms
// wrap: http2_send http2_cancel
#include "unit.h"

#include <stdio.h>

#include "base/log.h"
#include "kube/cache/cache.h"
#include "kube/client/client_internal.h"
#include "kube/client/pager.h"

#define NAMESPACES "{\"kind\":\"NamespaceList\"}"

static struct world {
    uv_loop_t loop;
    struct kube_client *client;
    unsigned connections, requests, replies;
    const struct http2_handlers *handlers; // of the request under way
    void *context;
    char path[200];
    int status;
    struct err err;
} world;

int __wrap_kubeconfig_load_first(const char *const *paths, struct kubeconfig *ret, struct err *err)
{
    *ret = (struct kubeconfig){.path = "file", .server = "server", .path_prefix = "/prefix"};
    ret->target.credentials = credentials_new();
    return 0;
}

void *__wrap_http2_client_new(uv_loop_t *loop, void *target, http2_closing_fn *closing,
                              void *context)
{
    world.connections++;
    return &world;
}

void __wrap_http2_client_release(void *client)
{
}

int64_t __wrap_http2_client_heard_ms(void *client)
{
    return 0;
}

void *__wrap_http2_send(void *client, const struct http2_request *request,
                        const struct http2_handlers *handlers, void *context)
{
    assert_memory_equal(request->path, "/prefix/api", 11);
    world.requests++;
    snprintf(world.path, sizeof world.path, "%s", request->path);
    world.handlers = handlers;
    world.context = context;
    return &world;
}

void __wrap_http2_cancel(void *stream)
{
    world.handlers = NULL;
}

static void answer(int status, int retry_after, const char *body)
{
    while (!world.handlers)
        uv_run(&world.loop, UV_RUN_ONCE);
    const struct http2_handlers *handlers = world.handlers;
    world.handlers = NULL;
    handlers->head(world.context, &(struct http2_head){status, retry_after});
    handlers->data(world.context, body, strlen(body));
    handlers->end(world.context, NULL);
}

static void on_reply(void *context, const struct kube_reply *reply)
{
    world.replies++;
    world.status = reply->status;
    world.err = reply->err ? *reply->err : (struct err){0};
}

static struct kube_call *send_request(void)
{
    return kube_client_send(world.client, &(struct kube_request){"GET", "/api"}, on_reply, NULL);
}

// UV_RUN_ONCE runs the due timers and then sleeps until the next, which may be a deadline.
static void tick(uv_timer_t *timer)
{
}

static uv_timer_t ticker;

static int start(void **state)
{
    world = (struct world){0};
    log_setup(LOG_LEVEL_ERROR, false);
    uv_loop_init(&world.loop);
    uv_timer_init(&world.loop, &ticker);
    uv_timer_start(&ticker, tick, 1, 1);
    world.client = kube_client_new_tolerant(&world.loop, (const char *[]){"file", NULL});
    return 0;
}

static int stop(void **state)
{
    kube_client_stop(world.client);
    uv_close((uv_handle_t *)&ticker, NULL);
    uv_run(&world.loop, UV_RUN_DEFAULT);
    return uv_loop_close(&world.loop);
}

static void test_a_call_waits_for_the_first_connection(void **state)
{
    send_request();
    kube_call_cancel(send_request());
    answer(200, -1, NAMESPACES);
    answer(201, -1, "{}");
    assert_true(world.requests == 2 && world.replies == 1 && world.status == 201);
}

static void test_a_call_fails_when_the_first_connection_does(void **state)
{
    send_request();
    answer(200, -1, "<html>");
    assert_int_equal(kube_client_state(world.client), KUBE_UNREACHABLE);
    assert_int_equal(world.replies, 0);
    uv_run(&world.loop, UV_RUN_ONCE);
    assert_true(world.replies == 1 && world.status == 0);
    assert_contains(world.err.msg, "not a Kubernetes API server");
}

static void test_retry_after_is_followed_ten_times(void **state)
{
    answer(200, -1, NAMESPACES);
    send_request();
    for (int i = 0; i < 10; i++)
        answer(i % 2 ? 429 : 503, 0, "busy");
    assert_int_equal(world.replies, 0);
    answer(429, 0, "still busy\n");
    assert_string_equal(world.err.msg, "HTTP status 429: still busy");
}

static void test_other_failures_are_not_retried(void **state)
{
    static const struct http2_head heads[] = {{500, -1}, {409, 0}, {429, 3600}};
    answer(200, -1, NAMESPACES);
    for (size_t i = 0; i < ARRAY_LEN(heads); i++) {
        send_request();
        answer(heads[i].status, heads[i].retry_after, "{\"message\":\"its own words\"}");
        assert_int_equal(world.status, heads[i].status);
        assert_string_equal(world.err.msg, "its own words");
    }
}

static void test_a_401_reconnects(void **state)
{
    answer(200, -1, NAMESPACES);
    send_request();
    answer(401, -1, "");
    assert_int_equal(world.status, 401);
    assert_int_equal(kube_client_state(world.client), KUBE_CONNECTING);
    answer(200, -1, NAMESPACES);
    assert_true(world.connections == 2 && kube_client_state(world.client) == KUBE_CONNECTED);
}

static void test_silence_ends_at_the_deadline(void **state)
{
    answer(200, -1, NAMESPACES);
    kube_call_start(world.client, &(struct kube_request){"GET", "/api"},
                    &(struct kube_call_options){.deadline_ms = 5, .done = on_reply});
    while (!world.replies)
        uv_run(&world.loop, UV_RUN_ONCE);
    assert_true(world.status == 0 && world.err.code == -ETIMEDOUT && !world.handlers);
}

static void test_an_endless_reply_is_refused(void **state)
{
    static const char chunk[1024 * 1024];
    answer(200, -1, NAMESPACES);
    send_request();
    world.handlers->head(world.context, &(struct http2_head){200, -1});
    for (int i = 0; i < 17; i++)
        world.handlers->data(world.context, chunk, sizeof chunk);
    assert_true(world.err.code == -EFBIG && !world.handlers);
}

static void await_request(void)
{
    while (!world.handlers)
        uv_run(&world.loop, UV_RUN_ONCE);
}

// Starts a page whose first item has an unused value that does not end.
static void send_heavy_page(int mebibytes)
{
    static const char start[] = "{\"items\":[{\"unused\":\"";
    static char chunk[1024 * 1024];
    memset(chunk, 'x', sizeof chunk);
    world.handlers->head(world.context, &(struct http2_head){200, -1});
    world.handlers->data(world.context, start, strlen(start));
    while (mebibytes-- && world.handlers)
        world.handlers->data(world.context, chunk, sizeof chunk);
}

static void test_a_cache_asks_for_less_after_a_heavy_page_was_cut_off(void **state)
{
    static const struct kube_kind kind = {"v1", "Pod", "pods", sizeof(struct kube_object)};
    answer(200, -1, NAMESPACES);
    struct kube_cache *cache = kube_cache_new(world.client, &(struct kube_cache_options){&kind});
    await_request();
    assert_contains(world.path, "limit=500");
    send_heavy_page(17);
    const struct http2_handlers *handlers = world.handlers;
    assert_non_null(handlers);
    world.handlers = NULL;
    handlers->end(world.context, &(struct err){.code = -ECONNRESET, .msg = "cut off"});
    await_request();
    assert_contains(world.path, "limit=62");
    kube_cache_stop(cache);
}

static void test_a_pager_asks_for_less_instead_of_waiting_for_a_heavy_page(void **state)
{
    auto_arena struct arena arena = {0};
    auto_pager struct kube_pager pager = {.path = "/api/v1/pods", .fields = "metadata.name"};
    struct kube_request request;
    struct kube_trim trim;
    answer(200, -1, NAMESPACES);
    assert_true(kube_pager_next(&pager, &arena, &request, &trim));
    kube_client_send_trimmed(world.client, &request, &trim, on_reply, NULL);
    send_heavy_page(65);
    assert_true(kube_pager_take(&pager, world.status, NULL));
    assert_true(kube_pager_next(&pager, &arena, &request, &trim));
    assert_string_equal(request.path, "/api/v1/pods?limit=10&continue=");
}

static void test_a_pager_ends_only_on_a_whole_last_page(void **state)
{
    auto_arena struct arena arena = {0};
    auto_pager struct kube_pager pager = {.path = "/api/v1/pods", .limit = 100};
    const struct json *expired = json_build(&arena, "{metadata: {continue: renewed}}");
    assert_false(kube_pager_take(&pager, 200, NULL));
    assert_true(kube_pager_take(&pager, 410, expired));
    assert_false(kube_pager_take(&pager, 410, expired));
    assert_false(pager.ended);
    assert_true(kube_pager_take(&pager, 200, json_build(&arena, "{items: []}")));
    assert_true(pager.ended);
}

static void test_which_paths_are_lists(void **state)
{
    static const char *const lists[] = {"/api/v1/pods", "/api/v1/namespaces", "/apis/a/v1/b?c=d/e",
                                        "/api/v1/namespaces/a/pods"};
    static const char *const others[] = {"/version",
                                         "/apis",
                                         "/api/v1",
                                         "/apis/a/v1",
                                         "/apis/a/v1?b=c/d",
                                         "/api/v1/namespaces/a",
                                         "/api/v1/nodes/a/status",
                                         "/api/v1/namespaces/a/pods/b",
                                         "/api/v1/pods?limit=1"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        assert_true(kube_path_is_whole_list(lists[i]));
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(kube_path_is_whole_list(others[i]));
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, start, stop)
    const struct CMUnitTest tests[] = {
        TEST(test_a_call_waits_for_the_first_connection),
        TEST(test_a_call_fails_when_the_first_connection_does),
        TEST(test_retry_after_is_followed_ten_times),
        TEST(test_other_failures_are_not_retried),
        TEST(test_a_401_reconnects),
        TEST(test_silence_ends_at_the_deadline),
        TEST(test_an_endless_reply_is_refused),
        TEST(test_a_cache_asks_for_less_after_a_heavy_page_was_cut_off),
        TEST(test_a_pager_asks_for_less_instead_of_waiting_for_a_heavy_page),
        TEST(test_a_pager_ends_only_on_a_whole_last_page),
        TEST(test_which_paths_are_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
