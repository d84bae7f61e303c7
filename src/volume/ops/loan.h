// Lending data to the process at the other end of a socket; docs/control-protocol.md describes the
// messages. On a worker.
#pragma once

#include "volume/operation.h"

// One volume's descriptors, of which the negative ones are left out. `budget_bytes` is what the
// borrower may write.
int loan_send(int socket_fd, int data_fd, int live_fd, int64_t budget_bytes, struct err *err);
// Sleeps until the borrower has finished. -ECANCELED if it has given up, or if the operation is
// cancelled; the borrower is then told, and has a few seconds to let go.
int loan_await_return(struct operation *operation, int socket_fd, struct err *err);
