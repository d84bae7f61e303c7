// Offers a CSI driver to the kubelet, through a socket in the folder that the kubelet watches.
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/err.h"

struct registration;

// `endpoint` is the driver's own socket, which must be served already. The strings are copied.
int registration_start(uv_loop_t *loop, const char *kubelet_dir, const char *driver,
                       const char *endpoint, struct registration **ret, struct err *err);
// Whether the kubelet's last word was acceptance. *ret_refusal is its complaint, or NULL.
bool registration_accepted(const struct registration *registration, const char **ret_refusal);
// Removes the socket, at which the kubelet drops the driver. Takes NULL.
void registration_stop(struct registration *registration);
