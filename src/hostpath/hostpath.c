#include "hostpath/hostpath.h"

#include "base/names.h"
#include "hostpath/services.h"
#include "volume/inline_volume.h"
#include "volume/loading.h"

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

static void resume(void *call);

// With only a part of the records, a list would be short, and a deletion would find nothing to do.
static void serve_when_loaded(struct csi_call *call)
{
    const char *mounted_id = hostpath_mounted_volume(call);
    if (volumes_can_serve(call->context, mounted_id))
        call->method->handle(call);
    else if (volumes_are_loading(call->context))
        volumes_await_loading(call->context, mounted_id, resume, call);
    else
        csi_fail(call, GRPC_UNAVAILABLE, "Orlop is shutting down");
}

static void resume(void *call)
{
    serve_when_loaded(call);
}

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
        .gate = serve_when_loaded,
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
