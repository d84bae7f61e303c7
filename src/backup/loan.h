// Borrowing volumes' data from the daemon, as descriptors; docs/control-protocol.md describes how.
#pragma once

#include "backup/session.h"
#include "base/fd_passing.h"

struct loan {
    struct session *session;
    int control_fd, socket_fd;
};

int loan_begin(struct loan *loan, struct session *session, const char *method,
               const struct json *params, struct err *err);
// Waits for the next volume. Returns 1, or 0 if the daemon lends no more. From then on the work is
// cancelled if the daemon takes the volume back. `ret_budget_bytes` may be NULL.
int loan_receive(struct loan *loan, int ret_fds[FD_PASSING_MOST], int64_t *ret_budget_bytes,
                 struct err *err);
// After every loan_begin that succeeded, once the descriptors are closed. `r` is the result of the
// work, with its error in `err`. Only success here shows that the data was whole all the while.
// `ret_result` lives in the session's arena.
int loan_end(struct loan *loan, int r, struct json **ret_result, struct err *err);
