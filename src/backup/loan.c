#include "backup/loan.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "control/client.h"
#include "restic/lock.h"
#include "restic/target/pace.h"

enum { LOOK_EVERY_MS = 200, SILENCE_MS = 30000 };

int loan_begin(struct loan *loan, struct session *session, const char *method,
               const struct json *params, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(err, "make a socket pair");
    auto_close int own_fd = ends[0];
    auto_close int daemon_fd = ends[1];
    const struct control_request request = {method, params, .descriptor = &daemon_fd};
    int control_fd = control_begin(session->socket, &request, err);
    if (control_fd < 0)
        return control_fd;
    *loan = (struct loan){session, control_fd, fd_take(&own_fd)};
    return 0;
}

int loan_receive(struct loan *loan, int ret_fds[FD_PASSING_MOST], int64_t *ret_budget_bytes,
                 struct err *err)
{
    while (poll(&(struct pollfd){loan->socket_fd, POLLIN, 0}, 1, LOOK_EVERY_MS) <= 0)
        if (lock_tend(&loan->session->repository, err) < 0)
            return err_code(err);
    auto_arena struct arena arena = {0};
    char text[256] = "";
    int size = fd_receive(loan->socket_fd, text, sizeof text - 1, ret_fds);
    if (size < 0)
        return err_set(err, size, "receive a volume from the daemon: %s", strerror(-size));
    if (ret_budget_bytes)
        *ret_budget_bytes =
            json_get_int(json_parse_or_null(&arena, text), "budgetBytes", INT64_MAX);
    pace.watched_fd = size ? loan->socket_fd : 0;
    return size > 0;
}

int loan_end(struct loan *loan, int r, struct json **ret_result, struct err *err)
{
    bool was_recalled = poll(&(struct pollfd){loan->socket_fd, POLLRDHUP, 0}, 1, 0) > 0;
    pace.watched_fd = 0;
    if (r >= 0)
        fd_send(loan->socket_fd, "done", strlen("done"), NULL, 0);
    else
        shutdown(loan->control_fd, SHUT_WR);
    fd_close(&loan->socket_fd);

    struct err answer;
    const struct control_request request = {.silence_ms = SILENCE_MS};
    int outcome = control_finish(loan->control_fd, loan->session->socket, &request,
                                 &loan->session->arena, ret_result, &answer);
    fd_close(&loan->control_fd);
    if (outcome == 0 || (r < 0 && !was_recalled))
        return r < 0 ? r : 0;
    *err = answer;
    return err_code(err);
}
