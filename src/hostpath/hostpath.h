// The hostpath CSI driver: its socket, its registration with the kubelet, and the mapping of CSI
// calls to volume operations. Needs no API server.
#pragma once

#include "volume/volume.h"

struct hostpath;

// Serves KUBELET_DIR/plugins/DRIVER/csi.sock, making the directories it needs, before it returns.
// `node_name` is borrowed.
int hostpath_start(uv_loop_t *loop, struct volumes *volumes, const char *kubelet_dir,
                   const char *node_name, struct hostpath **ret, struct err *err);
// Whether the kubelet has accepted the driver. *ret_refusal is its last complaint, or NULL.
bool hostpath_registered(const struct hostpath *hostpath, const char **ret_refusal);
// Closes and removes the sockets. The memory goes when the last call in flight has completed.
void hostpath_stop(struct hostpath *hostpath);
