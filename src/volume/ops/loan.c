#include "volume/ops/loan.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/fd_passing.h"
#include "base/str.h"

enum { LOOK_EVERY_MS = 100, LET_GO_MS = 5000 };

static bool hears(int socket_fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){socket_fd, events, 0}, 1, timeout_ms) > 0;
}

int loan_send(int socket_fd, int data_fd, int live_fd, int64_t budget_bytes, struct err *err)
{
    auto_free char *text = xprintf("{\"budgetBytes\":%" PRId64 "}", budget_bytes);
    hears(socket_fd, POLLOUT, LET_GO_MS);
    int r = fd_send(socket_fd, text, strlen(text), (int[]){data_fd, live_fd},
                    data_fd < 0   ? 0
                    : live_fd < 0 ? 1
                                  : 2);
    return r < 0 ? err_set(err, -ECANCELED, "hand over its data: %s", strerror(-r)) : 0;
}

// A borrower that is stopped or hangs must not keep a filesystem from the pod that needs it.
static void recall(const struct operation *operation, int socket_fd)
{
    struct ucred borrower;
    shutdown(socket_fd, SHUT_WR);
    if (!hears(socket_fd, POLLRDHUP, LET_GO_MS) && operation->lost_to_mount &&
        getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &borrower, &(socklen_t){sizeof borrower}) ==
            0 &&
        borrower.pid > 1 && kill(borrower.pid, SIGKILL) == 0)
        hears(socket_fd, POLLRDHUP, LET_GO_MS);
}

int loan_await_return(struct operation *operation, int socket_fd, struct err *err)
{
    char answer[8] = "";
    while (!hears(socket_fd, POLLIN, LOOK_EVERY_MS) && !operation->cancel)
        continue;
    if (recv(socket_fd, answer, sizeof answer - 1, MSG_DONTWAIT) > 0 && str_eq(answer, "done"))
        return 0;
    recall(operation, socket_fd);
    return err_set(err, -ECANCELED, "%s",
                   operation->lost_to_mount
                       ? "a pod was started or stopped while its image was read in place; try again"
                       : "cancelled");
}
