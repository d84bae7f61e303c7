#include "cli/import_request.h"

#include "base/names.h"
#include "base/str.h"
#include "cli/progress.h"
#include "codec/quantity.h"
#include "host/block/mkfs.h"
#include "kube/name.h"

enum { DEFAULT_TIMEOUT_MS = 2 * 60 * 1000, SIZE_STEP = 64 * 1024 * 1024 };

int import_request_open(struct import_request *request, const struct invocation *invocation,
                        struct err *err)
{
    const char *size = flag_value(invocation, "size");
    request->class_name = flag_value(invocation, "class");
    request->timeout_ms = DEFAULT_TIMEOUT_MS;
    if (size && (!quantity_parse(size, &request->asked_bytes) || !request->asked_bytes))
        return err_set(err, -EINVAL, "--size: \"%s\" is not a size such as 500Mi or 10Gi", size);
    if (flag_duration(invocation, "timeout", &request->timeout_ms, err) < 0 ||
        remote_socket(invocation, &request->arena, &request->socket, err) < 0)
        return err_code(err);
    return remote_api(invocation, &request->arena, &request->api, err);
}

int import_request_parse_claim(struct arena *arena, const char *text, struct record_owner *ret,
                               struct err *err)
{
    size_t length = strcspn(text, "/");
    ret->namespace = arena_strndup(arena, text, length);
    ret->name = text + length + (text[length] == '/');
    if (!kube_is_label_name(ret->namespace) || !kube_is_name(ret->name))
        return err_set(err, -EINVAL, "\"%.300s\" is not NAMESPACE/CLAIM", text);
    return 0;
}

// An image also holds the files' names, and ext4 has only as many inodes as its size gives it.
static int64_t size_needed(const struct json *class, struct footprint files)
{
    enum { NAME_BYTES = 512, FILES_IN_ANY_IMAGE = 16000 };
    if (!str_eq(json_get_string(class, "parameters.type"), "image"))
        return files.bytes;
    int64_t for_data = files.bytes + files.inodes * NAME_BYTES;
    int64_t for_inodes =
        files.inodes <= FILES_IN_ANY_IMAGE ? 0 : files.inodes * MKFS_BYTES_PER_INODE;
    return for_data > for_inodes ? for_data : for_inodes;
}

int import_request_set_class_and_size(struct import_request *request, struct record *volume,
                                      struct footprint files, struct err *err)
{
    struct arena *arena = &request->arena;
    struct record_owner *owner = &volume->owner;
    owner->class_name = str_or(request->class_name,
                               str_or(owner->class_name, volume->block ? "orlop-image" : "orlop"));
    struct json *class;
    if (kube_sync_find(
            &request->api,
            kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, owner->class_name),
            &class, err) < 0)
        return err_code(err);
    if (!str_eq(json_get_string(class, "provisioner"), HOSTPATH_DRIVER))
        return err_set(err, -EINVAL, "Orlop has no StorageClass %.260s here; name one with --class",
                       owner->class_name);

    if (files.bytes > INT64_MAX / 4 || files.inodes > INT64_C(1) << 40)
        return err_set(err, -ERANGE, "the data is larger than any disk");
    int64_t needed = size_needed(class, files);
    if (request->asked_bytes)
        volume->bytes = request->asked_bytes;
    else if (needed > volume->bytes)
        volume->bytes = ((needed + needed / 4) / SIZE_STEP + 1) * SIZE_STEP;
    if (volume->bytes <= 0)
        return err_set(err, -EINVAL,
                       "the archive does not say how large its volume was; pass --size");
    if (volume->bytes < files.bytes)
        return err_set(err, -ERANGE, "the data takes %s; pass a larger --size",
                       quantity_human(files.bytes).text);
    request->params = import_request_result(arena, volume);
    json_set(request->params, "usedBytes", json_build(arena, "%ld", files.bytes));
    json_set(request->params, "parameters", json_copy(arena, json_member(class, "parameters")));
    json_set(request->params, "mountOptions", json_copy(arena, json_member(class, "mountOptions")));
    return 0;
}

int import_request_copy(struct import_request *request, const struct relay *archive, int dir_fd,
                        struct prebinding *binding, struct err *err)
{
    struct json *made;
    kube_sync_close(&request->api);
    if ((archive ? relay_call(archive, request->socket, "volume.import", request->params,
                              &request->arena, &made, err)
                 : progress_call(request->socket, "volume.import", request->params, dir_fd,
                                 &request->arena, &made, err)) < 0)
        return err_code(err);
    binding->volume.id = json_get_string(made, "id");
    binding->volume.bytes = json_get_int(made, "bytes", 0);
    binding->volume.fs_type = json_get_string(made, "fsType");
    binding->store_id = json_get_string(made, "storeId");
    return 0;
}

struct json *import_request_result(struct arena *arena, const struct record *volume)
{
    return json_build(
        arena, "{id: %s, claim: {namespace: %s, name: %s}, class: %s, bytes: %p, block: %d}",
        volume->id, volume->owner.namespace, volume->owner.name, volume->owner.class_name,
        volume->bytes ? json_build(arena, "%ld", volume->bytes) : NULL, volume->block);
}

void import_request_close(struct import_request *request)
{
    kube_sync_close(&request->api);
    arena_free(&request->arena);
}
