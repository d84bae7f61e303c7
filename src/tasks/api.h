// The API server as a command sees it: one blocking call after another, with the caller's own
// credentials, since the daemon's minimal role may not make or delete claims.
#pragma once

#include "kube/client/client.h"
#include "kube/object.h"

// Set the first two members; the first call connects.
struct api {
    const char *const *kubeconfig_paths; // as for kube_client_new
    struct arena *arena;                 // holds the replies
    uv_loop_t loop;
    struct kube_client *client;
};

// PATCH is a merge patch. `body` and `ret` may be NULL. 404 is -ENOENT; any failure but that of a
// request which was sent and refused leaves open whether a write has happened. A GET of a
// list goes page by page, and gives an object with "items" alone.
int api_call(struct api *api, const char *method, const char *path, const struct json *body,
             struct json **ret, struct err *err);
int api_send(struct api *api, const struct kube_request *request, struct json **ret,
             struct err *err);
// A GET for which absence is no failure: *ret is then NULL.
int api_find(struct api *api, const char *path, struct json **ret, struct err *err);
// An array of the kind's objects in all namespaces; empty if the kind is not served. `selector` is
// NULL or an escaped query, such as "labelSelector=a%3Db".
int api_list(struct api *api, const struct kube_kind *kind, const char *selector, struct json **ret,
             struct err *err);
// The two below read the list at `path`, which may have a query, and keep only `fields` of each
// object (see kube_trim). Prefer them wherever a tenant can make or change the objects.
// An array; empty if the kind is not served.
int api_list_fields(struct api *api, const char *path, const char *fields, struct json **ret,
                    struct err *err);
// Holds one page at a time. `visit` may make calls, and ends the list with a negative errno, which
// is returned. A kind that is not served has no objects.
typedef int api_visit_fn(void *context, const struct json *object);
int api_each(struct api *api, const char *path, const char *fields, api_visit_fn *visit,
             void *context, struct err *err);
// The path of a kind's list in all namespaces. `selector` is as for api_list.
const char *api_list_path(struct api *api, const struct kube_kind *kind, const char *selector);
// 1 if the credentials allow the verb throughout the cluster, 0 if not, or a negative errno.
int api_may(struct api *api, const char *verb, const char *group, const char *resource,
            struct err *err);
// Fails unless they could install and remove Orlop's roles.
int api_require_administrator(struct api *api, struct err *err);
// Also before long work, during which nobody would tend the connection. A later call makes another.
void api_close(struct api *api);

#define auto_api __attribute__((cleanup(api_close)))
