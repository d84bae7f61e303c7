#include "kube/client/sync.h"

#include "base/str.h"
#include "kube/client/pager.h"

struct exchange {
    struct arena *arena; // NULL if nobody wants the reply
    struct json *reply;
    struct err *err;
    int status, result;
    bool answered;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct exchange *exchange = context;
    exchange->answered = true;
    exchange->status = reply->status;
    exchange->reply = exchange->arena ? json_copy(exchange->arena, reply->body) : NULL;
    if (!reply->err)
        return;
    *exchange->err = *reply->err;
    // A missing kubeconfig must not read as a missing object.
    if (reply->status == 0 && exchange->err->code == -ENOENT)
        exchange->err->code = -ENOTCONN;
    exchange->result = err_code(exchange->err);
}

static void close_loop(struct kube_sync *api)
{
    uv_run(&api->loop, UV_RUN_DEFAULT);
    uv_loop_close(&api->loop);
    api->client = NULL;
}

static int exchange_with(struct kube_sync *api, const struct kube_request *request,
                         const struct kube_trim *trim, struct exchange *exchange)
{
    if (!api->client) {
        uv_loop_init(&api->loop);
        if (kube_client_new(&api->loop, api->kubeconfig_paths, &api->client, exchange->err) < 0) {
            close_loop(api);
            return exchange->err->code = -ENOTCONN;
        }
    }
    uv_update_time(&api->loop);
    kube_client_send_trimmed(api->client, request, trim, on_reply, exchange);
    while (!exchange->answered)
        uv_run(&api->loop, UV_RUN_ONCE);
    return exchange->result;
}

int kube_sync_send(struct kube_sync *api, const struct kube_request *request, struct json **ret,
                   struct err *err)
{
    struct exchange exchange = {.arena = ret ? api->arena : NULL, .err = err};
    struct kube_trim trim = {.fields = ret ? NULL : "kind"};
    int r = exchange_with(api, request, &trim, &exchange);
    if (ret)
        *ret = r == 0 ? exchange.reply : NULL;
    return r;
}

// 1 if the list has been read, and 0, with the server's words in `err`, if there is none.
static int visit_pages(struct kube_sync *api, const char *path, const char *fields,
                       kube_visit_fn *visit, void *context, struct err *err)
{
    auto_pager struct kube_pager pager = {.path = path, .fields = fields};
    for (;;) {
        auto_arena struct arena arena = {0};
        struct kube_request request;
        struct kube_trim trim;
        if (!kube_pager_next(&pager, &arena, &request, &trim))
            return 1;
        struct exchange page = {.arena = &arena, .err = err};
        int r = exchange_with(api, &request, &trim, &page);
        if (!kube_pager_take(&pager, page.status, page.reply)) {
            if (r == 0)
                err_format(err, -EPROTO, "the response is not a complete list");
            if (r == -ENOENT && !pager.token)
                return 0;
            const char *plural = (char *)memrchr(path, '/', strcspn(path, "?")) + 1;
            return err_wrap(err, "list %.*s", (int)strcspn(plural, "?"), plural);
        }
        JSON_FOREACH (object, json_member(page.reply, "items"))
            if ((r = visit(context, object)) < 0)
                return r;
    }
}

int kube_sync_each(struct kube_sync *api, const char *path, const char *fields,
                   kube_visit_fn *visit, void *context, struct err *err)
{
    int r = visit_pages(api, path, fields, visit, context, err);
    return r < 0 ? r : 0;
}

struct collection {
    struct arena *arena;
    struct json *objects;
};

static int collect(void *context, const struct json *object)
{
    struct collection *collection = context;
    json_append(collection->objects, json_copy(collection->arena, object));
    return 0;
}

int kube_sync_list(struct kube_sync *api, const char *path, const char *fields, struct json **ret,
                   struct err *err)
{
    *ret = json_new(api->arena, JSON_ARRAY);
    return kube_sync_each(api, path, fields, collect, &(struct collection){api->arena, *ret}, err);
}

static int get_list(struct kube_sync *api, const char *path, struct json **ret, struct err *err)
{
    struct json *list = json_build(api->arena, "{items: []}");
    int r =
        visit_pages(api, path, NULL, collect, &(struct collection){api->arena, list->first}, err);
    *ret = r > 0 ? list : NULL;
    return r > 0 ? 0 : err_code(err);
}

int kube_sync_call(struct kube_sync *api, const char *method, const char *path,
                   const struct json *body, struct json **ret, struct err *err)
{
    if (ret && str_eq(method, "GET") && kube_path_is_whole_list(path))
        return get_list(api, path, ret, err);
    const char *content_type = str_eq(method, "PATCH") ? KUBE_MERGE_PATCH : NULL;
    return kube_sync_send(api, &(struct kube_request){method, path, content_type, body}, ret, err);
}

int kube_sync_find(struct kube_sync *api, const char *path, struct json **ret, struct err *err)
{
    int r = kube_sync_call(api, "GET", path, NULL, ret, err);
    return r == -ENOENT ? 0 : r;
}

const char *kube_sync_list_path(struct kube_sync *api, const struct kube_kind *kind,
                                const char *selector)
{
    const char *path = kube_path(api->arena, kind->api_version, kind->plural, NULL, NULL);
    return selector ? str_join(api->arena, path, "?", selector, NULL) : path;
}

int api_list(struct kube_sync *api, const struct kube_kind *kind, const char *selector,
             struct json **ret, struct err *err)
{
    return kube_sync_list(api, kube_sync_list_path(api, kind, selector), NULL, ret, err);
}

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

void kube_sync_close(struct kube_sync *api)
{
    if (!api->client)
        return;
    kube_client_stop(api->client);
    close_loop(api);
}
