// Answers GET of /metrics, and of a pod's probes /healthz and /readyz, in plain HTTP/1.1, one
// request on each connection. Belongs to the loop.
#pragma once

#include "daemon/rpc/admin.h"

struct metrics_server;

// `address` has passed config_parse_address. One that cannot be had must not keep volumes from
// pods: it is tried again, and meanwhile admin->metrics_problem says why.
struct metrics_server *metrics_server_start(uv_loop_t *loop, struct admin *admin,
                                            const char *address);
void metrics_server_stop(struct metrics_server *server);
// Once the loop has run dry.
void metrics_server_free(struct metrics_server *server);
