#include "admin/api.h"

#include "base/str.h"

struct exchange {
    struct arena *arena;
    struct json *reply;
    struct err *err;
    int result;
    bool answered;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct exchange *exchange = context;
    exchange->answered = true;
    exchange->reply = json_copy(exchange->arena, reply->body);
    if (!reply->err)
        return;
    *exchange->err = *reply->err;
    // A missing kubeconfig must not read as a missing object.
    if (reply->status == 0 && exchange->err->code == -ENOENT)
        exchange->err->code = -ENOTCONN;
    exchange->result = err_code(exchange->err);
}

static void close_loop(struct api *api)
{
    uv_run(&api->loop, UV_RUN_DEFAULT);
    uv_loop_close(&api->loop);
    api->client = NULL;
}

int api_send(struct api *api, const struct kube_request *request, struct json **ret,
             struct err *err)
{
    if (ret)
        *ret = NULL;
    if (!api->client) {
        uv_loop_init(&api->loop);
        if (kube_client_new(&api->loop, api->kubeconfig_paths, &api->client, err) < 0) {
            close_loop(api);
            return err->code = -ENOTCONN;
        }
    }
    struct exchange exchange = {.arena = api->arena, .err = err};
    uv_update_time(&api->loop);
    kube_client_send(api->client, request, on_reply, &exchange);
    while (!exchange.answered)
        uv_run(&api->loop, UV_RUN_ONCE);
    if (ret && exchange.result == 0)
        *ret = exchange.reply;
    return exchange.result;
}

int api_call(struct api *api, const char *method, const char *path, const struct json *body,
             struct json **ret, struct err *err)
{
    const char *content_type = str_eq(method, "PATCH") ? KUBE_MERGE_PATCH : NULL;
    return api_send(api, &(struct kube_request){method, path, content_type, body}, ret, err);
}

int api_find(struct api *api, const char *path, struct json **ret, struct err *err)
{
    int r = api_call(api, "GET", path, NULL, ret, err);
    return r == -ENOENT ? 0 : r;
}

int api_list(struct api *api, const struct kube_kind *kind, const char *selector, struct json **ret,
             struct err *err)
{
    struct arena *arena = api->arena;
    const char *base = kube_path(arena, kind->api_version, kind->plural, NULL, NULL), *token = "";
    *ret = json_new(arena, JSON_ARRAY);
    do {
        struct json *page;
        const char *path = arena_printf(arena, "%s?limit=100&continue=%s&%s", base,
                                        kube_escape(arena, token), str_or(selector, ""));
        if (api_find(api, path, &page, err) < 0)
            return err_wrap(err, "list %s", kind->plural);
        for (struct json *item = json_first(json_member(page, "items")), *next; item; item = next) {
            next = item->next;
            item->next = NULL;
            json_append(*ret, item);
        }
        token = json_get_string(page, "metadata.continue");
    } while (!str_empty(token));
    return 0;
}

int api_may(struct api *api, const char *verb, const char *group, const char *resource,
            struct err *err)
{
    struct json *review =
        json_build(api->arena, "{spec: {resourceAttributes: {verb: %s, group: %s, resource: %s}}}",
                   verb, group, resource);
    int r = api_call(api, "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review,
                     &review, err);
    return r < 0 ? r : json_get_bool(review, "status.allowed");
}

int api_require_administrator(struct api *api, struct err *err)
{
    int r = api_may(api, "delete", "rbac.authorization.k8s.io", "clusterroles", err);
    if (r == 0)
        return err_set(err, -EACCES,
                       "these credentials may not change roles; give an "
                       "administrator's with --kubeconfig");
    return r < 0 ? r : 0;
}

void api_close(struct api *api)
{
    if (!api->client)
        return;
    kube_client_stop(api->client);
    close_loop(api);
}
