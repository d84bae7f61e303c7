#include "admin/credentials.h"

#include "base/clock.h"
#include "base/str.h"
#include "codec/base64.h"
#include "controllers/names.h"
#include "kube/client.h"

#define ACCOUNT "orlop"

enum { POLL_MS = 200 };

struct session {
    uv_loop_t loop;
    struct kube_client *client;
    struct arena *arena;
    struct json *reply;
    struct err *err;
    int result;
    bool answered;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct session *session = context;
    session->answered = true;
    session->reply = json_copy(session->arena, reply->body);
    session->result = 0;
    if (reply->err) {
        *session->err = *reply->err;
        session->result = err_code(reply->err);
    }
}

static int call(struct session *session, struct kube_request request)
{
    session->answered = false;
    kube_client_send(session->client, &request, on_reply, session);
    while (!session->answered)
        uv_run(&session->loop, UV_RUN_ONCE);
    return session->result;
}

const char *credentials_secret_name(struct arena *arena, const char *name)
{
    return arena_printf(arena, ACCOUNT "-token-%s", name);
}

static int fetch_token(struct session *session, const struct credentials_request *request,
                       struct buf *token)
{
    struct arena *arena = session->arena;
    struct err *err = session->err;
    const char *account = kube_path(arena, "v1", "serviceaccounts", DAEMON_NAMESPACE, ACCOUNT);
    int r = call(session, (struct kube_request){.method = "GET", .path = account});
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
    r = call(session, (struct kube_request){
                          .method = "PATCH",
                          .path = arena_printf(arena, "%s?fieldManager=" FIELD_MANAGER, path),
                          .content_type = KUBE_APPLY_PATCH,
                          .body = secret});
    int64_t deadline_ms = clock_steady_ms() + request->timeout_ms;
    while (r == 0) {
        const char *encoded = json_get_string(session->reply, "data.token");
        if (!str_empty(encoded) && base64_decode(encoded, strlen(encoded), token))
            return 0;
        if (clock_steady_ms() > deadline_ms)
            return err_set(err, -ETIMEDOUT,
                           "Secret " DAEMON_NAMESPACE "/%s got no token; check that "
                           "kube-controller-manager is running",
                           name);
        uv_sleep(POLL_MS);
        r = call(session, (struct kube_request){.method = "GET", .path = path});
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
    struct session session = {.arena = arena, .err = err};
    auto_buf struct buf token = {0};
    uv_loop_init(&session.loop);
    const char *const paths[] = {request->admin->path, NULL};
    int r = kube_client_new(&session.loop, paths, &session.client, err);
    if (r == 0) {
        r = fetch_token(&session, request, &token);
        kube_client_stop(session.client);
    }
    uv_run(&session.loop, UV_RUN_DEFAULT);
    uv_loop_close(&session.loop);
    if (r == 0)
        *ret_kubeconfig = describe(arena, request, buf_text(&token));
    return r;
}
