// What `volume import` and `volume migrate` share: from the flags to a volume in the store.
#pragma once

#include "cli/relay.h"
#include "cli/remote.h"
#include "tasks/prebind.h"
#include "tree/footprint.h"

// clang-format off
#define IMPORT_REQUEST_FLAGS \
    {"class", 0, "NAME", "a StorageClass of Orlop's"}, \
    {"size", 0, "SIZE", "of the volume, such as 10Gi"}, \
    {"timeout", 0, "DURATION", "for each step that Kubernetes takes (default: 2m)"}, \
    REMOTE_API_FLAG, REMOTE_FLAGS
// clang-format on

struct import_request {
    struct arena arena;
    struct kube_sync api;
    const char *socket;
    int64_t timeout_ms;
    const char *class_name; // from --class
    int64_t asked_bytes;    // from --size
    struct json *params;    // of the request
};

// These two fail only for wrong usage.
int import_request_open(struct import_request *request, const struct invocation *invocation,
                        struct err *err);
int import_request_parse_claim(struct arena *arena, const char *text, struct record_owner *ret,
                               struct err *err);
// Chooses the StorageClass and the size. Flags override the values in `volume`. A size that is too
// small for the files is raised, unless it came from --size.
int import_request_set_class_and_size(struct import_request *request, struct record *volume,
                                      struct footprint files, struct err *err);
// Has the daemon make the volume from an archive, or else from a directory, and completes
// `binding`.
int import_request_copy(struct import_request *request, const struct relay *archive, int dir_fd,
                        struct prebinding *binding, struct err *err);
// What --json prints.
struct json *import_request_result(struct arena *arena, const struct record *volume);
void import_request_close(struct import_request *request);

#define auto_import_request __attribute__((cleanup(import_request_close)))
