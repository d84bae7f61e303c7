// The driver's method tables and what they share. The context of each call is the `struct volumes`.
#pragma once

#include "csi/server.h"
#include "volume/volume.h"

extern const struct csi_method hostpath_volume_methods[], hostpath_snapshot_methods[],
    hostpath_group_methods[], hostpath_node_methods[];

csi_v1_snapshot_t *hostpath_describe_snapshot(struct arena *arena, const struct record *record);

// Fails the call with the gRPC code for the volume layer's error.
void hostpath_fail(struct csi_call *call, const struct err *err);
// Answers with an empty response, or the error.
struct volume_waiter hostpath_empty_reply(struct csi_call *call);

// How a caller wants to use a volume.
struct hostpath_access {
    bool block, read_only, single_target;
    const char *fs_type;
    const char *const *mount_options;
};

// -EINVAL for one that is missing or that no volume offers.
int hostpath_read_access(struct arena *arena, const csi_v1_volume_capability_t *capability,
                         struct hostpath_access *ret, struct err *err);
// Takes the name and namespace that a sidecar added under `prefix`, such as "pvc/", out of the
// class's parameters.
struct record_owner hostpath_take_owner(struct arena *arena, struct json *parameters,
                                        const char *prefix);

// A stretch of a listing.
struct hostpath_page {
    const struct record **records;
    size_t count;
    char *next_token; // NULL on the last page
};

// `records` are sorted by id and NULL-terminated. False once it has failed the call.
bool hostpath_paginate(struct csi_call *call, const struct record **records, int32_t max_entries,
                       const char *token, struct hostpath_page *ret);

// The id of the volume that the call mounts or unmounts; NULL for any other call.
const char *hostpath_mounted_volume(const struct csi_call *call);
