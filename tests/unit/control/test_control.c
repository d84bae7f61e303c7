// A real server on the loop. The blocking client runs as a job; raw clients alternate with it.
#include "working_dir.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/jobs.h"
#include "base/str.h"
#include "control/client.h"
#include "control/protocol.h"
#include "control/server.h"
#include "net/unix_socket.h"

// wrap: uv_timer_start

// Makes the server's timeouts expire at once.
static bool impatient;

int __real_uv_timer_start(uv_timer_t *timer, uv_timer_cb due, uint64_t delay, uint64_t repeat);
int __wrap_uv_timer_start(uv_timer_t *timer, uv_timer_cb due, uint64_t delay, uint64_t repeat)
{
    return __real_uv_timer_start(timer, due, impatient ? 1 : delay, repeat);
}

static uv_loop_t loop;
static struct control_server *server;
static struct control_call *held;

static void echo(void *context, struct control_call *call, const struct json *params)
{
    control_progress(call, json_build(control_call_arena(call), "{step: 1}"));
    control_progress(call, json_build(control_call_arena(call), "{step: 2}"));
    control_reply(call, params);
}

static void flood(void *context, struct control_call *call, const struct json *params)
{
    struct arena *arena = control_call_arena(call);
    control_reply(call, json_build(arena, "%s", arena_printf(arena, "%2000000s", "")));
}

static void refuse(void *context, struct control_call *call, const struct json *params)
{
    control_fail(call, &(struct err){-ENOSPC, "no\nroom"});
}

static void hold(void *context, struct control_call *call, const struct json *params)
{
    held = call;
}

static int set_up(void **state)
{
    static const struct control_method methods[] = {
        {"echo", echo}, {"flood", flood}, {"refuse", refuse}, {"hold", hold}, {0}};
    struct err err;
    held = NULL;
    impatient = false;
    return working_dir_enter(state) || uv_loop_init(&loop) ||
           control_server_start(&loop, "socket", methods, NULL, &server, &err);
}

static int tear_down(void **state)
{
    if (server)
        control_server_stop(server);
    uv_run(&loop, UV_RUN_DEFAULT);
    return uv_loop_close(&loop) || working_dir_leave(state);
}

struct client {
    struct job job;
    struct control_request request;
    struct arena *arena;
    struct json *result;
    struct err err;
    int64_t steps;
    bool done;
};

static void note_progress(void *context, const struct json *progress)
{
    struct client *client = context;
    client->steps = client->steps * 10 + json_get_int(progress, "step", 0);
}

static void client_run(struct job *job)
{
    struct client *client = CONTAINER_OF(job, struct client, job);
    control_send("socket", &client->request, client->arena, &client->result, &client->err);
}

static void client_done(struct job *job)
{
    CONTAINER_OF(job, struct client, job)->done = true;
}

static struct client call(struct arena *arena, struct control_request request)
{
    struct client client = {{client_run, client_done}, request, arena};
    client.request.progress = note_progress;
    client.request.context = &client;
    struct jobs *jobs = jobs_new(&loop);
    jobs_submit(jobs, JOB_SHORT, &client.job);
    while (!client.done)
        uv_run(&loop, UV_RUN_ONCE);
    jobs_free(jobs);
    return client;
}

static int connect_and_send(const char *text)
{
    struct err err = {0};
    int fd = unix_socket_connect("socket", &err);
    assert_ok(fd, &err);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
    return fd;
}

// Everything that the server sends before it hangs up.
static const char *hear_out(struct arena *arena, int fd)
{
    auto_buf struct buf heard = {0};
    for (;;) {
        ssize_t got = recv(fd, buf_reserve(&heard, 65536), 65536, MSG_DONTWAIT);
        if (got > 0)
            buf_commit(&heard, (size_t)got);
        else if (got < 0 && errno == EAGAIN)
            uv_run(&loop, UV_RUN_ONCE);
        else
            return arena_strdup(arena, heard.data);
    }
}

static void progress_precedes_the_result(void **state)
{
    auto_arena struct arena arena = {0};
    const struct json *params = json_build(&arena, "{text: %s}", "two\nlines");
    struct client client = call(&arena, (struct control_request){"echo", params});
    assert_true(json_equal(client.result, params));
    assert_int_equal(client.steps, 12);
    client = call(&arena, (struct control_request){"flood"});
    assert_int_equal(client.result->length, 2000000);
}

static void errors_keep_their_code_and_message(void **state)
{
    auto_arena struct arena arena = {0};
    struct client client = call(&arena, (struct control_request){"refuse"});
    assert_int_equal(client.err.code, -ENOSPC);
    assert_string_equal(client.err.msg, "no\nroom");
    assert_int_equal(call(&arena, (struct control_request){"newer"}).err.code, -ENOSYS);

    const struct json *huge = json_build(&arena, "{a: %s}", arena_printf(&arena, "%900000s", ""));
    assert_int_equal(call(&arena, (struct control_request){"echo", huge}).err.code, -EMSGSIZE);
}

