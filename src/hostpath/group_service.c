// The GroupController service.
#include "base/str.h"
#include "hostpath/services.h"
#include "volume/group.h"

static void group_controller_get_capabilities(struct csi_call *call)
{
    csi_v1_group_controller_service_capability_rpc_type_t type =
        CSI_V1_GROUP_CONTROLLER_SERVICE_CAPABILITY_RPC_TYPE_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT;
    csi_v1_group_controller_service_capability_t capability = {
        &(csi_v1_group_controller_service_capability_rpc_t){&type}};
    csi_reply(call, &(csi_v1_group_controller_get_capabilities_response_t){1, &capability});
}

static const char **vector_of(struct arena *arena, char **strings, size_t count)
{
    const char **vector = arena_alloc(arena, (count + 1) * sizeof *vector);
    for (size_t i = 0; i < count; i++)
        vector[i] = strings[i];
    return vector;
}

// NULL once it has failed the call.
static csi_v1_volume_group_snapshot_t *describe(struct csi_call *call, const char *id)
{
    struct arena *arena = &call->arena;
    const struct record **members = group_members(call->context, id, arena);
    struct err err;
    if (group_check_whole(members, &err) < 0) {
        hostpath_fail(call, &err);
        return NULL;
    }
    pb_size_t count = (pb_size_t)members[0]->group_size;
    csi_v1_snapshot_t *snapshots = arena_alloc(arena, count * sizeof *snapshots);
    for (size_t i = 0; i < count; i++)
        snapshots[i] = *hostpath_describe_snapshot(arena, members[i]);
    return CSI_BOX(arena, csi_v1_volume_group_snapshot_t, .group_snapshot_id = (char *)id,
                   .snapshots_count = count, .snapshots = snapshots,
                   .creation_time = snapshots->creation_time,
                   .ready_to_use = snapshots->ready_to_use);
}

static void on_created(void *context, const struct record *record, const struct err *err)
{
    (void)record;
    struct csi_call *call = context;
    if (err) {
        hostpath_fail(call, err);
        return;
    }
    const csi_v1_create_volume_group_snapshot_request_t *request = call->request;
    csi_v1_volume_group_snapshot_t *group = describe(
        call, snapshot_id_for(&call->arena, request->name, volumes_store_id(call->context)));
    if (group)
        csi_reply(call, &(csi_v1_create_volume_group_snapshot_response_t){group});
}

static void create_volume_group_snapshot(struct csi_call *call)
{
    const csi_v1_create_volume_group_snapshot_request_t *request = call->request;
    if (!csi_require(call, !str_empty(request->name), "name") ||
        !csi_require(call, request->source_volume_ids_count > 0, "source_volume_ids"))
        return;
    struct json *parameters = CSI_MAP(&call->arena, request, parameters);
    const struct group_spec spec = {
        .name = request->name,
        .volume_ids =
            vector_of(&call->arena, request->source_volume_ids, request->source_volume_ids_count),
        .parameters = parameters,
        .owner = hostpath_take_owner(&call->arena, parameters, "volumegroupsnapshot/")};
    group_create(call->context, &spec, (struct volume_waiter){on_created, call});
}

// The ids of the members that the store has. A caller that lists members must list all of those,
// and no snapshot outside the group. NULL once it has failed the call.
static const char **check_members(struct csi_call *call, const char *group_id, char **listed_ids,
                                  size_t listed_count)
{
    if (!csi_require(call, !str_empty(group_id), "group_snapshot_id"))
        return NULL;
    struct err err;
    if (volumes_refuse_unreadable(call->context, ITEM_SNAPSHOT, group_id, &err) < 0) {
        hostpath_fail(call, &err);
        return NULL;
    }
    const char **listed = vector_of(&call->arena, listed_ids, listed_count);
    const char **ids =
        records_ids(&call->arena, group_members(call->context, group_id, &call->arena));
    bool matches = true;
    for (const char **id = ids; *id; id++)
        matches &= listed_count == 0 || strv_contains(listed, *id);
    for (const char **id = listed; *ids && *id; id++)
        matches &= strv_contains(ids, *id) || !volumes_find(call->context, ITEM_SNAPSHOT, *id);
    if (matches)
        return ids;
    csi_fail(call, GRPC_INVALID_ARGUMENT, "snapshot_ids are not the members of group snapshot %s",
             group_id);
    return NULL;
}

static void delete_volume_group_snapshot(struct csi_call *call)
{
    const csi_v1_delete_volume_group_snapshot_request_t *request = call->request;
    const char **ids = check_members(call, request->group_snapshot_id, request->snapshot_ids,
                                     request->snapshot_ids_count);
    if (ids && *ids)
        snapshots_delete_undoably(call->context, ids, hostpath_empty_reply(call));
    else if (ids)
        csi_reply(call, NULL);
}

static void get_volume_group_snapshot(struct csi_call *call)
{
    const csi_v1_get_volume_group_snapshot_request_t *request = call->request;
    if (!check_members(call, request->group_snapshot_id, request->snapshot_ids,
                       request->snapshot_ids_count))
        return;
    csi_v1_volume_group_snapshot_t *group = describe(call, request->group_snapshot_id);
    if (group)
        csi_reply(call, &(csi_v1_get_volume_group_snapshot_response_t){group});
}

const struct csi_method hostpath_group_methods[] = {
    CSI_METHOD("GroupController/GroupControllerGetCapabilities", group_controller_get_capabilities),
    CSI_METHOD("GroupController/CreateVolumeGroupSnapshot", create_volume_group_snapshot),
    CSI_METHOD("GroupController/DeleteVolumeGroupSnapshot", delete_volume_group_snapshot),
    CSI_METHOD("GroupController/GetVolumeGroupSnapshot", get_volume_group_snapshot),
    {0},
};
