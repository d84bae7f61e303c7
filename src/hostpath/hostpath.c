#include "hostpath/hostpath.h"

#include "base/names.h"
#include "hostpath/services.h"
#include "volume/inline_volume.h"

struct hostpath {
    struct csi_server *server;
};

static const csi_v1_controller_service_capability_rpc_type_t controller_capabilities[] = {
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_CREATE_DELETE_VOLUME,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_LIST_VOLUMES,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_GET_CAPACITY,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_CREATE_DELETE_SNAPSHOT,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_LIST_SNAPSHOTS,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_CLONE_VOLUME,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_EXPAND_VOLUME,
    CSI_V1_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_SINGLE_NODE_MULTI_WRITER,
    0,
};

// No EXPAND_VOLUME: the Controller service's expansion does the whole job.
static const csi_v1_node_service_capability_rpc_type_t node_capabilities[] = {
    CSI_V1_NODE_SERVICE_CAPABILITY_RPC_TYPE_STAGE_UNSTAGE_VOLUME,
    CSI_V1_NODE_SERVICE_CAPABILITY_RPC_TYPE_GET_VOLUME_STATS,
    CSI_V1_NODE_SERVICE_CAPABILITY_RPC_TYPE_VOLUME_CONDITION,
    CSI_V1_NODE_SERVICE_CAPABILITY_RPC_TYPE_SINGLE_NODE_MULTI_WRITER,
    0,
};

static const struct csi_method *const method_tables[] = {
    hostpath_node_methods, hostpath_volume_methods, hostpath_snapshot_methods,
    hostpath_group_methods, NULL};

int hostpath_start(uv_loop_t *loop, struct volumes *volumes, const char *kubelet_dir,
                   const char *node_name, struct hostpath **ret, struct err *err)
{
    struct hostpath *hostpath = xzalloc(sizeof *hostpath);
    inline_volumes_set_kubelet_dir(volumes, kubelet_dir);
    const struct csi_driver driver = {
        .name = HOSTPATH_DRIVER,
        .node_id = node_name,
        .topology_key = HOSTPATH_TOPOLOGY_KEY,
        .topology_value = volumes_store_id(volumes),
        .controller_capabilities = controller_capabilities,
        .node_capabilities = node_capabilities,
        .method_tables = method_tables,
        .context = volumes,
    };
    if (csi_server_start(loop, kubelet_dir, &driver, &hostpath->server, err) < 0) {
        hostpath_stop(hostpath);
        return err_code(err);
    }
    *ret = hostpath;
    return 0;
}

bool hostpath_registered(const struct hostpath *hostpath, const char **ret_refusal)
{
    return csi_server_registered(hostpath->server, ret_refusal);
}

void hostpath_stop(struct hostpath *hostpath)
{
    csi_server_stop(hostpath->server);
    free(hostpath);
}
