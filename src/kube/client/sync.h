// The API server as a command sees it: one blocking call after another, with the caller's own
// credentials, since the daemon's minimal role may not make or delete claims.
#pragma once

#include "kube/client/client.h"
#include "kube/object.h"

// Set the first two members; the first call connects.
struct kube_sync {
    const char *const *kubeconfig_paths; // as for kube_client_new
    struct arena *arena;                 // holds the replies
    uv_loop_t loop;
    struct kube_client *client;
};

// PATCH is a merge patch. `body` and `ret` may be NULL. 404 is -ENOENT; any failure but that of a
// request which was sent and refused leaves open whether a write has happened. A GET of a
// list goes page by page, and gives an object with "items" alone.
int kube_sync_call(struct kube_sync *api, const char *method, const char *path,
                   const struct json *body, struct json **ret, struct err *err);
int kube_sync_send(struct kube_sync *api, const struct kube_request *request, struct json **ret,
                   struct err *err);
// A GET for which absence is no failure: *ret is then NULL.
int kube_sync_find(struct kube_sync *api, const char *path, struct json **ret, struct err *err);
// An array of the kind's objects in all namespaces; empty if the kind is not served. `selector` is
// NULL or an escaped query, such as "labelSelector=a%3Db".
int api_list(struct kube_sync *api, const struct kube_kind *kind, const char *selector,
             struct json **ret, struct err *err);
// The two below read the list at `path`, which may have a query, and keep only `fields` of each
// object (see kube_trim). Prefer them wherever a tenant can make or change the objects.
// An array; empty if the kind is not served.
int kube_sync_list(struct kube_sync *api, const char *path, const char *fields, struct json **ret,
                   struct err *err);
// Holds one page at a time. `visit` may make calls, and ends the list with a negative errno, which
// is returned. A kind that is not served has no objects.
typedef int kube_visit_fn(void *context, const struct json *object);
int kube_sync_each(struct kube_sync *api, const char *path, const char *fields,
                   kube_visit_fn *visit, void *context, struct err *err);
// The path of a kind's list in all namespaces. `selector` is as for api_list.
const char *kube_sync_list_path(struct kube_sync *api, const struct kube_kind *kind,
                                const char *selector);
// 1 if the credentials allow the verb throughout the cluster, 0 if not, or a negative errno.
int access_is_allowed(struct kube_sync *api, const char *verb, const char *group,
                      const char *resource, struct err *err);
// Fails unless they could install and remove Orlop's roles.
int access_require_administrator(struct kube_sync *api, struct err *err);
// Also before long work, during which nobody would tend the connection. A later call makes another.
void kube_sync_close(struct kube_sync *api);

#define auto_kube_sync __attribute__((cleanup(kube_sync_close)))
