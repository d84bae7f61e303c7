// The driver's two calls. The context of each is the struct shares.
#include "base/str.h"
#include "host/mount/mount.h"
#include "share/mounts.h"
#include "share/publish_check.h"
#include "share/target.h"

// Lives in its call's arena.
struct publication {
    struct target_lookup lookup;
    struct publish_check check;
    struct share_use use;
};

static void fail_with(struct csi_call *call, const struct err *err)
{
    csi_fail(call, err->code == -EINVAL ? GRPC_INVALID_ARGUMENT : GRPC_INTERNAL, "%s", err->msg);
}

// False once it has failed the call.
static bool require_idle(struct csi_call *call, const char *target)
{
    const struct shares *shares = call->context;
    const struct share_mount *mount = mounts_find(shares, target);
    bool busy = mount && (mount->publishing || mount->unpublishing);
    LIST_FOREACH (struct publish_check, publish_check, &shares->publish_checks)
        busy |= str_eq(publish_check->target, target);
    if (busy)
        target_refuse_as_busy(call, target);
    return !busy;
}

static void on_checked(struct publish_check *check, enum publish_check_step step,
                       enum grpc_code code, const char *message)
{
    struct publication *publication = CONTAINER_OF(check, struct publication, check);
    struct csi_call *call = publication->lookup.call;
    const csi_v1_node_publish_volume_request_t *request = call->request;
    publish_check_end(check);
    if (step != PUBLISH_CHECK_PASSED)
        csi_fail(call, code, "%s", message);
    else if (!CSI_VALUE(request->readonly))
        csi_fail(call, GRPC_INVALID_ARGUMENT,
                 "a share can only be read; set readOnly: true on the pod's csi volume");
    else
        mounts_publish(check->shares, check->target, &publication->use, call);
}

// Why no share can be mounted on this node now, or NULL.
static const char *obstacle(const struct shares *shares)
{
    if (shares->options.require_init_mount_namespace &&
        mount_namespace_is_init(&(struct err){0}) == 0)
        return "Orlop runs in a mount namespace of its own, so pods would not see its mounts; "
               "remove ProtectSystem, PrivateTmp and the like from its unit";
    return gate_obstacle(&shares->gate);
}

static void publish_at_target(struct target_lookup *lookup)
{
    struct publication *publication = CONTAINER_OF(lookup, struct publication, lookup);
    struct csi_call *call = lookup->call;
    const char *unavailable = obstacle(call->context);
    if (!lookup->target) {
        fail_with(call, &lookup->err);
    } else if (unavailable) {
        csi_fail(call, GRPC_FAILED_PRECONDITION, "%s", unavailable);
    } else if (require_idle(call, lookup->target)) {
        publication->check = (struct publish_check){.shares = call->context,
                                                    .target = lookup->target,
                                                    .done = on_checked,
                                                    .review.user = publication->use.user};
        publish_check_start(&publication->check);
    }
}

static void node_publish_volume(struct csi_call *call)
{
    const csi_v1_node_publish_volume_request_t *request = call->request;
    const csi_v1_volume_capability_t *capability = request->volume_capability;
    if (!csi_require(call, capability, "volume_capability") ||
        !csi_require(call, !str_empty(request->volume_id), "volume_id") ||
        !csi_require_path(call, request->target_path, "target_path") ||
        !csi_require(call, request->volume_context_count, "volume_context") ||
        !csi_require(call, capability->mount && !capability->block,
                     "mount access: a share cannot be a block device"))
        return;

    struct publication *publication = ARENA_NEW(&call->arena, struct publication);
    const struct json *attributes = CSI_MAP(&call->arena, request, volume_context);
    struct err err = {0};
    if (share_use_from_attributes(attributes, &publication->use, &err) < 0)
        fail_with(call, &err);
    else
        target_look_up(&publication->lookup, call, request->target_path, publish_at_target);
}

static void unpublish_at_target(struct target_lookup *lookup)
{
    struct csi_call *call = lookup->call;
    if (!lookup->target && lookup->err.code == -ENOENT)
        csi_reply(call, NULL);
    else if (!lookup->target)
        fail_with(call, &lookup->err);
    else if (require_idle(call, lookup->target))
        mounts_unpublish(call->context, lookup->target, call);
}

static void node_unpublish_volume(struct csi_call *call)
{
    const csi_v1_node_unpublish_volume_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->volume_id), "volume_id") &&
        csi_require_path(call, request->target_path, "target_path"))
        target_look_up(ARENA_NEW(&call->arena, struct target_lookup), call, request->target_path,
                       unpublish_at_target);
}

const struct csi_method share_node_methods[] = {
    CSI_METHOD("Node/NodePublishVolume", node_publish_volume),
    CSI_METHOD("Node/NodeUnpublishVolume", node_unpublish_volume),
    {0},
};
