// The Controller service's calls on volumes.
#include "base/names.h"
#include "base/str.h"
#include "hostpath/services.h"
#include "volume/backend/size.h"

static csi_v1_volume_t *describe(struct csi_call *call, const struct record *record)
{
    struct arena *arena = &call->arena;
    csi_v1_volume_content_source_t source = {0};
    char *source_id = (char *)record->source_id;
    if (record->source_kind == ITEM_SNAPSHOT)
        source.snapshot = CSI_BOX(arena, csi_v1_volume_content_source_snapshot_source_t, source_id);
    else
        source.volume = CSI_BOX(arena, csi_v1_volume_content_source_volume_source_t, source_id);
    return CSI_BOX(arena, csi_v1_volume_t, .volume_id = (char *)record->id,
                   .capacity_bytes = CSI_BOX(arena, int64_t, record->bytes),
                   .content_source = source_id ? csi_box(arena, &source, sizeof source) : NULL,
                   .accessible_topology_count = 1,
                   .accessible_topology =
                       csi_topology(arena, HOSTPATH_TOPOLOGY_KEY, volumes_store_id(call->context)));
}

static bool includes_this_store(struct csi_call *call, const csi_v1_topology_t *topology)
{
    const struct json *store =
        json_member(CSI_MAP(&call->arena, topology, segments), HOSTPATH_TOPOLOGY_KEY);
    return !store || str_eq(store->text, volumes_store_id(call->context));
}

static bool may_be_here(struct csi_call *call, const csi_v1_topology_requirement_t *requirement)
{
    size_t count = requirement ? requirement->requisite_count : 0;
    for (size_t i = 0; i < count; i++)
        if (includes_this_store(call, &requirement->requisite[i]))
            return true;
    return count == 0;
}

// What one volume must be like to offer all of them. With none, *ret is zeroed.
static int read_accesses(struct arena *arena, const csi_v1_volume_capability_t *capabilities,
                         size_t count, struct hostpath_access *ret, struct err *err)
{
    *ret = (struct hostpath_access){0};
    for (size_t i = 0; i < count; i++) {
        struct hostpath_access access;
        if (hostpath_read_access(arena, &capabilities[i], &access, err) < 0)
            return err_code(err);
        if (i > 0 && access.block != ret->block)
            return err_set(err, -EINVAL, "a volume is either raw block or a filesystem, not both");
        access.fs_type = str_or(access.fs_type, ret->fs_type);
        if (ret->fs_type && !str_eq(access.fs_type, ret->fs_type))
            return err_set(err, -EINVAL, "a volume has only one type of filesystem");
        *ret = access;
    }
    return 0;
}

static int read_range(const csi_v1_capacity_range_t *range, int64_t *ret_required,
                      int64_t *ret_limit, struct err *err)
{
    *ret_required = range ? CSI_VALUE(range->required_bytes) : 0;
    *ret_limit = range ? CSI_VALUE(range->limit_bytes) : 0;
    if (*ret_required < 0 || *ret_limit < 0)
        return err_set(err, -EINVAL, "capacity_range may not be negative");
    if (*ret_limit && *ret_limit < *ret_required)
        return err_set(err, -ERANGE, "limit_bytes is less than required_bytes");
    return 0;
}

static int read_source(const csi_v1_volume_content_source_t *source, struct volume_spec *spec,
                       struct err *err)
{
    if (!source)
        return 0;
    if (source->snapshot && !source->volume) {
        spec->source_kind = ITEM_SNAPSHOT;
        spec->source_id = source->snapshot->snapshot_id;
    } else if (source->volume && !source->snapshot) {
        spec->source_kind = ITEM_VOLUME;
        spec->source_id = source->volume->volume_id;
    }
    if (str_empty(spec->source_id))
        return err_set(err, -EINVAL, "volume_content_source must name one snapshot or one volume");
    return 0;
}

