#include "kube/reconcile/step.h"

#include "base/str.h"
#include "kube/name.h"

const struct err *reconcile_failure(const struct reconcile_context *ctx, const char *step_name)
{
    for (size_t i = 0; i < ARRAY_LEN(ctx->failed); i++)
        if (str_eq(ctx->failed[i].name, step_name))
            return ctx->failed[i].err;
    return NULL;
}

struct step step_done(void)
{
    return (struct step){.kind = STEP_DONE};
}

struct step step_wake(int64_t ms)
{
    return (struct step){.kind = STEP_WAKE, .wake_ms = ms};
}

struct step step_with_event(struct step step, struct event *event)
{
    struct event **end = &step.event;
    while (*end)
        end = &(*end)->next;
    *end = event;
    return step;
}

static const char *path_of(struct arena *arena, const struct cached_objects *cache,
                           const char *namespace, const char *name)
{
    const struct kube_kind *kind = cache->kind;
    return kube_path(arena, kind->api_version, kind->plural, namespace, name);
}

static struct step request_about(const struct reconcile_context *ctx,
                                 const struct cached_objects *cache, const char *verb,
                                 const char *namespace, const char *name)
{
    const struct kube_object *cached = cached_object(cache, namespace, name);
    const char *key = kube_key(ctx->arena, namespace, name);
    return (struct step){.kind = STEP_REQUEST,
                         .name = str_join(ctx->arena, verb, " ", cache->kind->kind, " ", key, NULL),
                         .request.path = path_of(ctx->arena, cache, namespace, name),
                         .target_kind = cache->kind,
                         .target_key = key,
                         .target_uid = cached ? arena_strdup(ctx->arena, cached->uid) : NULL};
}

bool reconcile_has_refreshed(const struct reconcile_context *ctx,
                             const struct cached_objects *cache, const char *namespace,
                             const char *name)
{
    const char *path = path_of(ctx->arena, cache, namespace, name);
    return strstr(ctx->refreshed, str_join(ctx->arena, "\n", path, "\n", NULL));
}

struct step step_refresh(const struct reconcile_context *ctx, const struct cached_objects *cache,
                         const char *namespace, const char *name)
{
    struct step step = request_about(ctx, cache, "read", namespace, name);
    step.request.method = "GET";
    return step;
}

struct step step_refresh_selected(const struct reconcile_context *ctx,
                                  const struct cached_objects *cache, const char *namespace,
                                  const char *selector, int most)
{
    struct arena *arena = ctx->arena;
    return (struct step){
        .kind = STEP_REQUEST,
        .name = arena_printf(arena, "list the selected %s of %s", cache->kind->plural, namespace),
        .request = {.method = "GET",
                    .path = arena_printf(arena, "%s?limit=%d&labelSelector=%s",
                                         path_of(arena, cache, namespace, NULL), most,
                                         kube_escape(arena, selector))},
        .target_kind = cache->kind};
}

bool reconcile_has_read(const struct reconcile_context *ctx, const struct step *read)
{
    return strstr(ctx->refreshed, str_join(ctx->arena, "\n", read->request.path, "\n", NULL));
}

static struct step request_with_whole(const struct reconcile_context *ctx,
                                      const struct cached_objects *cache, const char *verb,
                                      struct json *body)
{
    const struct kube_kind *kind = cache->kind;
    json_set(body, "apiVersion", json_build(ctx->arena, "%s", kind->api_version));
    json_set(body, "kind", json_build(ctx->arena, "%s", kind->kind));
    struct step step = request_about(ctx, cache, verb, json_get_string(body, "metadata.namespace"),
                                     json_get_string(body, "metadata.name"));
    step.request.body = body;
    return step;
}

struct step step_create(const struct reconcile_context *ctx, const struct cached_objects *cache,
                        struct json *body)
{
    struct step step = request_with_whole(ctx, cache, "create", body);
    step.request.method = "POST";
    step.request.path =
        path_of(ctx->arena, cache, json_get_string(body, "metadata.namespace"), NULL);
    return step;
}

struct step step_apply(const struct reconcile_context *ctx, const struct cached_objects *cache,
                       struct json *body)
{
    struct step step = request_with_whole(ctx, cache, "apply", body);
    step.request.method = "PATCH";
    step.request.content_type = KUBE_APPLY_PATCH;
    step.request.path = kube_apply_path(ctx->arena, step.request.path);
    return step;
}

struct step step_patch(const struct reconcile_context *ctx, const struct cached_objects *cache,
                       const struct kube_object *object, struct json *patch)
{
    if (!json_member(patch, "metadata"))
        json_set(patch, "metadata", json_new(ctx->arena, JSON_OBJECT));
    json_set(json_member(patch, "metadata"), "resourceVersion",
             json_build(ctx->arena, "%s", object->resource_version));
    struct step step = request_about(ctx, cache, "update", object->namespace, object->name);
    step.request.method = "PATCH";
    step.request.content_type = KUBE_MERGE_PATCH;
    step.request.body = patch;
    return step;
}

struct step step_patch_status(const struct reconcile_context *ctx,
                              const struct cached_objects *cache, const struct kube_object *object,
                              struct json *patch)
{
    struct step step = step_patch(ctx, cache, object, patch);
    step.name = str_join(ctx->arena, step.name, " (status)", NULL);
    step.request.path = str_join(ctx->arena, step.request.path, "/status", NULL);
    return step;
}

struct step step_delete(const struct reconcile_context *ctx, const struct cached_objects *cache,
                        const struct kube_object *object)
{
    struct step step = request_about(ctx, cache, "delete", object->namespace, object->name);
    step.request.method = "DELETE";
    step.request.body = json_build(ctx->arena, "{preconditions: {uid: %s, resourceVersion: %s}}",
                                   object->uid, object->resource_version);
    return step;
}

bool has_finalizer(const struct kube_object *object, const char *finalizer)
{
    return strv_contains(object->finalizers, finalizer);
}

struct json *finalizers_changed(struct arena *arena, const struct kube_object *object,
                                const char *const *add, const char *const *drop)
{
    struct json *result = json_new(arena, JSON_ARRAY);
    for (const char *const *name = object->finalizers; name && *name; name++)
        if (!strv_contains(drop, *name))
            json_append(result, json_build(arena, "%s", *name));
    for (const char *const *name = add; name && *name; name++)
        if (!has_finalizer(object, *name))
            json_append(result, json_build(arena, "%s", *name));
    return result;
}

struct step step_change_finalizers(const struct reconcile_context *ctx,
                                   const struct cached_objects *cache,
                                   const struct kube_object *object, const char *const *add,
                                   const char *const *drop)
{
    return step_patch(ctx, cache, object,
                      json_build(ctx->arena, "{metadata: {finalizers: %p}}",
                                 finalizers_changed(ctx->arena, object, add, drop)));
}
