#include "tasks/credentials.h"

#include "base/str.h"
#include "codec/base64.h"
#include "kube/client/sync.h"
#include "model/names.h"

#define ACCOUNT "orlop"

const char *credentials_secret_name(struct arena *arena, const char *name)
{
    return arena_printf(arena, ACCOUNT "-token-%s", name);
}

static int fetch_token(struct kube_sync *api, const struct credentials_request *request,
                       struct buf *token, struct err *err)
{
    struct arena *arena = api->arena;
    struct json *reply;
    const char *account = kube_path(arena, "v1", "serviceaccounts", DAEMON_NAMESPACE, ACCOUNT);
    int r = kube_sync_call(api, "GET", account, NULL, NULL, err);
    if (r == -ENOENT)
        return err_set(err, r,
                       "there is no ServiceAccount " DAEMON_NAMESPACE "/" ACCOUNT
                       "; run `orlop apply` first");
    if (r < 0)
        return r;

    const char *name = credentials_secret_name(arena, request->name);
    const char *path = kube_path(arena, "v1", "secrets", DAEMON_NAMESPACE, name);
    struct json *secret =
        json_build(arena,
                   "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, "
                   "metadata: {name: %s, annotations: {kubernetes.io/service-account.name: %s}}}",
                   name, ACCOUNT);
    r = kube_sync_send(
        api,
        &(struct kube_request){.method = "PATCH",
                               .path = arena_printf(arena, "%s?fieldManager=" FIELD_MANAGER, path),
                               .content_type = KUBE_APPLY_PATCH,
                               .body = secret},
        &reply, err);
    struct kube_wait wait = kube_wait_for(request->timeout_ms);
    while (r == 0) {
        const char *encoded = json_get_string(reply, "data.token");
        if (!str_empty(encoded) && base64_decode(encoded, strlen(encoded), token))
            return 0;
        if (!kube_wait_pause(&wait))
            return err_set(err, -ETIMEDOUT,
                           "Secret " DAEMON_NAMESPACE "/%s got no token; check that "
                           "kube-controller-manager is running",
                           name);
        r = kube_sync_call(api, "GET", path, NULL, &reply, err);
    }
    return err_wrap(err, "Secret " DAEMON_NAMESPACE "/%s", name);
}

static struct json *describe(struct arena *arena, const struct credentials_request *request,
                             const char *token)
{
    const struct kubeconfig *admin = request->admin;
    auto_buf struct buf authority = {0};
    base64_encode(admin->ca_pem, strlen(admin->ca_pem), &authority);
    return json_build(
        arena,
        "{apiVersion: v1, kind: Config, current-context: orlop, clusters: [{name: cluster, "
        "cluster: {server: %s, tls-server-name: %s, certificate-authority-data: %s}}], users: "
        "[{name: orlop, user: {token: %s}}], contexts: [{name: orlop, context: {cluster: cluster, "
        "user: orlop}}]}",
        str_or(request->server, admin->server), admin->tls_server_name, buf_text(&authority),
        token);
}

int credentials_issue(struct arena *arena, const struct credentials_request *request,
                      struct json **ret_kubeconfig, struct err *err)
{
    const char *const paths[] = {request->admin->path, NULL};
    auto_kube_sync struct kube_sync api = {.kubeconfig_paths = paths, .arena = arena};
    auto_buf struct buf token = {0};
    int r = fetch_token(&api, request, &token, err);
    if (r == 0)
        *ret_kubeconfig = describe(arena, request, buf_text(&token));
    return r;
}
