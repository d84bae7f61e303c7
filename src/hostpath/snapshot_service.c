// The Controller service's calls on snapshots.
#include "base/clock.h"
#include "base/str.h"
#include "hostpath/services.h"

// A snapshot has a record only once it is whole.
csi_v1_snapshot_t *hostpath_describe_snapshot(struct arena *arena, const struct record *record)
{
    csi_v1_timestamp_t *created =
        CSI_BOX(arena, csi_v1_timestamp_t,
                .seconds = CSI_BOX(arena, int64_t, record->created_ns / NS_PER_SECOND),
                .nanos = CSI_BOX(arena, int32_t, record->created_ns % NS_PER_SECOND));
    return CSI_BOX(arena, csi_v1_snapshot_t, .snapshot_id = (char *)record->id,
                   .source_volume_id = (char *)record->source_id,
                   .size_bytes = CSI_BOX(arena, int64_t, record->bytes), .creation_time = created,
                   .ready_to_use = CSI_BOX(arena, bool, true),
                   .group_snapshot_id = (char *)record->group_id);
}

static void on_created(void *context, const struct record *record, const struct err *err)
{
    struct csi_call *call = context;
    if (err)
        hostpath_fail(call, err);
    else
        csi_reply(call, &(csi_v1_create_snapshot_response_t){
                            hostpath_describe_snapshot(&call->arena, record)});
}

static void create_snapshot(struct csi_call *call)
{
    const csi_v1_create_snapshot_request_t *request = call->request;
    if (!csi_require(call, !str_empty(request->name), "name") ||
        !csi_require(call, !str_empty(request->source_volume_id), "source_volume_id"))
        return;
    struct json *parameters = CSI_MAP(&call->arena, request, parameters);
    struct snapshot_spec spec = {
        .name = request->name,
        .volume_id = request->source_volume_id,
        .parameters = parameters,
        .owner = hostpath_take_owner(&call->arena, parameters, "volumesnapshot/"),
    };
    snapshot_create(call->context, &spec, (struct volume_waiter){on_created, call});
}

static void delete_snapshot(struct csi_call *call)
{
    const csi_v1_delete_snapshot_request_t *request = call->request;
    if (csi_require(call, !str_empty(request->snapshot_id), "snapshot_id"))
        snapshots_delete_undoably(call->context, (const char *const[]){request->snapshot_id, NULL},
                                  hostpath_empty_reply(call));
}

static bool passes(const char *filter, const char *value)
{
    return str_empty(filter) || str_eq(filter, value);
}

static void list_snapshots(struct csi_call *call)
{
    const csi_v1_list_snapshots_request_t *request = call->request;
    const struct record **records = volumes_list(call->context, ITEM_SNAPSHOT, &call->arena);
    size_t kept = 0;
    for (size_t i = 0; records[i]; i++)
        if (passes(request->snapshot_id, records[i]->id) &&
            passes(request->source_volume_id, records[i]->source_id))
            records[kept++] = records[i];
    records[kept] = NULL;

    struct hostpath_page page;
    if (!hostpath_paginate(call, records, CSI_VALUE(request->max_entries), request->starting_token,
                           &page))
        return;
    csi_v1_list_snapshots_response_entry_t *entries =
        arena_alloc(&call->arena, page.count * sizeof *entries);
    for (size_t i = 0; i < page.count; i++)
        entries[i].snapshot = hostpath_describe_snapshot(&call->arena, page.records[i]);
    csi_reply(call, &(csi_v1_list_snapshots_response_t){page.count, entries, page.next_token});
}

const struct csi_method hostpath_snapshot_methods[] = {
    CSI_METHOD("Controller/CreateSnapshot", create_snapshot),
    CSI_METHOD("Controller/DeleteSnapshot", delete_snapshot),
    CSI_METHOD("Controller/ListSnapshots", list_snapshots),
    {0},
};
