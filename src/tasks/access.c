#include "tasks/access.h"

int access_is_allowed(struct kube_sync *api, const char *verb, const char *group,
                      const char *resource, struct err *err)
{
    struct json *review =
        json_build(api->arena, "{spec: {resourceAttributes: {verb: %s, group: %s, resource: %s}}}",
                   verb, group, resource);
    int r = kube_sync_call(api, "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                           review, &review, err);
    return r < 0 ? r : json_get_bool(review, "status.allowed");
}

int access_require_administrator(struct kube_sync *api, struct err *err)
{
    int r = access_is_allowed(api, "delete", "rbac.authorization.k8s.io", "clusterroles", err);
    if (r == 0)
        return err_set(err, -EACCES,
                       "these credentials may not change roles; give an "
                       "administrator's with --kubeconfig");
    return r < 0 ? r : 0;
}
