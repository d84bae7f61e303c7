#include "apply/install/users.h"

#include <string.h>

#include "base/str.h"
#include "kube/name.h"

struct search {
    const struct manifest *object;
    struct arena *arena;
    const char *kind, *user;
};

// As in `secretRef: {name: NAME}`, `imagePullSecrets: [{name: NAME}]` and `secretName: NAME`.
// `key` is the value's own, or that of its list.
static bool names_object(const struct json *value, const char *key, const struct manifest *object)
{
    const char *namespace = str_or(json_get_string(value, "namespace"), object->namespace);
    if (strcasestr(key, object->kind) && str_eq(namespace, object->namespace) &&
        str_eq(str_or(json_get_string(value, "name"), json_string(value)), object->name))
        return true;
    JSON_FOREACH (child, value)
        if (names_object(child, str_or(child->key, key), object))
            return true;
    return false;
}

bool users_need(const struct json *user, const struct manifest *object)
{
    return names_object(user, "", object);
}

static void visit(void *context, const struct json *user)
{
    struct search *search = context;
    const char *phase = json_get_string(user, "status.phase");
    if (!search->user && !str_eq(phase, "Succeeded") && !str_eq(phase, "Failed") &&
        users_need(user, search->object))
        search->user = str_join(search->arena, search->kind, " ",
                                kube_key(search->arena, json_get_string(user, "metadata.namespace"),
                                         json_get_string(user, "metadata.name")),
                                NULL);
}

struct kube_answer users_find(struct cluster *cluster, struct arena *arena,
                              const struct manifest *object, const char **ret)
{
    static const struct {
        const char *used, *kind, *api_version, *plural, *fields;
    } users[] = {
        {"ConfigMap", "Pod", "v1", "pods", "spec status.phase"},
        {"Secret", "Pod", "v1", "pods", "spec status.phase"},
        {"Secret", "PersistentVolume", "v1", "persistentvolumes", "spec"},
        {"Secret", "StorageClass", "storage.k8s.io/v1", "storageclasses", "parameters"},
        {"StorageClass", "PersistentVolumeClaim", "v1", "persistentvolumeclaims",
         "spec.storageClassName"},
    };
    struct search search = {object, arena, NULL, NULL};
    for (size_t i = 0; i < ARRAY_LEN(users) && !search.user; i++) {
        if (!str_eq(users[i].used, object->kind))
            continue;
        search.kind = users[i].kind;
        const char *namespace = str_eq(search.kind, "Pod") ? object->namespace : NULL;
        struct kube_answer answer = cluster_each(
            cluster, arena,
            kube_path(arena, users[i].api_version, users[i].plural, namespace, NULL),
            str_join(arena, "metadata.name metadata.namespace ", users[i].fields, NULL), visit,
            &search);
        if (answer.message && answer.status != 403)
            return answer;
    }
    *ret = search.user;
    return (struct kube_answer){0};
}
