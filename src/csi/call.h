// gRPC calls as protobuf messages: a table of methods, and the call that a handler answers.
#pragma once

#include <pb.h>

#include "base/arena.h"
#include "net/grpc/grpc_server.h"

struct csi_call;

struct csi_method {
    const char *path;
    void (*handle)(struct csi_call *call);
    const pb_msgdesc_t *request, *response;
    size_t request_size;
};

// A row for the CSI method whose messages are csi_v1_NAME_request_t and csi_v1_NAME_response_t.
#define CSI_METHOD(path, name)                                                                     \
    {                                                                                              \
        "/csi.v1." path, name, &csi_v1_##name##_request_t_msg, &csi_v1_##name##_response_t_msg,    \
            sizeof(csi_v1_##name##_request_t)                                                      \
    }

// A handler answers once, at once or later, with csi_reply or a failure. That frees the
// call, its request and its arena.
struct csi_call {
    void *context;
    void *request; // every field is a pointer, NULL if absent; no string holds a NUL
    struct arena arena;
    const struct csi_method *method;
    struct grpc_call *grpc;
};

// A NULL response is an empty one.
void csi_reply(struct csi_call *call, const void *response);
// Logs the failure too.
void csi_fail(struct csi_call *call, enum grpc_code code, const char *format, ...) PRINTF(3, 4);
// If `present` is false, fails the call with INVALID_ARGUMENT. Returns `present`.
bool csi_require(struct csi_call *call, bool present, const char *field);
// The same for a field that must hold an absolute path.
bool csi_require_path(struct csi_call *call, const char *path, const char *field);

// `methods` ends with a zeroed row. NULL if it lacks the path.
const struct csi_method *csi_method_find(const struct csi_method *methods, const char *path);
// Decodes the request and runs the handler. A NULL method is UNIMPLEMENTED. If there is a `gate`,
// that runs in the handler's place, and calls it when it is time.
void csi_dispatch(const struct csi_method *method, void (*gate)(struct csi_call *call),
                  void *context, struct grpc_call *grpc, const void *request, size_t size);
