#include "control/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd_passing.h"
#include "base/file.h"
#include "base/str.h"
#include "control/protocol.h"
#include "net/unix_socket.h"

static int connect_to(const char *path, struct err *err)
{
    int fd = unix_socket_connect(path, err);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return err_set(err, -ECONNREFUSED,
                       "no daemon is listening on %s; start it with `systemctl start orlop`, or "
                       "name its socket with --socket",
                       path);
    if (fd == -EACCES)
        return err_set(err, fd, "only root may use %s; try again with sudo", path);
    return fd;
}

// A failed sendmsg is not reported here. A daemon that refuses a request sends its reason before it
// hangs up, and reading the reply finds that.
static void write_request(int fd, const struct control_request *request)
{
    auto_arena struct arena arena = {0};
    auto_buf struct buf line = {0};
    json_write(&line, json_build(&arena, "{version: %ld, method: %s, params: %p}",
                                 (int64_t)CONTROL_VERSION, request->method, request->params));
    buf_add_char(&line, '\n');
    if (fd_send(fd, line.data, line.length, request->descriptor, request->descriptor != NULL) < 0)
        shutdown(fd, SHUT_WR);
}

// Reads until `input` holds a whole line, and returns that line's length.
static int await_line(int fd, const struct control_request *request, struct buf *input,
                      struct err *err)
{
    enum { CHUNK = 65536 };
    int silence_ms = request->silence_ms;
    for (size_t searched = 0;;) {
        const char *newline = memchr(buf_text(input) + searched, '\n', input->length - searched);
        if (newline)
            return (int)(newline - input->data);
        searched = input->length;
        if (searched > CONTROL_MAX_REPLY_BYTES)
            return err_set(err, -EMSGSIZE, "the reply is larger than the limit of %d bytes",
                           CONTROL_MAX_REPLY_BYTES);

        if (request->cancel && *request->cancel)
            shutdown(fd, SHUT_WR);
        int ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, silence_ms ? silence_ms : -1);
        if (ready == 0)
            return err_set(err, -ETIMEDOUT,
                           "the daemon did not answer within %d ms; see `journalctl -u orlop`",
                           silence_ms);
        ssize_t got = ready < 0 ? -1 : read(fd, buf_reserve(input, CHUNK), CHUNK);
        if (got > 0)
            buf_commit(input, (size_t)got);
        else if (got == 0 || errno != EINTR)
            return err_set(err, -ECONNRESET,
                           "the daemon hung up before it answered; see `journalctl -u orlop`");
    }
}

int control_begin(const char *path, const struct control_request *request, struct err *err)
{
    int fd = connect_to(path, err);
    if (fd >= 0)
        write_request(fd, request);
    return fd;
}

int control_send(const char *path, const struct control_request *request, struct arena *arena,
                 struct json **ret_result, struct err *err)
{
    auto_close int fd = control_begin(path, request, err);
    return fd < 0 ? fd : control_finish(fd, path, request, arena, ret_result, err);
}

int control_finish(int fd, const char *path, const struct control_request *request,
                   struct arena *arena, struct json **ret_result, struct err *err)
{
    auto_buf struct buf input = {0};
    for (;;) {
        int length = await_line(fd, request, &input, err);
        if (length < 0)
            return length;
        auto_arena struct arena scratch = {0};
        struct json *line, *part;
        if (control_read_line(&scratch, input.data, (size_t)length, &line, err) < 0)
            return err_wrap(err, "read the reply from %s", path);
        buf_consume(&input, (size_t)length + 1);

        if ((part = json_member(line, "result"))) {
            *ret_result = json_copy(arena, part);
            return 0;
        }
        if ((part = json_member(line, "error")))
            return err_set(err, control_error_code(json_get_string(part, "code")), "%s",
                           str_or(json_get_string(part, "message"), "the daemon gave no reason"));
        if ((part = json_member(line, "progress")) && request->progress)
            request->progress(request->context, part);
    }
}
