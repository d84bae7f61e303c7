#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "net/unix_socket.h"
#include "tree/remove.h"

void fuzz_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

// The lowest few are enough, since new descriptors fill the gaps.
static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 24; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

bool fuzz_run(const void *bytes, size_t size)
{
    auto_arena struct arena arena = {0};
    int before = open_descriptors();
    bool accepted = fuzz_one(&arena, bytes, size);
    CHECK(open_descriptors() == before);
    return accepted;
}

static char folder[] = "/tmp/orlop-fuzz-XXXXXX";

static void remove_folder(void)
{
    auto_close int parent_fd = open("/tmp", O_RDONLY | O_DIRECTORY);
    tree_remove(parent_fd, folder + strlen("/tmp/"), NULL, &(struct err){0});
}

const char *fuzz_path(struct arena *arena, const char *name)
{
    static bool made;
    if (!made)
        CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    made = true;
    return arena_printf(arena, "%s/%s", folder, name);
}

void fuzz_write_file(const char *path, const void *bytes, size_t size)
{
    // Truncating would make ext4 flush the old content.
    unlink(path);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    CHECK(fd >= 0 && file_write_all(fd, bytes, size) == 0);
}

void fuzz_add_json_seed(const char *text)
{
    auto_free char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    fuzz_add_seed(copy, strlen(copy));
}

bool fuzz_take_part(const char **bytes, size_t *size, char separator, const char *const *values,
                    struct buf *ret)
{
    const char *in = *bytes, *end = in + *size;
    ret->length = 0;
    buf_add_text(ret, "");
    if (in == end)
        return false;
    for (; in < end && *in != separator; in++) {
        if (*in == '@' && in + 1 < end && (size_t)(in[1] - '0') < strv_length(values))
            buf_add_text(ret, values[*++in - '0']);
        else
            buf_add_char(ret, *in);
    }
    *bytes = in + (in < end);
    *size = (size_t)(end - *bytes);
    return true;
}

bool fuzz_is_explained(int result, const struct err *err)
{
    return result < 0 && err->code == result && *err->msg;
}

void fuzz_start_loop(uv_loop_t *loop)
{
    // A loop's first stream makes it keep a spare descriptor, which would look like a leak later.
    static uv_pipe_t first;
    signal(SIGPIPE, SIG_IGN);
    CHECK(uv_loop_init(loop) == 0 && uv_pipe_init(loop, &first, false) == 0);
}

// False once the server has hung up.
static bool take_answer(int fd, struct buf *answer)
{
    enum { CHUNK = 4096 };
    ssize_t size;
    while ((size = recv(fd, buf_reserve(answer, CHUNK), CHUNK, MSG_DONTWAIT)) > 0)
        buf_commit(answer, (size_t)size);
    bool connected = size < 0 && errno == EAGAIN;
    buf_commit(answer, 0);
    return connected;
}

void fuzz_converse(uv_loop_t *loop, const char *path, const char *bytes, size_t size,
                   void (*idle)(void), struct buf *answer)
{
    enum { TURNS_FOR_A_WRITE = 3, MOST_TURNS = 1000 };
    auto_close int fd = unix_socket_connect(path, &(struct err){0});
    CHECK(fd >= 0);
    for (int turn = 0; take_answer(fd, answer); turn++) {
        CHECK(turn < MOST_TURNS);
        if (turn == 0)
            send(fd, bytes, size / 2, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (turn == TURNS_FOR_A_WRITE)
            send(fd, bytes + size / 2, size - size / 2, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (turn == 2 * TURNS_FOR_A_WRITE)
            shutdown(fd, SHUT_WR);
        uv_run(loop, UV_RUN_NOWAIT);
        if (idle)
            idle();
    }
}
