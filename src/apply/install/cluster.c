#include "apply/install/cluster.h"

#include "base/str.h"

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
        clusters[role] = (struct cluster){.api = {.client = clients[role],
                                                  .thread = thread,
                                                  .deadline_ms = deadline_ms,
                                                  .shortest_call_ms = shortest_call_ms},
                                          .title = name[0],
                                          .reason = name[1]};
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

static struct kube_answer lost_answer(const struct cluster *cluster)
{
    return (struct kube_answer){.code = -ENOTCONN, .message = cluster->lost};
}

// Without this, each of a hundred objects would wait out its own timeout on a silent server.
static struct kube_answer note_if_lost(struct cluster *cluster, struct kube_answer answer)
{
    if (!cluster->lost && answer.message && (answer.status == 0 || answer.status == 401))
        cluster->lost =
            arena_printf(&cluster->arena, "cannot reach %s: %s", cluster->title, answer.message);
    return cluster->lost ? lost_answer(cluster) : answer;
}

static struct kube_answer call(struct cluster *cluster, struct arena *arena,
                               const struct kube_request *request, const char *fields)
{
    if (cluster->lost)
        return lost_answer(cluster);
    return note_if_lost(cluster, kube_sync_exchange(&cluster->api, arena, request, fields));
}

struct kube_answer cluster_send(struct cluster *cluster, struct arena *arena, const char *method,
                                const char *path, const struct json *body)
{
    const struct kube_request request = {method, path,
                                         str_eq(method, "PATCH") ? KUBE_APPLY_PATCH : NULL, body};
    return call(cluster, arena, &request, NULL);
}

struct kube_answer cluster_get_fields(struct cluster *cluster, struct arena *arena,
                                      const char *path, const char *fields)
{
    return call(cluster, arena, &(struct kube_request){.method = "GET", .path = path}, fields);
}

struct visitor {
    const struct cluster *cluster;
    void (*visit)(void *context, const struct json *object);
    void *context;
};

static int visit_until_lost(void *context, const struct json *object)
{
    const struct visitor *visitor = context;
    visitor->visit(visitor->context, object);
    return visitor->cluster->lost ? -ENOTCONN : 0;
}

struct kube_answer cluster_each(struct cluster *cluster, struct arena *arena, const char *path,
                                const char *fields,
                                void (*visit)(void *context, const struct json *object),
                                void *context)
{
    if (cluster->lost)
        return lost_answer(cluster);
    struct visitor visitor = {cluster, visit, context};
    return note_if_lost(
        cluster, kube_sync_pages(&cluster->api, arena, path, fields, visit_until_lost, &visitor));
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

bool answer_is_transient(const struct kube_answer *answer)
{
    // The server answers 500 for an object that does not fit its schema.
    if (answer->status == 500)
        return !str_after(answer->message, "failed to create typed patch object") &&
               !str_after(answer->message, "failed to convert new object");
    return answer->status == 0 || answer->status == 409 || answer->status == 429 ||
           answer->status > 500;
}
