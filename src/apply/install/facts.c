#include "apply/install/facts.h"

#include "base/str.h"

#define OPENSHIFT_CONFIG "config.openshift.io/v1"
#define REGION_LABEL "topology.kubernetes.io/region"

struct fact_reader {
    struct cluster *cluster;
    struct arena scratch;
    struct err *err;
};

// All that is read here, of any kind and of the list of Nodes.
#define NODE_FIELDS(prefix)                                                                        \
    prefix "spec.providerID " prefix "spec.taints.key " prefix "metadata.labels[" REGION_LABEL "]" \
           " "
#define FIELDS                                                                                     \
    NODE_FIELDS("")                                                                                \
    NODE_FIELDS("items.") "metadata.uid spec.trustedCA status -status.images data[ca-bundle.crt]"

static const struct json *fetch(struct fact_reader *reader, const char *path)
{
    struct kube_answer answer = cluster_get_fields(reader->cluster, &reader->scratch, path, FIELDS);
    if (answer_is_transient(&answer))
        err_format(reader->err, -EAGAIN, "%s", answer.message);
    return answer.message ? NULL : answer.body;
}

static const struct json *fetch_object(struct fact_reader *reader, const char *api_version,
                                       const char *plural, const char *namespace, const char *name)
{
    return str_empty(name)
               ? NULL
               : fetch(reader, kube_path(&reader->scratch, api_version, plural, namespace, name));
}

static const struct json *find_node(struct fact_reader *reader, const char *name)
{
    const struct json *node = fetch_object(reader, "v1", "nodes", NULL, name);
    if (node)
        return node;
    const struct json *nodes = json_member(fetch(reader, "/api/v1/nodes?limit=10"), "items");
    JSON_FOREACH (other, nodes)
        if (json_get_string(other, "spec.providerID"))
            return other;
    return json_first(nodes);
}

static bool is_initialised(const struct json *node)
{
    JSON_FOREACH (taint, json_get(node, "spec.taints"))
        if (str_eq(json_get_string(taint, "key"), "node.cloudprovider.kubernetes.io/uninitialized"))
            return false;
    return node != NULL;
}

static const char *text_at(const struct json *object, const char *path, const char *member)
{
    return str_or(json_string(json_member(json_get(object, path), member)), NULL);
}

int facts_read(struct cluster *cluster, const char *node_name, struct arena *arena,
               struct json **ret, bool *ret_provisional, struct err *err)
{
    struct fact_reader reader = {.cluster = cluster, .err = err};
    err->code = 0;
    const struct json *system = fetch_object(&reader, "v1", "namespaces", NULL, "kube-system");
    const struct json *infrastructure =
        fetch_object(&reader, OPENSHIFT_CONFIG, "infrastructures", NULL, "cluster");
    const struct json *proxy = fetch_object(&reader, OPENSHIFT_CONFIG, "proxies", NULL, "cluster");
    const struct json *trusted = fetch_object(&reader, "v1", "configmaps", "openshift-config",
                                              json_get_string(proxy, "spec.trustedCA.name"));
    const struct json *node = find_node(&reader, node_name);
    *ret = json_build(
        arena,
        "{clusterID: %s, infrastructure: %p, node: {providerID: %s, region: %s}, "
        "httpProxy: %s, httpsProxy: %s, noProxy: %s, caBundle: %s}",
        json_get_string(system, "metadata.uid"), (void *)json_member(infrastructure, "status"),
        text_at(node, "spec", "providerID"), text_at(node, "metadata.labels", REGION_LABEL),
        text_at(proxy, "status", "httpProxy"), text_at(proxy, "status", "httpsProxy"),
        text_at(proxy, "status", "noProxy"), text_at(trusted, "data", "ca-bundle.crt"));
    *ret_provisional = !infrastructure && !is_initialised(node);
    arena_free(&reader.scratch);
    return err->code;
}
