// The input is what a client sends after HTTP/2's preface. The server answers in whole frames, its
// data is only what a handler gave it, and it keeps nothing of a client that has left.
#include "fuzz.h"
#include "net/grpc/grpc_connection.h"

enum { FRAME_HEADER = 9, FRAME_DATA = 0, FRAME_HEADERS = 1, FRAME_RESET = 3, FRAME_PING = 6 };
enum { END_STREAM = 1, END_HEADERS = 4 };

const char *const fuzz_words[] = {
    "/echo",    "/wait",    "/fail",    "application/grpc", "\x83",  "\x82", "\x01\x04",
    "\x01\x05", "\x09\x04", "\x04\x08", "\x7f\xff\xff\xff", "%\r\n", NULL};

static uv_loop_t loop;
static struct grpc_server *server;
static struct grpc_call *waiting[GRPC_MAX_CALLS];
static size_t waiting_count, handled_count, handled_bytes;
static struct buf replies; // each as it goes on the wire

static void reply(struct grpc_call *call, const void *message, size_t size)
{
    buf_add(&replies, (uint8_t[]){0, size >> 24, size >> 16, size >> 8, size}, 5);
    buf_add(&replies, message, size);
    grpc_call_reply(call, message, size);
}

static void handle(void *context, struct grpc_call *call, const char *method, const void *request,
                   size_t size)
{
    handled_count++;
    handled_bytes += size;
    if (str_eq(method, "/echo"))
        reply(call, request, size);
    else if (str_eq(method, "/wait"))
        waiting[waiting_count++] = call;
    else
        grpc_call_fail(call, GRPC_UNIMPLEMENTED, method);
}

// Answers one call in each loop iteration, so that some are answered after their client has left.
static void answer_one(void)
{
    if (waiting_count)
        reply(waiting[--waiting_count], "late", 4);
}

static void add_frame(struct buf *out, int type, int flags, int stream, const char *bytes,
                      size_t size)
{
    buf_add(out, (uint8_t[]){0, size >> 8, size, type, flags, 0, 0, 0, stream}, FRAME_HEADER);
    buf_add(out, bytes, size);
}

// In HPACK: POST, http, a path of five letters, and the content type.
static void add_call(struct buf *out, int stream, const char *method)
{
    auto_free char *headers =
        xprintf("\x83\x86\x04\x05%s\x0f\x10\x10%s", method, "application/grpc");
    add_frame(out, FRAME_HEADERS, END_HEADERS, stream, headers, strlen(headers));
    add_frame(out, FRAME_DATA, 0, stream, "\0\0\0", 3);
    add_frame(out, FRAME_DATA, END_STREAM, stream, "\0\5hello", 7);
}

void fuzz_seeds(struct arena *arena)
{
    fuzz_start_loop(&loop);
    CHECK(grpc_server_start(&loop, fuzz_path(arena, "socket"), handle, NULL, &server,
                            &(struct err){0}) == 0);
    auto_buf struct buf seed = {0};
    add_call(&seed, 1, "/echo");
    fuzz_add_seed(seed.data, seed.length);
    add_call(&seed, 3, "/wait");
    add_call(&seed, 5, "/fail");
    add_call(&seed, 7, "/wait");
    add_frame(&seed, FRAME_RESET, 0, 7, "\0\0\0\10", 4);
    add_frame(&seed, FRAME_PING, 0, 0, "12345678", 8);
    fuzz_add_seed(seed.data, seed.length);
}

static void check_frames(const struct buf *answer)
{
    const uint8_t *frame = (const uint8_t *)buf_text(answer), *end = frame + answer->length;
    for (size_t size; frame < end; frame += FRAME_HEADER + size) {
        CHECK(end - frame >= FRAME_HEADER);
        size = frame[0] << 16 | frame[1] << 8 | frame[2];
        CHECK(size <= (size_t)(end - frame - FRAME_HEADER));
        if (frame[3] == FRAME_DATA)
            CHECK(memmem(buf_text(&replies), replies.length, frame + FRAME_HEADER, size));
    }
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
    auto_buf struct buf request = {0}, answer = {0};
    buf_add(&request, preface, sizeof preface - 1);
    buf_add(&request, bytes, size);
    handled_count = handled_bytes = 0;
    fuzz_converse(&loop, fuzz_path(arena, "socket"), request.data, request.length, answer_one,
                  &answer);
    while (waiting_count)
        answer_one();
    uv_run(&loop, UV_RUN_NOWAIT);

    CHECK(server->connection_count == 0 && server->call_count == 0 && server->arriving_bytes == 0);
    CHECK(handled_bytes <= size);
    check_frames(&answer);
    buf_free(&replies);
    return handled_count > 0;
}
