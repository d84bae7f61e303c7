// A TCP connection for sequential code, plain at first and with TLS if that is started.
#pragma once

#include <sys/types.h>

#include "net/tls/credentials.h"

struct blocking_socket;

// Called several times a second while the connection waits. Its failure ends the wait.
typedef int blocking_check_fn(struct err *err);

int blocking_socket_connect(const char *host, const char *port, blocking_check_fn *check,
                            struct blocking_socket **ret, struct err *err);
// For HTTP/1.1. Borrows both. Nothing that is sent afterwards leaves before the server is verified.
// The errors are those of tls.h.
int blocking_socket_start_tls(struct blocking_socket *socket, const char *host,
                              const struct credentials *credentials, struct err *err);
// These two give -ETIMEDOUT once no byte has moved for two minutes.
int blocking_socket_send(struct blocking_socket *socket, const void *bytes, size_t size,
                         struct err *err);
// The bytes last until the next call. -ECONNRESET at the end of the stream.
ssize_t blocking_socket_receive(struct blocking_socket *socket, const char **ret_bytes,
                                struct err *err);
// Takes NULL.
void blocking_socket_close(struct blocking_socket *socket);
