#include "tasks/credentials.h"

#include <sys/mman.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/base64.h"
#include "codec/yaml.h"
#include "kube/client/sync.h"
#include "model/names.h"

#define ACCOUNT "orlop"
// Pods reach the API server by this name, so it has a certificate for it from the cluster's CAs.
#define NAME_IN_CLUSTER "kubernetes.default.svc"

struct draft {
    const char *server, *tls_server_name, *authorities, *token;
};

const char *credentials_secret_name(struct arena *arena, const char *name)
{
    return arena_printf(arena, ACCOUNT "-token-%s", name);
}

// Empty if the Secret lacks it.
static const char *secret_value(struct arena *arena, const struct json *secret, const char *key)
{
    const struct json *value = json_member(json_member(secret, "data"), key);
    auto_buf struct buf bytes = {0};
    bool is_set = json_is(value, JSON_STRING) && base64_decode(value->text, value->length, &bytes);
    return is_set ? arena_strdup(arena, buf_text(&bytes)) : "";
}

// The administrator's CA may vouch for localhost alone, as MicroShift's does. The Secret has the
// CAs that pods trust, which there include the one for the node's name.
static const char *all_authorities(struct arena *arena, const char *admins, const char *clusters)
{
    return strstr(admins, clusters) ? admins : arena_printf(arena, "%s\n%s", admins, clusters);
}

static int fetch_token(struct kube_sync *api, const struct credentials_request *request,
                       struct draft *draft, struct err *err)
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
        draft->token = secret_value(arena, reply, "token");
        if (!str_empty(draft->token)) {
            draft->authorities = all_authorities(arena, request->admin->ca_pem,
                                                 secret_value(arena, reply, "ca.crt"));
            return 0;
        }
        if (!kube_wait_pause(&wait))
            return err_set(err, -ETIMEDOUT,
                           "Secret " DAEMON_NAMESPACE "/%s got no token; check that "
                           "kube-controller-manager is running",
                           name);
        r = kube_sync_call(api, "GET", path, NULL, &reply, err);
    }
    return err_wrap(err, "Secret " DAEMON_NAMESPACE "/%s", name);
}

static const char *describe(struct arena *arena, const struct draft *draft)
{
    auto_buf struct buf authorities = {0}, text = {0};
    base64_encode(draft->authorities, strlen(draft->authorities), &authorities);
    struct json *document = json_build(
        arena,
        "{apiVersion: v1, kind: Config, current-context: orlop, clusters: [{name: cluster, "
        "cluster: {server: %s, tls-server-name: %s, certificate-authority-data: %s}}], users: "
        "[{name: orlop, user: {token: %s}}], contexts: [{name: orlop, context: {cluster: cluster, "
        "user: orlop}}]}",
        draft->server, draft->tls_server_name, buf_text(&authorities), draft->token);
    yaml_write(&text, document);
    return arena_strdup(arena, buf_text(&text));
}

// Connects as the worker's daemon will, from a file in memory so that the token reaches no disk.
// Sets `why_not` unless it returns KUBE_CONNECTED.
static enum kube_state try_draft(struct arena *arena, const struct draft *draft,
                                 struct err *why_not)
{
    const char *text = describe(arena, draft);
    auto_close int fd = memfd_create("kubeconfig", MFD_CLOEXEC);
    if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0) {
        err_format_errno(why_not, "make a file in memory");
        return KUBE_NO_KUBECONFIG;
    }
    const char *const paths[] = {arena_printf(arena, "/proc/self/fd/%d", fd), NULL};
    auto_kube_sync struct kube_sync api = {.kubeconfig_paths = paths, .arena = arena};
    int r = kube_sync_call(&api, "GET", "/version", NULL, NULL, why_not);
    // With a wrong path in its address, the server is reached and refuses each request.
    if (!api.client || (r < 0 && kube_client_state(api.client) == KUBE_CONNECTED))
        return KUBE_BAD_KUBECONFIG;
    err_format(why_not, -ENOTCONN, "%s", kube_client_cause(api.client));
    return kube_client_state(api.client);
}

// A server's certificate often lacks the address that a worker uses. Changes the draft only if the
// other name helps.
static enum kube_state find_trusted_name(struct arena *arena, struct draft *draft,
                                         struct err *why_not)
{
    enum kube_state state = try_draft(arena, draft, why_not);
    struct draft renamed = *draft;
    renamed.tls_server_name = NAME_IN_CLUSTER;
    if (state != KUBE_UNTRUSTED || try_draft(arena, &renamed, &(struct err){0}) != KUBE_CONNECTED)
        return state;
    *draft = renamed;
    return KUBE_CONNECTED;
}

// For an address that only the worker can reach: asks the administrator's for the same name.
static enum kube_state try_by_detour(struct arena *arena, const struct credentials_request *request,
                                     struct draft *draft, struct err *why_not)
{
    const char *name = str_or(draft->tls_server_name, request->host);
    struct draft detour = *draft;
    detour.server = request->admin->server;
    detour.tls_server_name = name;
    enum kube_state state = find_trusted_name(arena, &detour, why_not);
    if (!str_eq(detour.tls_server_name, name))
        draft->tls_server_name = detour.tls_server_name;
    return state;
}

int credentials_issue(struct arena *arena, const struct credentials_request *request,
                      struct issued_kubeconfig *ret, struct err *err)
{
    const struct kubeconfig *admin = request->admin;
    const char *const paths[] = {admin->path, NULL};
    struct kube_sync api = {.kubeconfig_paths = paths, .arena = arena};
    struct draft draft = {.server = str_or(request->server, admin->server),
                          .tls_server_name = admin->tls_server_name};
    int r = fetch_token(&api, request, &draft, err);
    kube_sync_close(&api);
    if (r < 0)
        return r;

    *ret = (struct issued_kubeconfig){0};
    enum kube_state state = find_trusted_name(arena, &draft, err);
    if (state == KUBE_UNREACHABLE && request->server) {
        ret->unreached = arena_strdup(arena, err->msg);
        state = try_by_detour(arena, request, &draft, err);
    }
    if (state != KUBE_CONNECTED)
        return err_set(err, -ENOTCONN, "the kubeconfig would not work with %s: %.300s; %s",
                       draft.server, err->msg,
                       state == KUBE_UNAUTHORIZED
                           ? "check that this is the same cluster, and that it accepts tokens"
                       : state == KUBE_BAD_KUBECONFIG
                           ? "check the path in that address"
                           : "give --server an address that the API server's certificate names");
    ret->text = describe(arena, &draft);
    return 0;
}
