#include "share/kinds.h"

#include "base/str.h"

#define KIND(api_version, kind, plural, type, fields)                                              \
    {                                                                                              \
        api_version, kind, plural, sizeof(type), fields, ARRAY_LEN(fields)                         \
    }
#define FIELD(owner, name, field_type, ...)                                                        \
    {                                                                                              \
        .offset = offsetof(owner, name), .type = (field_type), .path = __VA_ARGS__                 \
    }

static const struct kube_field shared_secret_fields[] = {
    FIELD(struct share, backing_namespace, KUBE_STRING, "spec.secretRef.namespace"),
    FIELD(struct share, backing_name, KUBE_STRING, "spec.secretRef.name"),
};

static const struct kube_field shared_config_map_fields[] = {
    FIELD(struct share, backing_namespace, KUBE_STRING, "spec.configMapRef.namespace"),
    FIELD(struct share, backing_name, KUBE_STRING, "spec.configMapRef.name"),
};

static const struct kube_field secret_fields[] = {
    FIELD(struct backing_object, base64_values, KUBE_JSON, "data"),
};

static const struct kube_field config_map_fields[] = {
    FIELD(struct backing_object, text_values, KUBE_JSON, "data"),
    FIELD(struct backing_object, base64_values, KUBE_JSON, "binaryData"),
};

const struct share_kinds share_kinds[SHARE_TYPES] = {
    [SHARE_SECRET] = {"sharedSecret",
                      KIND(SHARE_GROUP "/v1alpha1", "SharedSecret", "sharedsecrets", struct share,
                           shared_secret_fields),
                      KIND("v1", "Secret", "secrets", struct backing_object, secret_fields)},
    [SHARE_CONFIG_MAP] = {"sharedConfigMap",
                          KIND(SHARE_GROUP "/v1alpha1", "SharedConfigMap", "sharedconfigmaps",
                               struct share, shared_config_map_fields),
                          KIND("v1", "ConfigMap", "configmaps", struct backing_object,
                               config_map_fields)},
};

enum share_type share_type_named(const char *attribute)
{
    enum share_type type = 0;
    while (type < SHARE_TYPES && !str_eq(share_kinds[type].attribute, attribute))
        type++;
    return type;
}

static const struct kube_field feature_gate_fields[] = {
    FIELD(struct feature_gate, feature_set, KUBE_STRING, "spec.featureSet"),
};
const struct kube_kind feature_gate_kind =
    KIND("config.openshift.io/v1", "FeatureGate", "featuregates", struct feature_gate,
         feature_gate_fields);

static const struct kube_field csi_driver_fields[] = {
    FIELD(struct share_csi_driver, managed, KUBE_PRESENT, "metadata.annotations",
          .member = SHARE_MANAGED_ANNOTATION),
};
const struct kube_kind share_csi_driver_kind = KIND("storage.k8s.io/v1", "CSIDriver", "csidrivers",
                                                    struct share_csi_driver, csi_driver_fields);

// A cache ignores a change of version alone, unless the version is also one of the fields.
struct rbac_object {
    struct kube_object meta;
    const char *version;
};

static const struct kube_field rbac_fields[] = {
    FIELD(struct rbac_object, version, KUBE_STRING, "metadata.resourceVersion"),
};

#define RBAC_KIND(kind, plural)                                                                    \
    KIND("rbac.authorization.k8s.io/v1", kind, plural, struct rbac_object, rbac_fields)
const struct kube_kind rbac_kinds[RBAC_KINDS] = {
    RBAC_KIND("Role", "roles"),
    RBAC_KIND("RoleBinding", "rolebindings"),
    RBAC_KIND("ClusterRole", "clusterroles"),
    RBAC_KIND("ClusterRoleBinding", "clusterrolebindings"),
};
