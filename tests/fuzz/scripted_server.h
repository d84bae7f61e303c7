// Takes the place of the network, for a fuzzer that wraps these functions. It checks that nothing a
// server has said breaks out of a line of a later request.
#pragma once

#include <sys/param.h>

#include "fuzz.h"
#include "restic/target/remote.h"

static struct {
    const struct buf *answers; // one for each request; then the server hangs up
    size_t count, piece_bytes, requests, position;
} server;

static inline void server_start(const struct buf *answers, size_t count, size_t piece_bytes)
{
    server = (typeof(server)){answers, count, piece_bytes};
}

// Without the wrapping, this fails the link, and nothing reaches the network.
extern char __real_blocking_socket_connect[];
const void *const unused_connect = __real_blocking_socket_connect;

int __wrap_blocking_socket_connect(const char *host, const char *port, blocking_check_fn *check,
                                   struct blocking_socket **ret, struct err *err)
{
    *ret = xmalloc(1);
    return 0;
}

void __wrap_blocking_socket_close(struct blocking_socket *socket)
{
    free(socket);
}

// The fuzzers' requests have no body.
int __wrap_blocking_socket_send(struct blocking_socket *socket, const void *bytes, size_t size,
                                struct err *err)
{
    const char *text = bytes, *version = strstr(text, " HTTP/1.1\r\nHost: ");
    CHECK(version && strchr(strchr(text, ' ') + 1, ' ') == version);
    CHECK(strstr(text, "\r\n\r\n") == text + size - 4);
    int lines = 0;
    for (size_t i = 0; i < size; i++) {
        CHECK(text[i] >= ' ' || (text[i] == '\r' && text[++i] == '\n'));
        lines += text[i] == '\n';
    }
    CHECK(lines <= 8);
    server.requests++;
    server.position = 0;
    return 0;
}

ssize_t __wrap_blocking_socket_receive(struct blocking_socket *socket, const char **ret_bytes,
                                       struct err *err)
{
    const struct buf *answer =
        server.requests <= server.count ? &server.answers[server.requests - 1] : NULL;
    if (!answer || server.position == answer->length)
        return err_set(err, -ECONNRESET, "the server has hung up");
    size_t size = MIN(server.piece_bytes, answer->length - server.position);
    *ret_bytes = answer->data + server.position;
    server.position += size;
    return (ssize_t)size;
}

// Ends the retries.
int __wrap_pace_sleep(int64_t ms, struct err *err)
{
    return err_set(err, -ECANCELED, "cancelled");
}

static inline void close_target(struct target **target)
{
    (*target)->type->close(*target);
}
#define auto_target __attribute__((cleanup(close_target)))

// `kind` is "rest" or "s3".
static inline struct target *open_target(struct arena *arena, const char *kind)
{
    struct target *target;
    const struct target_options options = {
        str_join(arena, kind, ":http://127.0.0.1/bucket/p", NULL),
        json_build(arena, "{AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret}")};
    CHECK(target_open(arena, &options, &target, &(struct err){0}) == 0);
    return target;
}