static void the_wire_format_is_as_documented(void **state)
{
    static const char *const cases[][2] = {
        {"{\"version\":1,\"method\":\"echo\",\"params\":{\"a\":1},\"later\":0}\r\n",
         "{\"version\":1,\"progress\":{\"step\":2}}\n{\"version\":1,\"result\":{\"a\":1}}\n"},
        {"{\"version\":1,\"method\":\"refuse\"}",
         "{\"version\":1,\"error\":{\"code\":\"NoSpace\",\"message\":\"no\\nroom\"}}\n"},
        {"{\"version\":2,\"method\":\"echo\"}\n", "\"UnsupportedVersion\""},
        {"{\"method\":\"echo\"}\n", "\"Invalid\""},
        {"{\"version\":1,\"method\":7}\n", "\"Invalid\""},
        {"{\"version\":1,\"method\":\"echo\",\"params\":[]}\n", "\"Invalid\""},
        {"GET / HTTP/1.1\r\n\r\n", "\"Invalid\""},
        {"\n", "\"Invalid\""},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_close int fd = connect_and_send(cases[i][0]);
        shutdown(fd, SHUT_WR);
        const char *heard = hear_out(&arena, fd);
        assert_contains(heard, cases[i][1]);
    }
}

static void a_request_may_arrive_byte_by_byte(void **state)
{
    auto_arena struct arena arena = {0};
    auto_close int fd = connect_and_send("");
    for (const char *c = "{\"version\":1,\"method\":\"refuse\"}\n"; *c; c++) {
        uv_run(&loop, UV_RUN_NOWAIT);
        file_write_all(fd, c, 1);
    }
    const char *heard = hear_out(&arena, fd);
    assert_contains(heard, "NoSpace");
}

static void idle_clients_make_way_for_a_request(void **state)
{
    auto_arena struct arena arena = {0};
    int idle[CONTROL_MAX_CONNECTIONS + 10];
    for (size_t i = 0; i < ARRAY_LEN(idle); i++)
        idle[i] = connect_and_send("");
    assert_int_equal(call(&arena, (struct control_request){"echo"}).err.code, 0);
    for (size_t i = 0; i < ARRAY_LEN(idle); i++) {
        shutdown(idle[i], SHUT_WR);
        const char *heard = hear_out(&arena, idle[i]);
        if (i <= 10)
            assert_contains(heard, "\"TooManyConnections\"");
        else
            assert_string_equal(heard, "");
        close(idle[i]);
    }
}

static void clients_that_take_no_answer_make_way_too(void **state)
{
    auto_arena struct arena arena = {0};
    int deaf[CONTROL_MAX_CONNECTIONS];
    for (size_t i = 0; i < ARRAY_LEN(deaf); i++) {
        deaf[i] = connect_and_send("{\"version\":1,\"method\":\"flood\"}\n");
        while (recv(deaf[i], &(char){0}, 1, MSG_DONTWAIT) < 0)
            uv_run(&loop, UV_RUN_ONCE);
    }
    assert_int_equal(call(&arena, (struct control_request){"echo"}).err.code, 0);
    for (size_t i = 0; i < ARRAY_LEN(deaf); i++)
        close(deaf[i]);
}

static void calls_in_progress_are_limited(void **state)
{
    auto_arena struct arena arena = {0};
    struct control_call *calls[CONTROL_MAX_CONNECTIONS];
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        auto_close int fd = connect_and_send("{\"version\":1,\"method\":\"hold\"}\n");
        for (held = NULL; !held;)
            uv_run(&loop, UV_RUN_ONCE);
        calls[i] = held;
    }
    assert_int_equal(call(&arena, (struct control_request){"echo"}).err.code, -EMFILE);
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        control_reply(calls[i], NULL);
    assert_int_equal(call(&arena, (struct control_request){"echo"}).err.code, 0);
}

static void a_silent_client_is_dropped(void **state)
{
    auto_arena struct arena arena = {0};
    impatient = true;
    auto_close int fd = connect_and_send("{\"version\":");
    const char *heard = hear_out(&arena, fd);
    assert_contains(heard, "\"Timeout\"");
}

static void a_call_outlives_its_client_and_its_server(void **state)
{
    auto_arena struct arena arena = {0};
    struct client client = call(&arena, (struct control_request){"hold", .silence_ms = 20});
    assert_int_equal(client.err.code, -ETIMEDOUT);
    while (!held)
        uv_run(&loop, UV_RUN_ONCE);
    control_progress(held, NULL);
    uv_run(&loop, UV_RUN_NOWAIT);
    control_reply(held, NULL);

    held = NULL;
    auto_close int fd = connect_and_send("{\"version\":1,\"method\":\"hold\"}\n");
    while (!held)
        uv_run(&loop, UV_RUN_ONCE);
    control_server_stop(server);
    server = NULL;
    uv_run(&loop, UV_RUN_DEFAULT);
    control_progress(held, NULL);
    control_reply(held, NULL);
    assert_string_equal(hear_out(&arena, fd), "");
    assert_int_equal(access("socket", F_OK), -1);
    assert_int_equal(call(&arena, (struct control_request){"echo"}).err.code, -ECONNREFUSED);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        WITH_SERVER(progress_precedes_the_result),
        WITH_SERVER(errors_keep_their_code_and_message),
        WITH_SERVER(the_wire_format_is_as_documented),
        WITH_SERVER(a_request_may_arrive_byte_by_byte),
        WITH_SERVER(idle_clients_make_way_for_a_request),
        WITH_SERVER(clients_that_take_no_answer_make_way_too),
        WITH_SERVER(calls_in_progress_are_limited),
        WITH_SERVER(a_silent_client_is_dropped),
        WITH_SERVER(a_call_outlives_its_client_and_its_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