static int read_spec(struct csi_call *call, struct volume_spec *spec, struct err *err)
{
    const csi_v1_create_volume_request_t *request = call->request;
    struct hostpath_access access;
    if (read_accesses(&call->arena, request->volume_capabilities,
                      request->volume_capabilities_count, &access, err) < 0 ||
        read_range(request->capacity_range, &spec->required_bytes, &spec->limit_bytes, err) < 0 ||
        read_source(request->volume_content_source, spec, err) < 0)
        return err_code(err);
    if (request->mutable_parameters_count)
        return err_set(err, -EINVAL, "this driver takes no VolumeAttributesClass; remove it");
    if (!may_be_here(call, request->accessibility_requirements))
        return err_set(err, -ENOSPC, "the required topology excludes this node's store %s",
                       volumes_store_id(call->context));

    struct json *parameters = CSI_MAP(&call->arena, request, parameters);
    spec->name = request->name;
    spec->owner = hostpath_take_owner(&call->arena, parameters, "pvc/");
    spec->parameters = parameters;
    spec->block = access.block;
    spec->fs_type = access.fs_type;
    spec->mount_options = access.mount_options;
    return 0;
}

static void on_created(void *context, const struct record *record, const struct err *err)
{
    if (err)
        hostpath_fail(context, err);
    else
        csi_reply(context, &(csi_v1_create_volume_response_t){describe(context, record)});
}

static void create_volume(struct csi_call *call)
{
    const csi_v1_create_volume_request_t *request = call->request;
    struct volume_spec spec = {0};
    struct err err = {0};
    if (!csi_require(call, !str_empty(request->name), "name") ||
        !csi_require(call, request->volume_capabilities_count, "volume_capabilities"))
        return;
    if (read_spec(call, &spec, &err) < 0)
        hostpath_fail(call, &err);
    else
        volume_create(call->context, &spec, (struct volume_waiter){on_created, call});
}

static void delete_volume(struct csi_call *call)
{
    const csi_v1_delete_volume_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->volume_id), "volume_id"))
        volume_delete_undoably(call->context, request->volume_id, hostpath_empty_reply(call));
}

// NULL once it has failed the call.
static const struct record *find_volume(struct csi_call *call, const char *id)
{
    const struct record *record = volumes_find(call->context, ITEM_VOLUME, id);
    struct err err;
    if (!record && volumes_refuse_unreadable(call->context, ITEM_VOLUME, id, &err) < 0)
        hostpath_fail(call, &err);
    else if (!record)
        csi_fail(call, GRPC_NOT_FOUND, "this node has no volume %s", id);
    return record;
}

static int check_offered(const struct record *record, const struct hostpath_access *access,
                         struct err *err)
{
    if (access->block != record->block)
        return err_set(err, -EINVAL, "the volume is %s",
                       record->block ? "raw block, not a filesystem" : "not raw block");
    if (access->fs_type && record->fs_type && !str_eq(access->fs_type, record->fs_type))
        return err_set(err, -EINVAL, "the volume's filesystem is %s", record->fs_type);
    return 0;
}

static void validate_volume_capabilities(struct csi_call *call)
{
    const csi_v1_validate_volume_capabilities_request_t *request = call->request;
    pb_size_t count = request->volume_capabilities_count;
    if (!csi_require(call, !str_empty(request->volume_id), "volume_id") ||
        !csi_require(call, count, "volume_capabilities"))
        return;
    const struct record *record = find_volume(call, request->volume_id);
    if (!record)
        return;
    csi_v1_validate_volume_capabilities_response_confirmed_t confirmed = {
        count, request->volume_capabilities};
    csi_v1_validate_volume_capabilities_response_t response = {.confirmed = &confirmed};
    struct hostpath_access access;
    struct err err = {0};
    if (read_accesses(&call->arena, request->volume_capabilities, count, &access, &err) < 0 ||
        check_offered(record, &access, &err) < 0)
        response = (csi_v1_validate_volume_capabilities_response_t){.message = err.msg};
    csi_reply(call, &response);
}

