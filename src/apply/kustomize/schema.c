// From the OpenAPI document of Kubernetes 1.21, because kustomize 5 has that one built in. To it,
// as here, a later kind is a custom resource: it has a namespace, and its lists are replaced.
#include "apply/kustomize/schema.h"

#include "base/str.h"

// A line is a group's prefix, then its versions, then its kinds. Before a kind stand its type, and
// "!" if it is cluster-wide or else ":".
static const char kinds[] =
    " v1 O:ConfigMap O:Endpoints O:Event O:LimitRange C!Namespace N!Node O!PersistentVolume"
    " C:PersistentVolumeClaim P:Pod T:PodTemplate W:ReplicationController O:ResourceQuota O:Secret"
    " S:Service A:ServiceAccount \0"
    "admissionregistration.k8s.io/ v1 v1beta1 H!MutatingWebhookConfiguration"
    " H!ValidatingWebhookConfiguration \0"
    "apiextensions.k8s.io/ v1 v1beta1 O!CustomResourceDefinition \0"
    "apiregistration.k8s.io/ v1 v1beta1 C!APIService \0"
    "apps/ v1 O:ControllerRevision W:DaemonSet W:Deployment W:ReplicaSet W:StatefulSet \0"
    "autoscaling/ v1 v2beta1 v2beta2 O:HorizontalPodAutoscaler \0"
    "batch/ v1 W:Job \0"
    "batch/ v1 v1beta1 J:CronJob \0"
    "certificates.k8s.io/ v1 v1beta1 O!CertificateSigningRequest \0"
    "coordination.k8s.io/ v1 v1beta1 O:Lease \0"
    "discovery.k8s.io/ v1 v1beta1 O:EndpointSlice \0"
    "events.k8s.io/ v1 v1beta1 O:Event \0"
    "extensions/ v1beta1 O:Ingress \0"
    "flowcontrol.apiserver.k8s.io/ v1beta1 O!FlowSchema O!PriorityLevelConfiguration \0"
    "networking.k8s.io/ v1 O:NetworkPolicy \0"
    "networking.k8s.io/ v1 v1beta1 O:Ingress O!IngressClass \0"
    "node.k8s.io/ v1 v1beta1 O!RuntimeClass \0"
    "policy/ v1 v1beta1 C:PodDisruptionBudget \0"
    "policy/ v1beta1 O!PodSecurityPolicy \0"
    "rbac.authorization.k8s.io/ v1 v1beta1 O!ClusterRole O!ClusterRoleBinding O:Role"
    " O:RoleBinding \0"
    "scheduling.k8s.io/ v1 v1beta1 O!PriorityClass \0"
    "storage.k8s.io/ v1 v1beta1 O!CSIDriver D!CSINode O!StorageClass O!VolumeAttachment \0"
    "storage.k8s.io/ v1beta1 O:CSIStorageCapacity \0";

// `of` lists the types that have the field. `key` is NULL unless the field is a merged list.
static const struct {
    const char *of, *name;
    char type;
    const char *key, *second_key;
} fields[] = {
#define MAPPING(of, name, type)                                                                    \
    {                                                                                              \
        of, name, type, NULL, NULL                                                                 \
    }
    MAPPING("ACDHJNOPSTWjt", "metadata", 'm'),
    {"m", "finalizers", 0, "", NULL},
    {"m", "ownerReferences", 0, "uid", NULL},
    MAPPING("CSW", "status", 's'),
    MAPPING("N", "status", 'n'),
    MAPPING("P", "status", 'q'),
    {"nqs", "conditions", 0, "type", NULL},
    {"n", "addresses", 0, "type", NULL},
    {"q", "podIPs", 0, "ip", NULL},
    {"A", "secrets", 0, "name", NULL},
    {"H", "webhooks", 0, "name", NULL},
    MAPPING("D", "spec", 'd'),
    {"d", "drivers", 0, "name", NULL},
    MAPPING("N", "spec", 'o'),
    {"o", "podCIDRs", 0, "", NULL},
    MAPPING("S", "spec", 'r'),
    {"r", "ports", 0, "port", "protocol"},
    MAPPING("J", "spec", 'k'),
    MAPPING("k", "jobTemplate", 'j'),
    MAPPING("Wj", "spec", 'w'),
    MAPPING("Tw", "template", 't'),
    MAPPING("Pt", "spec", 'p'),
    {"p", "containers", 'c', "name", NULL},
    {"p", "initContainers", 'c', "name", NULL},
    {"p", "ephemeralContainers", 'e', "name", NULL},
    {"p", "hostAliases", 0, "ip", NULL},
    {"p", "imagePullSecrets", 0, "name", NULL},
    {"p", "topologySpreadConstraints", 0, "topologyKey", "whenUnsatisfiable"},
    {"p", "volumes", 'v', "name", NULL},
    MAPPING("v", "ephemeral", 'u'),
    MAPPING("u", "volumeClaimTemplate", 'O'),
    {"ce", "env", 0, "name", NULL},
    {"ce", "volumeDevices", 0, "devicePath", NULL},
    {"ce", "volumeMounts", 0, "mountPath", NULL},
    {"c", "ports", 0, "containerPort", "protocol"},
};

// The word in the line, where `before` lists what may precede it and a space follows.
static const char *find_word(const char *line, const char *before, const char *word)
{
    size_t length = strnlen(word, 64);
    for (; length && length < 64 && (line = strpbrk(line, before)); line++)
        if (strncmp(line + 1, word, length) == 0 && line[1 + length] == ' ')
            return line + 1;
    return NULL;
}

struct schema_kind schema_kind(const char *api_version, const char *kind)
{
    for (const char *line = kinds; *line; line += strlen(line) + 1) {
        size_t prefix = strcspn(line, " ");
        const char *found =
            strncmp(line, api_version, prefix) == 0 && find_word(line, " ", api_version + prefix)
                ? find_word(line, ":!", kind)
                : NULL;
        if (found)
            return (struct schema_kind){found[-2], found[-1] == '!'};
    }
    return (struct schema_kind){0};
}

struct schema_field schema_field(char type, const char *name)
{
    for (size_t i = 0; type && i < ARRAY_LEN(fields); i++)
        if (strchr(fields[i].of, type) && str_eq(fields[i].name, name))
            return (struct schema_field){fields[i].type,
                                         fields[i].key != NULL,
                                         {str_or(fields[i].key, NULL), fields[i].second_key}};
    return (struct schema_field){0};
}
