#include "csi/call.h"

#include <pb_common.h>
#include <pb_decode.h>
#include <pb_encode.h>

#include "base/log.h"
#include "base/str.h"

static const char *method_name(const struct csi_call *call)
{
    return strrchr(call->method->path, '/') + 1;
}

static void call_free(struct csi_call *call)
{
    pb_release(call->method->request, call->request);
    arena_free(&call->arena);
    free(call);
}

void csi_fail(struct csi_call *call, enum grpc_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(&call->arena, format, args);
    va_end(args);
    log_warn("CSI %s: %s", method_name(call), message);
    grpc_call_fail(call->grpc, code, message);
    call_free(call);
}

void csi_reply(struct csi_call *call, const void *response)
{
    const pb_msgdesc_t *type = call->method->response;
    size_t size = 0;
    bool encoded = !response || pb_get_encoded_size(&size, type, response);
    pb_byte_t *bytes = arena_alloc(&call->arena, size + 1);
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, size);
    if (!encoded || (response && !pb_encode(&stream, type, response))) {
        csi_fail(call, GRPC_INTERNAL, "the response cannot be encoded");
        return;
    }
    log_debug("CSI %s: done", method_name(call));
    grpc_call_reply(call->grpc, bytes, size);
    call_free(call);
}

bool csi_require(struct csi_call *call, bool present, const char *field)
{
    if (!present)
        csi_fail(call, GRPC_INVALID_ARGUMENT, "the request needs %s", field);
    return present;
}

bool csi_require_path(struct csi_call *call, const char *path, const char *field)
{
    bool absolute = path && path[0] == '/';
    if (!absolute)
        csi_fail(call, GRPC_INVALID_ARGUMENT, "the request needs an absolute %s", field);
    return absolute;
}

const struct csi_method *csi_method_find(const struct csi_method *methods, const char *path)
{
    for (; methods->path; methods++)
        if (str_eq(methods->path, path))
            return methods;
    return NULL;
}

// False if any string in the message holds a NUL. A decoded string would end there, so a pod's
// author could make a volume attribute look like one that the kubelet set. No message type contains
// itself, which bounds the recursion.
static bool strings_are_whole(pb_istream_t *stream, const pb_msgdesc_t *type)
{
    pb_wire_type_t wire_type;
    uint32_t tag;
    bool at_end;
    while (pb_decode_tag(stream, &wire_type, &tag, &at_end)) {
        pb_field_iter_t field;
        pb_istream_t value;
        if (wire_type != PB_WT_STRING || !pb_field_iter_begin(&field, type, NULL) ||
            !pb_field_iter_find(&field, tag)) {
            if (!pb_skip_field(stream, wire_type))
                return false;
            continue;
        }
        if (!pb_make_string_substream(stream, &value))
            return false;
        bool whole = PB_LTYPE_IS_SUBMSG(field.type) ? strings_are_whole(&value, field.submsg_desc)
                                                    : !memchr(value.state, 0, value.bytes_left);
        if (!whole || !pb_close_string_substream(stream, &value))
            return false;
    }
    return at_end;
}

void csi_dispatch(const struct csi_method *method, void (*gate)(struct csi_call *call),
                  void *context, struct grpc_call *grpc, const void *request, size_t size)
{
    if (!method) {
        grpc_call_fail(grpc, GRPC_UNIMPLEMENTED, "this driver does not offer that call");
        return;
    }
    struct csi_call *call = xmalloc(sizeof *call);
    *call = (struct csi_call){.context = context, .method = method, .grpc = grpc};
    call->request = arena_alloc(&call->arena, method->request_size);
    pb_istream_t stream = pb_istream_from_buffer(request, size);
    pb_istream_t again = stream;
    if (!pb_decode(&stream, method->request, call->request))
        csi_fail(call, GRPC_INVALID_ARGUMENT, "the request is malformed: %s",
                 PB_GET_ERROR(&stream));
    else if (!strings_are_whole(&again, method->request))
        csi_fail(call, GRPC_INVALID_ARGUMENT, "the request holds a NUL character; remove it");
    else
        (gate ? gate : method->handle)(call);
}