static void list_volumes(struct csi_call *call)
{
    const csi_v1_list_volumes_request_t *request = call->request;
    const struct record **records = volumes_list(call->context, ITEM_VOLUME, &call->arena);
    size_t kept = 0;
    for (size_t i = 0; records[i]; i++)
        if (!records[i]->ephemeral)
            records[kept++] = records[i];
    records[kept] = NULL;

    struct hostpath_page page;
    if (!hostpath_paginate(call, records, CSI_VALUE(request->max_entries), request->starting_token,
                           &page))
        return;
    csi_v1_list_volumes_response_entry_t *entries =
        arena_alloc(&call->arena, page.count * sizeof *entries);
    for (size_t i = 0; i < page.count; i++)
        entries[i].volume = describe(call, page.records[i]);
    csi_reply(call, &(csi_v1_list_volumes_response_t){page.count, entries, page.next_token});
}

static int64_t largest_volume(struct csi_call *call, const struct hostpath_access *access)
{
    const csi_v1_get_capacity_request_t *request = call->request;
    struct json *parameters = CSI_MAP(&call->arena, request, parameters);
    if (access->fs_type)
        json_set(parameters, "csi.storage.k8s.io/fstype",
                 json_build(&call->arena, "%s", access->fs_type));
    int64_t largest = volumes_largest(call->context, parameters);
    if (largest == 0)
        volumes_measure_stale(call->context);
    return largest == INT64_MAX
               ? pool_space(volumes_pool_for(call->context, parameters)).available_bytes
               : largest;
}

static void reply_with_capacity(void *context)
{
    struct csi_call *call = context;
    const csi_v1_get_capacity_request_t *request = call->request;
    struct hostpath_access access;
    struct err err = {0};
    int64_t bytes = 0;
    if (read_accesses(&call->arena, request->volume_capabilities,
                      request->volume_capabilities_count, &access, &err) == 0 &&
        (!request->accessible_topology || includes_this_store(call, request->accessible_topology)))
        bytes = largest_volume(call, &access);
    csi_reply(call, &(csi_v1_get_capacity_response_t){&bytes, &(csi_v1_int64_value_t){&bytes}});
}

static void get_capacity(struct csi_call *call)
{
    const csi_v1_get_capacity_request_t *request = call->request;
    pool_refresh_space(volumes_pool_for(call->context, CSI_MAP(&call->arena, request, parameters)),
                       reply_with_capacity, call);
}

static void on_expanded(void *context, const struct record *record, const struct err *err)
{
    struct csi_call *call = context;
    if (err) {
        hostpath_fail(call, err);
        return;
    }
    // Raw block is rounded up, perhaps past the limit.
    const csi_v1_controller_expand_volume_request_t *request = call->request;
    int64_t limit = CSI_VALUE(request->capacity_range->limit_bytes);
    int64_t bytes = limit && limit < record->bytes ? limit : record->bytes;
    csi_reply(call, &(csi_v1_controller_expand_volume_response_t){.capacity_bytes = &bytes});
}

static void controller_expand_volume(struct csi_call *call)
{
    const csi_v1_controller_expand_volume_request_t *request = call->request;
    int64_t required, limit;
    struct err err = {0};
    if (!csi_require(call, !str_empty(request->volume_id), "volume_id"))
        return;
    if (read_range(request->capacity_range, &required, &limit, &err) < 0) {
        hostpath_fail(call, &err);
        return;
    }
    if (!csi_require(call, required || limit, "capacity_range"))
        return;
    const struct record *record = find_volume(call, request->volume_id);
    if (!record)
        return;
    if (limit && record->bytes - limit >= size_unit(record))
        csi_fail(call, GRPC_OUT_OF_RANGE, "volume %s is larger than limit_bytes, and cannot shrink",
                 record->id);
    else
        volume_expand(call->context, record->id, required ? required : limit,
                      (struct volume_waiter){on_expanded, call});
}

const struct csi_method hostpath_volume_methods[] = {
    CSI_METHOD("Controller/CreateVolume", create_volume),
    CSI_METHOD("Controller/DeleteVolume", delete_volume),
    CSI_METHOD("Controller/ValidateVolumeCapabilities", validate_volume_capabilities),
    CSI_METHOD("Controller/ListVolumes", list_volumes),
    CSI_METHOD("Controller/GetCapacity", get_capacity),
    CSI_METHOD("Controller/ControllerExpandVolume", controller_expand_volume),
    {0},
};
