// One CSI driver on this node: its socket and its registration. The calls that merely describe
// the driver are answered here; the driver's own tables serve the rest.
#pragma once

#include "csi/call.h"
#include "csi/fields.h"

// Everything that it points to must last until csi_server_stop.
struct csi_driver {
    const char *name, *node_id;
    const char *topology_key, *topology_value; // NULL for a driver without topology
    // Each list ends with 0. A driver with no Controller service leaves that one NULL, and has no
    // GroupController service either.
    const csi_v1_controller_service_capability_rpc_type_t *controller_capabilities;
    const csi_v1_node_service_capability_rpc_type_t *node_capabilities;
    const struct csi_method *const *method_tables; // NULL-terminated
    void (*gate)(struct csi_call *call); // of their calls, as for csi_dispatch; may be NULL
    void *context;                       // of their calls
};

struct csi_server;

// Serves KUBELET_DIR/plugins/NAME/csi.sock, making the directories it needs, before it returns.
int csi_server_start(uv_loop_t *loop, const char *kubelet_dir, const struct csi_driver *driver,
                     struct csi_server **ret, struct err *err);
// Whether the kubelet has accepted the driver. *ret_refusal is its last complaint, or NULL.
bool csi_server_registered(const struct csi_server *server, const char **ret_refusal);
// Removes both sockets. Calls in flight must still be answered. Takes NULL.
void csi_server_stop(struct csi_server *server);
