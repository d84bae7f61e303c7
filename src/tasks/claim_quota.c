#include "tasks/claim_quota.h"

#include "base/str.h"
#include "codec/quantity.h"

#define REFUSAL_PREFIX "exceeded quota: "
#define CLASS_SUFFIX ".storageclass.storage.k8s.io/"
#define BETA_CLASS_ANNOTATION "volume.beta.kubernetes.io/storage-class"

bool claim_quota_is_cause(const struct err *refusal)
{
    return refusal->code == -EACCES && strstr(refusal->msg, REFUSAL_PREFIX);
}

static int64_t amount_of(const struct json *quantity, int64_t fallback)
{
    int64_t amount;
    return quantity_parse(str_or(json_string(quantity), ""), &amount) ? amount : fallback;
}

// What a claim of that class and size takes of one of a quota's resources.
static int64_t share_of(const char *resource, const char *class_name, int64_t bytes)
{
    const char *after_class = str_after(resource, str_or(class_name, ""));
    if (after_class && str_after(after_class, CLASS_SUFFIX))
        resource = str_after(after_class, CLASS_SUFFIX);
    if (str_eq(resource, "requests.storage"))
        return bytes;
    return str_eq(resource, "persistentvolumeclaims") ||
           str_eq(resource, "count/persistentvolumeclaims");
}

static int check_quota(const struct json *quota, const struct json *old_claim,
                       const char *new_class, struct err *err)
{
    int64_t bytes = amount_of(json_get(old_claim, "spec.resources.requests.storage"), 0);
    const char *old_class =
        str_or(json_string(
                   json_member(json_get(old_claim, "metadata.annotations"), BETA_CLASS_ANNOTATION)),
               json_get_string(old_claim, "spec.storageClassName"));
    JSON_FOREACH (hard, json_get(quota, "status.hard")) {
        int64_t wanted = share_of(hard->key, new_class, bytes);
        int64_t used = amount_of(json_member(json_get(quota, "status.used"), hard->key), 0) -
                       share_of(hard->key, old_class, bytes);
        if (wanted && wanted > amount_of(hard, INT64_MAX) - (used > 0 ? used : 0))
            return err_set(err, -EACCES,
                           "ResourceQuota %s has too little left of %s, even without the old "
                           "claim; raise it",
                           json_get_string(quota, "metadata.name"), hard->key);
    }
    return 0;
}

int claim_quota_check_replacement(struct kube_sync *api, const struct json *old_claim,
                                  const char *new_class, struct err *err)
{
    const struct err refusal = *err;
    const char *namespace = json_get_string(old_claim, "metadata.namespace");
    struct json *list;
    if (kube_sync_call(api, "GET", kube_path(api->arena, "v1", "resourcequotas", namespace, NULL),
                       NULL, &list, err) < 0)
        return err_wrap(err, "check the namespace's quotas");
    JSON_FOREACH (quota, json_member(list, "items")) {
        // A quota with scopes is known to count this claim only if the refusal names it.
        const char *name = json_get_string(quota, "metadata.name");
        bool applies = !(json_get(quota, "spec.scopes") || json_get(quota, "spec.scopeSelector")) ||
                       strstr(refusal.msg, arena_printf(api->arena, REFUSAL_PREFIX "%s,", name));
        if (applies && check_quota(quota, old_claim, new_class, err) < 0)
            return err_code(err);
    }
    return 0;
}
