#include "csi/server.h"

#include "base/file.h"
#include "base/version.h"
#include "csi/registration.h"

struct csi_server {
    struct csi_driver driver;
    struct grpc_server *grpc;
    struct registration *registration;
};

static void get_plugin_info(struct csi_call *call)
{
    const struct csi_driver *driver = call->context;
    csi_reply(call, &(csi_v1_get_plugin_info_response_t){.name = (char *)driver->name,
                                                         .vendor_version = ORLOP_VERSION});
}

static csi_v1_plugin_capability_t service(struct arena *arena,
                                          csi_v1_plugin_capability_service_type_t type)
{
    return (csi_v1_plugin_capability_t){.service =
                                            CSI_BOX(arena, csi_v1_plugin_capability_service_t,
                                                    .type = csi_box(arena, &type, sizeof type))};
}

static void get_plugin_capabilities(struct csi_call *call)
{
    const struct csi_driver *driver = call->context;
    csi_v1_plugin_capability_volume_expansion_type_t online =
        CSI_V1_PLUGIN_CAPABILITY_VOLUME_EXPANSION_TYPE_ONLINE;
    csi_v1_plugin_capability_volume_expansion_t expansion = {.type = &online};
    csi_v1_plugin_capability_t list[4];
    pb_size_t count = 0;
    if (driver->topology_key)
        list[count++] = service(
            &call->arena, CSI_V1_PLUGIN_CAPABILITY_SERVICE_TYPE_VOLUME_ACCESSIBILITY_CONSTRAINTS);
    if (driver->controller_capabilities) {
        list[count++] =
            service(&call->arena, CSI_V1_PLUGIN_CAPABILITY_SERVICE_TYPE_CONTROLLER_SERVICE);
        list[count++] =
            service(&call->arena, CSI_V1_PLUGIN_CAPABILITY_SERVICE_TYPE_GROUP_CONTROLLER_SERVICE);
        list[count++] = (csi_v1_plugin_capability_t){.volume_expansion = &expansion};
    }
    csi_reply(call, &(csi_v1_get_plugin_capabilities_response_t){count, list});
}

static void probe(struct csi_call *call)
{
    csi_reply(call, &(csi_v1_probe_response_t){.ready = &(csi_v1_bool_value_t){&(bool){true}}});
}

static void controller_get_capabilities(struct csi_call *call)
{
    const struct csi_driver *driver = call->context;
    const csi_v1_controller_service_capability_rpc_type_t *types = driver->controller_capabilities;
    pb_size_t count = 0;
    while (types && types[count])
        count++;
    csi_v1_controller_service_capability_t *list = arena_alloc(&call->arena, count * sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i].rpc = CSI_BOX(&call->arena, csi_v1_controller_service_capability_rpc_t,
                              .type = (void *)&types[i]);
    csi_reply(call, &(csi_v1_controller_get_capabilities_response_t){count, list});
}

static void node_get_capabilities(struct csi_call *call)
{
    const struct csi_driver *driver = call->context;
    const csi_v1_node_service_capability_rpc_type_t *types = driver->node_capabilities;
    pb_size_t count = 0;
    while (types && types[count])
        count++;
    csi_v1_node_service_capability_t *list = arena_alloc(&call->arena, count * sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i].rpc =
            CSI_BOX(&call->arena, csi_v1_node_service_capability_rpc_t, .type = (void *)&types[i]);
    csi_reply(call, &(csi_v1_node_get_capabilities_response_t){count, list});
}

static void node_get_info(struct csi_call *call)
{
    const struct csi_driver *driver = call->context;
    csi_v1_node_get_info_response_t response = {.node_id = (char *)driver->node_id};
    if (driver->topology_key)
        response.accessible_topology =
            csi_topology(&call->arena, driver->topology_key, driver->topology_value);
    csi_reply(call, &response);
}

static const struct csi_method describing_methods[] = {
    CSI_METHOD("Identity/GetPluginInfo", get_plugin_info),
    CSI_METHOD("Identity/GetPluginCapabilities", get_plugin_capabilities),
    CSI_METHOD("Identity/Probe", probe),
    CSI_METHOD("Controller/ControllerGetCapabilities", controller_get_capabilities),
    CSI_METHOD("Node/NodeGetCapabilities", node_get_capabilities),
    CSI_METHOD("Node/NodeGetInfo", node_get_info),
    {0},
};

static void on_call(void *context, struct grpc_call *call, const char *path, const void *request,
                    size_t size)
{
    struct csi_driver *driver = context;
    const struct csi_method *method = csi_method_find(describing_methods, path);
    void (*gate)(struct csi_call * call) = method ? NULL : driver->gate;
    for (size_t i = 0; !method && driver->method_tables[i]; i++) {
        method = csi_method_find(driver->method_tables[i], path);
        context = driver->context;
    }
    csi_dispatch(method, gate, context, call, request, size);
}

static int serve(struct csi_server *server, uv_loop_t *loop, const char *kubelet_dir,
                 struct err *err)
{
    auto_free char *directory = xprintf("%s/plugins/%s", kubelet_dir, server->driver.name);
    if (dir_make_all(directory, 0750, err) < 0)
        return err_code(err);
    // The kubelet dials this path from its own working directory.
    auto_free char *absolute = realpath(directory, NULL);
    if (!absolute)
        return err_sys(err, "resolve %s", directory);
    auto_free char *endpoint = xprintf("%s/csi.sock", absolute);
    if (grpc_server_start(loop, endpoint, on_call, &server->driver, &server->grpc, err) < 0)
        return err_code(err);
    return registration_start(loop, kubelet_dir, server->driver.name, endpoint,
                              &server->registration, err);
}

int csi_server_start(uv_loop_t *loop, const char *kubelet_dir, const struct csi_driver *driver,
                     struct csi_server **ret, struct err *err)
{
    struct csi_server *server = xmalloc(sizeof *server);
    *server = (struct csi_server){.driver = *driver};
    if (serve(server, loop, kubelet_dir, err) < 0) {
        csi_server_stop(server);
        return err_wrap(err, "serve driver %s", driver->name);
    }
    *ret = server;
    return 0;
}

bool csi_server_registered(const struct csi_server *server, const char **ret_refusal)
{
    return registration_accepted(server->registration, ret_refusal);
}

void csi_server_stop(struct csi_server *server)
{
    if (!server)
        return;
    registration_stop(server->registration);
    grpc_server_stop(server->grpc);
    free(server);
}
