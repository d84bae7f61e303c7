#include "apply/install/cluster.h"

#include "base/clock.h"
#include "base/str.h"
#include "kube/client/pager.h"

void clusters_open(struct cluster clusters[CLUSTER_ROLES], struct kube_thread *thread,
                   struct kube_client *const clients[CLUSTER_ROLES], int64_t deadline_ms,
                   int64_t shortest_call_ms)
{
    static const char *const names[][2] = {
        [CLUSTER_GUEST] = {"the guest cluster", "GuestClusterUnreachable"},
        [CLUSTER_MANAGEMENT] = {"the management cluster", "ManagementClusterUnreachable"},
        [CLUSTER_ROLES] = {"the cluster", "ClusterUnreachable"},
    };
    for (int role = 0; role < CLUSTER_ROLES; role++) {
        const char *const *name = names[clients[CLUSTER_MANAGEMENT] ? role : CLUSTER_ROLES];
        clusters[role] = (struct cluster){thread,      clients[role],    name[0],     name[1],
                                          deadline_ms, shortest_call_ms, .lost = NULL};
    }
}

void clusters_forget(struct cluster clusters[CLUSTER_ROLES])
{
    for (struct cluster *cluster = clusters; cluster < clusters + CLUSTER_ROLES; cluster++) {
        map_free(&cluster->discovery);
        cluster->discovery = (struct map){0};
        arena_free(&cluster->arena);
        cluster->lost = NULL;
    }
}

static struct kube_answer call(struct cluster *cluster, struct arena *arena,
                               const struct kube_request *request, const struct kube_trim *trim)
{
    if (!cluster->lost) {
        int64_t limit_ms = cluster->deadline_ms - clock_steady_ms();
        if (limit_ms < cluster->shortest_call_ms)
            limit_ms = cluster->shortest_call_ms;
        struct kube_answer answer =
            kube_thread_call(cluster->thread, cluster->client, request, trim, limit_ms, arena);
        if (answer.status != 0 && answer.status != 401)
            return answer;
        cluster->lost =
            arena_printf(&cluster->arena, "cannot reach %s: %s", cluster->title, answer.message);
    }
    return (struct kube_answer){.message = cluster->lost};
}

struct kube_answer cluster_send(struct cluster *cluster, struct arena *arena, const char *method,
                                const char *path, const struct json *body)
{
    const struct kube_request request = {method, path,
                                         str_eq(method, "PATCH") ? KUBE_APPLY_PATCH : NULL, body};
    return call(cluster, arena, &request, &(struct kube_trim){0});
}

struct kube_answer cluster_get_fields(struct cluster *cluster, struct arena *arena,
                                      const char *path, const char *fields)
{
    return call(cluster, arena, &(struct kube_request){.method = "GET", .path = path},
                &(struct kube_trim){.fields = fields});
}

struct kube_answer cluster_each(struct cluster *cluster, struct arena *arena, const char *path,
                                const char *fields,
                                void (*visit)(void *context, const struct json *object),
                                void *context)
{
    auto_pager struct kube_pager pager = {.path = path, .fields = fields};
    for (;;) {
        auto_arena struct arena scratch = {0};
        struct kube_request request;
        struct kube_trim trim;
        if (!kube_pager_next(&pager, &scratch, &request, &trim))
            return (struct kube_answer){0};
        struct kube_answer page = call(cluster, &scratch, &request, &trim);
        if (!kube_pager_take(&pager, page.status, page.body))
            return (struct kube_answer){
                page.status, NULL,
                arena_strdup(arena, str_or(page.message, "the response is not a complete list"))};
        JSON_FOREACH (object, json_member(page.body, "items"))
            visit(context, object);
    }
}

struct kube_answer cluster_get(struct cluster *cluster, struct arena *arena, const char *path)
{
    return cluster_send(cluster, arena, "GET", path, NULL);
}

struct kube_answer cluster_apply(struct cluster *cluster, struct arena *arena, const char *path,
                                 const struct json *object, bool dry_run)
{
    path = arena_printf(arena, "%s&fieldValidation=Strict%s", kube_apply_path(arena, path),
                        dry_run ? "&dryRun=All" : "");
    return cluster_send(cluster, arena, "PATCH", path, object);
}

struct kube_answer cluster_discover(struct cluster *cluster, const char *api_version)
{
    struct arena *arena = &cluster->arena;
    struct kube_answer *answer = map_get(&cluster->discovery, api_version);
    if (!answer) {
        answer = ARENA_NEW(arena, struct kube_answer);
        *answer = cluster_get(
            cluster, arena,
            arena_printf(arena, "/%s/%s", strchr(api_version, '/') ? "apis" : "api", api_version));
        map_put(&cluster->discovery, arena_strdup(arena, api_version), answer);
    }
    return *answer;
}

const struct json *discovery_find_kind(const struct json *list, const char *kind)
{
    JSON_FOREACH (resource, json_member(list, "resources")) {
        const char *plural = json_get_string(resource, "name");
        if (plural && !strchr(plural, '/') && str_eq(json_get_string(resource, "kind"), kind))
            return resource;
    }
    return NULL;
}

bool answer_is_passing(const struct kube_answer *answer)
{
    // The server answers 500 for an object that does not fit its schema.
    if (answer->status == 500)
        return !str_after(answer->message, "failed to create typed patch object") &&
               !str_after(answer->message, "failed to convert new object");
    return answer->status == 0 || answer->status == 409 || answer->status == 429 ||
           answer->status > 500;
}
