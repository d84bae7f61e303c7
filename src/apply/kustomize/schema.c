// From the OpenAPI document of Kubernetes 1.21, because kustomize 5 has that one built in. To it,
// as here, a later kind is a custom resource: it has a namespace, and its lists are replaced.
// Kinds that no server stores, such as reviews, are left out.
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

// `of` lists the types that have the field. The type "-" has no merged list below it.
#define MAPPING(of, name, type) "{" type of "\0" name "\0\0\0"
#define LIST(of, name, type, key, second_key) "[" type of "\0" name "\0" key "\0" second_key "\0"
// clang-format off
static const char fields[] =
    MAPPING("ACDHJNOPSTWjt", "metadata", "m")
    LIST("m", "finalizers", "-", "", "")
    LIST("m", "ownerReferences", "-", "uid", "")
    MAPPING("CSW", "status", "s")
    MAPPING("N", "status", "n")
    MAPPING("P", "status", "q")
    LIST("nqs", "conditions", "-", "type", "")
    LIST("n", "addresses", "-", "type", "")
    LIST("q", "podIPs", "-", "ip", "")
    LIST("A", "secrets", "-", "name", "")
    LIST("H", "webhooks", "-", "name", "")
    MAPPING("D", "spec", "d")
    LIST("d", "drivers", "-", "name", "")
    MAPPING("N", "spec", "o")
    LIST("o", "podCIDRs", "-", "", "")
    MAPPING("S", "spec", "r")
    LIST("r", "ports", "-", "port", "protocol")
    MAPPING("J", "spec", "k")
    MAPPING("k", "jobTemplate", "j")
    MAPPING("Wj", "spec", "w")
    MAPPING("Tw", "template", "t")
    MAPPING("Pt", "spec", "p")
    LIST("p", "containers", "c", "name", "")
    LIST("p", "initContainers", "c", "name", "")
    LIST("p", "ephemeralContainers", "e", "name", "")
    LIST("p", "hostAliases", "-", "ip", "")
    LIST("p", "imagePullSecrets", "-", "name", "")
    LIST("p", "topologySpreadConstraints", "-", "topologyKey", "whenUnsatisfiable")
    LIST("p", "volumes", "v", "name", "")
    MAPPING("v", "ephemeral", "u")
    MAPPING("u", "volumeClaimTemplate", "O")
    LIST("ce", "env", "-", "name", "")
    LIST("ce", "volumeDevices", "-", "devicePath", "")
    LIST("ce", "volumeMounts", "-", "mountPath", "")
    LIST("c", "ports", "-", "containerPort", "protocol");
// clang-format on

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
    for (const char *at = fields; type && *at;) {
        const char *row[4];
        for (size_t i = 0; i < ARRAY_LEN(row); i++, at += strlen(at) + 1)
            row[i] = at;
        if (strchr(row[0] + 2, type) && str_eq(row[1], name))
            return (struct schema_field){.type = (char)(row[0][1] == '-' ? 0 : row[0][1]),
                                         .merged = row[0][0] == '[',
                                         .keys = {str_or(row[2], NULL), str_or(row[3], NULL)}};
    }
    return (struct schema_field){0};
}
