// The API objects that sharing reads.
#pragma once

#include "kube/object.h"

#define SHARE_DRIVER "csi.sharedresource.openshift.io"
#define SHARE_GROUP "sharedresource.openshift.io"
#define SHARE_MANAGED_ANNOTATION "csi.openshift.io/managed"

enum share_type { SHARE_SECRET, SHARE_CONFIG_MAP, SHARE_TYPES };

// A SharedSecret or a SharedConfigMap.
struct share {
    struct kube_object meta;
    const char *backing_namespace, *backing_name;
};

// The Secret or ConfigMap that a share offers. Both fields are JSON objects of strings, or NULL.
struct backing_object {
    struct kube_object meta;
    const char *text_values, *base64_values;
};

struct share_kinds {
    const char *attribute; // the key of volumeAttributes that names such a share
    struct kube_kind share, backing;
};

extern const struct share_kinds share_kinds[SHARE_TYPES];
// The type that has this `attribute`, or SHARE_TYPES.
enum share_type share_type_named(const char *attribute);

struct feature_gate {
    struct kube_object meta;
    const char *feature_set;
};

struct share_csi_driver {
    struct kube_object meta;
    bool managed;
};

extern const struct kube_kind feature_gate_kind, share_csi_driver_kind;

// Roles and bindings. Nothing is kept of them but that they changed; the API server does the
// judging.
enum { RBAC_KINDS = 4 };
extern const struct kube_kind rbac_kinds[RBAC_KINDS];
