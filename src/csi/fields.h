// Reading and writing the fields of CSI messages, each of which is a pointer.
#pragma once

#include "codec/json.h"
#include "csi/csi.pb.h"

// The kubelet and the sidecars start the keys that they add to a map with this.
#define CSI_KEY_PREFIX "csi.storage.k8s.io/"

// An absent number is 0.
#define CSI_VALUE(pointer) ((pointer) ? *(pointer) : 0)
// A copy in the arena, for a response to point to.
#define CSI_BOX(arena, type, ...) ((type *)csi_box(arena, &(type){__VA_ARGS__}, sizeof(type)))
void *csi_box(struct arena *arena, const void *value, size_t size) __attribute__((returns_nonnull));

// A map field as an object of strings, which borrows the message's keys. Never NULL.
#define CSI_MAP(arena, message, field) csi_map(arena, (message)->field, (message)->field##_count)
struct json *csi_map(struct arena *arena, const void *entries, size_t count);
// The value of CSI_KEY_PREFIX + `name`, or NULL.
const char *csi_map_added(const struct json *map, const char *name);

// One segment. Borrows both strings.
csi_v1_topology_t *csi_topology(struct arena *arena, const char *key, const char *value);
