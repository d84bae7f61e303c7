// Whatever a client sends gets whole lines of JSON: progress, and then exactly one result or error.
// A method runs only for a valid request, with that request's parameters.
#include "control/protocol.h"
#include "control/server.h"
#include "fuzz.h"

const char *const fuzz_words[] = {
    "\"version\":", "\"method\":", "\"params\":", "\"echo\"", "\"later\"", "\"fail\"", "\n",
    "\r\n",         "\\n",         "\\u0000",     "null",     "{}",        "[]",       NULL};

static uv_loop_t loop;
static struct control_call *waiting;
static int handled;

static void echo(void *context, struct control_call *call, const struct json *params)
{
    handled++;
    control_progress(call, params);
    control_reply(call, params);
}

static void fail(void *context, struct control_call *call, const struct json *params)
{
    struct err err;
    handled++;
    err_format(&err, -EBUSY, "%s", str_or(json_get_string(params, "text"), "busy"));
    control_fail(call, &err);
}

static void later(void *context, struct control_call *call, const struct json *params)
{
    handled++;
    waiting = call;
}

static void answer_when_abandoned(void)
{
    if (waiting && control_call_abandoned(waiting)) {
        control_fail(waiting, &(struct err){-ECANCELED, "cancelled"});
        waiting = NULL;
    }
}

void fuzz_seeds(struct arena *arena)
{
    static const struct control_method methods[] = {
        {"echo", echo}, {"fail", fail}, {"later", later}, {0}};
    static struct control_server *server;
    fuzz_start_loop(&loop);
    CHECK(control_server_start(&loop, fuzz_path(arena, "socket"), methods, NULL, &server,
                               &(struct err){0}) == 0);
    FUZZ_SEED("{\"version\":1,\"method\":\"echo\",\"params\":{\"a\":[1,\"b\\n\"]}}\n");
    FUZZ_SEED("{\"version\":1,\"method\":\"fail\",\"params\":{\"text\":\"no\"}}\r\nmore\n");
    FUZZ_SEED("{\"version\":1,\"method\":\"later\"}");
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_buf struct buf answer = {0};
    handled = 0;
    fuzz_converse(&loop, fuzz_path(arena, "socket"), bytes, size, answer_when_abandoned, &answer);
    CHECK(!waiting && handled <= 1 && (answer.length > 0) == (size > 0));

    struct err err = {0};
    struct json *line = NULL, *request;
    for (const char *start = buf_text(&answer), *end; *start; start = end + 1) {
        CHECK(!line || json_member(line, "progress"));
        end = strchr(start, '\n');
        CHECK(end && control_read_line(arena, start, end - start, &line, &err) == 0);
    }
    const struct json *result = json_member(line, "result");
    CHECK(!line || (result != NULL) != (json_get_string(line, "error.code") != NULL));
    CHECK(handled || !result);
    if (!handled)
        return false;

    const char *end = memchr(bytes, '\n', size);
    CHECK(control_read_line(arena, bytes, end ? (size_t)(end - bytes) : size, &request, &err) == 0);
    const char *params = json_text(arena, json_member(request, "params"));
    CHECK(json_parse(arena, params, strlen(params), &request, &err) == 0);
    CHECK(!result || str_eq(json_text(arena, result), json_text(arena, request)));
    return true;
}
