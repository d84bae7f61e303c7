// The driver's two calls. The context of each is the struct shares.
#include <libgen.h>

#include "base/str.h"
#include "host/mount/mount.h"
#include "host/mount/mount_table.h"
#include "share/mounts.h"
#include "share/publish_check.h"

// Lives in its call's arena.
struct publication {
    struct publish_check publish_check;
    struct csi_call *call;
    struct share_use use;
};

// Spells the target as the mount table would. -ENOENT if its folder does not exist.
static int resolve_target(struct csi_call *call, const char *path, const char **ret,
                          struct err *err)
{
    struct arena *arena = &call->arena;
    const struct shares *shares = call->context;
    const char *name = basename(arena_strdup(arena, path));
    auto_free char *parent = realpath(dirname(arena_strdup(arena, path)), NULL);
    if (!parent)
        return err_sys(err, "find the folder of %s", path);
    // A restarted daemon would look nowhere else for its mounts.
    const char *root = mounts_root(shares, arena);
    if (!root || !path_is_within(parent, root) || str_eq(name, ".") || str_eq(name, ".."))
        return err_set(err, -EINVAL, "%s is not within %s/pods; correct Orlop's kubeletDir", path,
                       shares->options.kubelet_dir);
    *ret = arena_printf(arena, "%s/%s", parent, name);
    return 0;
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
        csi_fail(call, GRPC_ABORTED, "another call for %s is in progress", target);
    return !busy;
}

static void on_checked(struct publish_check *publish_check, enum publish_check_step step,
                       enum grpc_code code, const char *message)
{
    struct publication *publication =
        CONTAINER_OF(publish_check, struct publication, publish_check);
    struct csi_call *call = publication->call;
    const csi_v1_node_publish_volume_request_t *request = call->request;
    publish_check_end(publish_check);
    if (step != PUBLISH_CHECK_PASSED)
        csi_fail(call, code, "%s", message);
    else if (!CSI_VALUE(request->readonly))
        csi_fail(call, GRPC_INVALID_ARGUMENT,
                 "a share can only be read; set readOnly: true on the pod's csi volume");
    else
        mounts_publish(publish_check->shares, publish_check->target, &publication->use, call);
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
    struct publish_check *publish_check = &publication->publish_check;
    const struct json *attributes = CSI_MAP(&call->arena, request, volume_context);
    const char *unavailable = obstacle(call->context);
    struct err err = {0};
    if (share_use_from_attributes(attributes, &publication->use, &err) < 0 ||
        resolve_target(call, request->target_path, &publish_check->target, &err) < 0) {
        csi_fail(call, err.code == -EINVAL ? GRPC_INVALID_ARGUMENT : GRPC_INTERNAL, "%s", err.msg);
    } else if (unavailable) {
        csi_fail(call, GRPC_FAILED_PRECONDITION, "%s", unavailable);
    } else if (require_idle(call, publish_check->target)) {
        publication->call = call;
        publish_check->shares = call->context;
        publish_check->done = on_checked;
        publish_check->review.user = publication->use.user;
        publish_check_start(publish_check);
    }
}

static void node_unpublish_volume(struct csi_call *call)
{
    const csi_v1_node_unpublish_volume_request_t *request = call->request;
    const char *target = NULL;
    struct err err = {0};
    if (!csi_require(call, !str_empty(request->volume_id), "volume_id") ||
        !csi_require_path(call, request->target_path, "target_path"))
        return;
    int r = resolve_target(call, request->target_path, &target, &err);
    if (r == -ENOENT)
        csi_reply(call, NULL);
    else if (r < 0)
        csi_fail(call, r == -EINVAL ? GRPC_INVALID_ARGUMENT : GRPC_INTERNAL, "%s", err.msg);
    else if (require_idle(call, target))
        mounts_unpublish(call->context, target, call);
}

const struct csi_method share_node_methods[] = {
    CSI_METHOD("Node/NodePublishVolume", node_publish_volume),
    CSI_METHOD("Node/NodeUnpublishVolume", node_unpublish_volume),
    {0},
};
