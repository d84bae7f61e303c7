// The input is a server's response. It means the same however it is cut into pieces, and a target
// gets from it the bytes that it asked for, or an error.

// wrap: blocking_socket_connect blocking_socket_close blocking_socket_send
// wrap: blocking_socket_receive pace_sleep
#include "scripted_server.h"

enum { WANTED_BYTES = 4 };

const char *const fuzz_words[] = {"\r\n",
                                  "HTTP/1.1 100 Continue\r\n\r\n",
                                  "Content-Length: ",
                                  "Transfer-Encoding: chunked\r\n",
                                  "Connection: close\r\n",
                                  "Connection: upgrade\r\nUpgrade: a\r\n",
                                  "x-amz-bucket-region: ",
                                  "101",
                                  "204",
                                  "304",
                                  "404",
                                  "416",
                                  "503",
                                  "ffffffffffffffff",
                                  "18446744073709551615",
                                  "9999",
                                  "<Region>",
                                  "&#34;",
                                  "RequestTimeTooSkewed",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("HTTP/1.1 206 Partial Content\r\nDate: Thu, 01 Jan 2026 02:03:04 "
              "GMT\r\nContent-Length: 4\r\n\r\ndata");
    FUZZ_SEED("HTTP/1.1 200 OK\r\nTransfer-Encoding: "
              "chunked\r\n\r\n1;a=b\r\nd\r\n3\r\nata\r\n0\r\nA: b\r\n\r\n");
    FUZZ_SEED("HTTP/1.1 403 Forbidden\r\nx-amz-bucket-region: eu-1\r\nContent-Length: 0\r\n\r\n");
    FUZZ_SEED(
        "HTTP/1.0 400 Bad\r\nContent-Length: 41\r\n\r\n<Code>A&amp;B</Code><Region>eu-2</Region>");
}

// All that the call gave, or NULL if it failed.
static const char *call(struct arena *arena, const struct buf *answer, size_t piece_bytes)
{
    auto_target struct target *target = open_target(arena, "rest");
    auto_spool struct spool out = {0};
    const struct http1_request request = {"GET", "/", "", .out = &out, .most_bytes = 100};
    struct http1_response response;
    struct err err = {0};
    server_start(answer, 1, piece_bytes);
    int r = http1_call(&((struct remote *)target)->client, &request, &response, &err);
    CHECK(spool_size(&out) <= request.most_bytes && (r == 0 || fuzz_is_explained(r, &err)));
    if (r < 0)
        return NULL;
    CHECK(response.status / 100 == 2 || !spool_size(&out));
    const struct digest body = digest_of_span(spool_from(&out, 0));
    return arena_printf(arena, "%d %ld %s %s %s", response.status, (long)response.content_length,
                        response.date, response.bucket_region, digest_hex(&body).text);
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    const struct buf answer = {(char *)bytes, size}, answers[] = {answer, answer, answer, answer};
    const char *whole = call(arena, &answer, size);
    CHECK(str_eq(whole, call(arena, &answer, 1 + size % 7)));

    auto_target struct target *target = open_target(arena, "s3");
    auto_spool struct spool out = {0};
    const struct file_name name = {FILE_PACK};
    struct err err = {0};
    server_start(answers, ARRAY_LEN(answers), size);
    int r = target->type->get(target, &name, 10, WANTED_BYTES, &out, &err);
    CHECK(r == 0 ? whole && spool_size(&out) == WANTED_BYTES : fuzz_is_explained(r, &err));
    server_start(answers, ARRAY_LEN(answers), size);
    int64_t file_size = target->type->size(target, &name, &err);
    CHECK(file_size >= 0 || fuzz_is_explained((int)file_size, &err));
    return whole != NULL;
}
