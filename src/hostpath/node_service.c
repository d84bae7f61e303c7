// The Node service: mounts and their statistics.
#include "base/str.h"
#include "hostpath/services.h"

// The part of a spec that staging and publishing share. False once it has failed the call.
static bool read_capability(struct csi_call *call, const csi_v1_volume_capability_t *capability,
                            struct mount_spec *spec)
{
    struct hostpath_access access;
    struct err err = {0};
    if (hostpath_read_access(&call->arena, capability, &access, &err) < 0) {
        hostpath_fail(call, &err);
        return false;
    }
    spec->block = access.block;
    spec->read_only = access.read_only;
    spec->single_target = access.single_target;
    spec->options = access.mount_options;
    return true;
}

static void node_stage_volume(struct csi_call *call)
{
    const csi_v1_node_stage_volume_request_t *request = call->request;
    struct mount_spec spec = {.volume_id = request->volume_id,
                              .staging_path = request->staging_target_path};
    if (csi_require(call, !str_empty(spec.volume_id), "volume_id") &&
        csi_require_path(call, spec.staging_path, "staging_target_path") &&
        read_capability(call, request->volume_capability, &spec))
        volume_stage(call->context, &spec, hostpath_empty_reply(call));
}

static void node_unstage_volume(struct csi_call *call)
{
    const csi_v1_node_unstage_volume_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->volume_id), "volume_id") &&
        csi_require_path(call, request->staging_target_path, "staging_target_path"))
        volume_unstage(call->context, request->volume_id, request->staging_target_path,
                       hostpath_empty_reply(call));
}

// The kubelet's own keys stay behind; one of them may hold service account tokens.
static struct json *authors_attributes(struct arena *arena, const struct json *context)
{
    struct json *attributes = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (member, context) {
        if (str_after(member->key, CSI_KEY_PREFIX))
            continue;
        struct json *copy = json_copy(arena, member);
        copy->key = member->key;
        json_append(attributes, copy);
    }
    return attributes;
}

static void node_publish_volume(struct csi_call *call)
{
    const csi_v1_node_publish_volume_request_t *request = call->request;
    struct mount_spec spec = {.volume_id = request->volume_id, .target_path = request->target_path};
    if (!csi_require(call, !str_empty(spec.volume_id), "volume_id") ||
        !csi_require_path(call, spec.target_path, "target_path") ||
        !read_capability(call, request->volume_capability, &spec))
        return;
    spec.pod_is_reader = CSI_VALUE(request->readonly);
    spec.read_only |= spec.pod_is_reader;

    const struct json *context = CSI_MAP(&call->arena, request, volume_context);
    spec.pod = (struct record_owner){.namespace = csi_map_added(context, "pod.namespace"),
                                     .name = csi_map_added(context, "pod.name"),
                                     .uid = csi_map_added(context, "pod.uid")};
    if (str_eq(csi_map_added(context, "ephemeral"), "true")) {
        const csi_v1_volume_capability_mount_volume_t *mount = request->volume_capability->mount;
        spec.inline_attributes = authors_attributes(&call->arena, context);
        spec.inline_fs_type = mount ? str_or(mount->fs_type, NULL) : NULL;
    } else if (str_empty(request->staging_target_path)) {
        csi_fail(call, GRPC_FAILED_PRECONDITION,
                 "stage volume %s first, and send staging_target_path", spec.volume_id);
        return;
    } else {
        spec.staging_path = request->staging_target_path;
        if (!csi_require_path(call, spec.staging_path, "staging_target_path"))
            return;
    }
    volume_publish(call->context, &spec, hostpath_empty_reply(call));
}

static void node_unpublish_volume(struct csi_call *call)
{
    const csi_v1_node_unpublish_volume_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->volume_id), "volume_id") &&
        csi_require_path(call, request->target_path, "target_path"))
        volume_unpublish(call->context, request->volume_id, request->target_path,
                         hostpath_empty_reply(call));
}

static void on_measured(void *context, const struct volume_usage *measured, const struct err *err)
{
    if (err) {
        hostpath_fail(context, err);
        return;
    }
    struct volume_usage usage = *measured;
    csi_v1_volume_usage_t rows[] = {
        {&usage.available_bytes, &usage.total_bytes, &usage.used_bytes,
         &(csi_v1_volume_usage_unit_t){CSI_V1_VOLUME_USAGE_UNIT_BYTES}},
        {&usage.available_inodes, &usage.total_inodes, &usage.used_inodes,
         &(csi_v1_volume_usage_unit_t){CSI_V1_VOLUME_USAGE_UNIT_INODES}},
    };
    csi_v1_volume_condition_t condition = {
        .abnormal = &(bool){usage.problem[0]},
        .message = (char *)str_or(usage.problem, "the volume is healthy"),
    };
    csi_reply(context, &(csi_v1_node_get_volume_stats_response_t){
                           .usage = rows,
                           .usage_count = usage.total_inodes || usage.used_inodes ? 2 : 1,
                           .volume_condition = &condition,
                       });
}

static void node_get_volume_stats(struct csi_call *call)
{
    const csi_v1_node_get_volume_stats_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->volume_id), "volume_id") &&
        csi_require(call, !str_empty(request->volume_path), "volume_path"))
        volume_measure(call->context, request->volume_id, request->volume_path, on_measured, call);
}

const char *hostpath_mounted_volume(const struct csi_call *call)
{
    void (*handle)(struct csi_call * call) = call->method->handle;
    if (handle == node_stage_volume)
        return ((const csi_v1_node_stage_volume_request_t *)call->request)->volume_id;
    if (handle == node_unstage_volume)
        return ((const csi_v1_node_unstage_volume_request_t *)call->request)->volume_id;
    if (handle == node_publish_volume)
        return ((const csi_v1_node_publish_volume_request_t *)call->request)->volume_id;
    if (handle == node_unpublish_volume)
        return ((const csi_v1_node_unpublish_volume_request_t *)call->request)->volume_id;
    return NULL;
}

const struct csi_method hostpath_node_methods[] = {
    CSI_METHOD("Node/NodeStageVolume", node_stage_volume),
    CSI_METHOD("Node/NodeUnstageVolume", node_unstage_volume),
    CSI_METHOD("Node/NodePublishVolume", node_publish_volume),
    CSI_METHOD("Node/NodeUnpublishVolume", node_unpublish_volume),
    CSI_METHOD("Node/NodeGetVolumeStats", node_get_volume_stats),
    {0},
};
