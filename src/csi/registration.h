// Offers a CSI driver to the kubelet, through a socket in the directory that the kubelet watches.
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/err.h"

struct registration;

// `endpoint` is the driver's own socket, which must be served already. The strings are copied.
int registration_start(uv_loop_t *loop, const char *kubelet_dir, const char *driver,
                       const char *endpoint, struct registration **ret, struct err *err);
// Whether the kubelet accepted the driver in its last status call. *ret_refusal is the error that
// it gave, or NULL.
bool registration_accepted(const struct registration *registration, const char **ret_refusal);
// Removes the socket, which makes the kubelet deregister the driver. Takes NULL.
void registration_stop(struct registration *registration);
