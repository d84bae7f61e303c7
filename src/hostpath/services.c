#include "hostpath/services.h"

#include "base/str.h"
#include "store/access_modes.h"

// Keeps a response below the 4 MiB that gRPC clients accept.
enum { MAX_PAGE_ENTRIES = 5000 };
#define TOKEN_PREFIX "from:"

static enum grpc_code code_for(int error)
{
    switch (-error) {
    case EINVAL:
        return GRPC_INVALID_ARGUMENT;
    case ENOENT:
        return GRPC_NOT_FOUND;
    case EEXIST:
        return GRPC_ALREADY_EXISTS;
    case ENOSPC:
        return GRPC_RESOURCE_EXHAUSTED;
    case ERANGE:
        return GRPC_OUT_OF_RANGE;
    case EBUSY:
        return GRPC_FAILED_PRECONDITION;
    case EAGAIN:
        return GRPC_ABORTED;
    case ECANCELED:
    case ENOMEDIUM:
        return GRPC_UNAVAILABLE;
    default:
        return GRPC_INTERNAL;
    }
}

void hostpath_fail(struct csi_call *call, const struct err *err)
{
    csi_fail(call, code_for(err->code), "%s", err->msg);
}

static void reply_empty(void *context, const struct record *record, const struct err *err)
{
    (void)record;
    if (err)
        hostpath_fail(context, err);
    else
        csi_reply(context, NULL);
}

struct volume_waiter hostpath_empty_reply(struct csi_call *call)
{
    return (struct volume_waiter){reply_empty, call};
}

int hostpath_read_access(struct arena *arena, const csi_v1_volume_capability_t *capability,
                         struct hostpath_access *ret, struct err *err)
{
    if (!capability || !capability->block == !capability->mount)
        return err_set(err, -EINVAL,
                       "the request needs a volume capability, either block or mount");
    *ret = (struct hostpath_access){.block = capability->block};
    int mode = capability->access_mode ? CSI_VALUE(capability->access_mode->mode) : 0;
    switch (mode) {
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_SINGLE_NODE_READER_ONLY:
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_MULTI_NODE_READER_ONLY:
        ret->read_only = true;
        break;
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_SINGLE_NODE_SINGLE_WRITER:
        ret->single_target = true;
        break;
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_SINGLE_NODE_WRITER:
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_SINGLE_NODE_MULTI_WRITER:
        break;
    // The volume's topology keeps all its pods on this node.
    case CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_MULTI_NODE_MULTI_WRITER:
        if (access_modes_check(READ_WRITE_MANY, ret->block, err) < 0)
            return err_code(err);
        break;
    default:
        return err_set(err, -EINVAL,
                       "unsupported access mode; use ReadWriteOnce, ReadWriteOncePod, "
                       "ReadWriteMany or ReadOnlyMany");
    }

    const csi_v1_volume_capability_mount_volume_t *mount = capability->mount;
    size_t count = mount ? mount->mount_flags_count : 0;
    const char **options = arena_alloc(arena, (count + 2) * sizeof *options);
    for (size_t i = 0; i < count; i++)
        options[i] = mount->mount_flags[i];
    // As an option it also makes an image's filesystem read-only, which no runtime can undo.
    if (mount && mode == CSI_V1_VOLUME_CAPABILITY_ACCESS_MODE_MODE_MULTI_NODE_READER_ONLY)
        options[count] = "ro";
    ret->mount_options = options;
    ret->fs_type = mount ? str_or(mount->fs_type, NULL) : NULL;
    return 0;
}

static const char *take(struct arena *arena, struct json *parameters, const char *prefix,
                        const char *name)
{
    const char *key = arena_printf(arena, CSI_KEY_PREFIX "%s%s", prefix, name);
    const char *value = json_string(json_member(parameters, key));
    json_set(parameters, key, NULL);
    return value;
}

struct record_owner hostpath_take_owner(struct arena *arena, struct json *parameters,
                                        const char *prefix)
{
    take(arena, parameters, "pv/", "name");
    take(arena, parameters, "volumesnapshotcontent/", "name");
    struct record_owner owner = {.name = take(arena, parameters, prefix, "name")};
    owner.namespace = take(arena, parameters, prefix, "namespace");
    return owner;
}

// A token names the next id rather than a position, so a deletion between pages skips nothing.
bool hostpath_paginate(struct csi_call *call, const struct record **records, int32_t max_entries,
                       const char *token, struct hostpath_page *ret)
{
    const char *first_id = str_empty(token) ? "" : str_after(token, TOKEN_PREFIX);
    if (max_entries < 0) {
        csi_fail(call, GRPC_INVALID_ARGUMENT, "max_entries may not be negative");
        return false;
    }
    if (!first_id) {
        csi_fail(call, GRPC_ABORTED, "starting_token is not from this driver; list without one");
        return false;
    }
    while (*records && strcmp((*records)->id, first_id) < 0)
        records++;
    size_t most = max_entries && max_entries < MAX_PAGE_ENTRIES ? max_entries : MAX_PAGE_ENTRIES;
    *ret = (struct hostpath_page){.records = records};
    while (records[ret->count] && ret->count < most)
        ret->count++;
    if (records[ret->count])
        ret->next_token = arena_printf(&call->arena, TOKEN_PREFIX "%s", records[ret->count]->id);
    return true;
}
