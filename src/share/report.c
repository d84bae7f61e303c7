// What `orlop status` and `orlop share list` say. Neither holds a key or a value.
#include "base/str.h"
#include "share/mounts.h"

#define CONDITION "SharedResources"

static void report_driver(const struct shares *shares, struct arena *arena, struct list *conditions)
{
    const char *obstacle = gate_obstacle(&shares->gate), *refusal = NULL;
    bool registered = shares->server && csi_server_registered(shares->server, &refusal);
    if (shares->gate.driver == DRIVER_FOREIGN)
        condition_add(conditions, arena, CONDITION_PROBLEM, CONDITION, "Degraded", "%s", obstacle);
    else if (shares->gate.state == GATE_OFF)
        condition_add(conditions, arena, CONDITION_NOTICE, CONDITION, "Disabled",
                      "the shares that pods still mount have been emptied: %s", obstacle);
    else if (obstacle)
        condition_add(conditions, arena, CONDITION_PROBLEM, CONDITION, "Waiting", "%s", obstacle);
    else if (shares->server_problem)
        condition_add(conditions, arena, CONDITION_PROBLEM, CONDITION, "NotServing", "%s",
                      shares->server_problem);
    else if (refusal)
        condition_add(conditions, arena, CONDITION_PROBLEM, CONDITION, "Refused",
                      "the kubelet refused the driver: %s", refusal);
    else if (!registered)
        condition_add(conditions, arena, CONDITION_NOTICE, CONDITION, "NotRegistered",
                      "the driver is served, and the kubelet has yet to register it");
    else
        condition_add(conditions, arena, CONDITION_OK, CONDITION, "Registered",
                      "the kubelet has registered the driver");
}

void shares_report(const struct shares *shares, struct arena *arena, struct list *conditions)
{
    if (shares->gate.state != GATE_ON && !shares->mounts.first)
        return;
    report_driver(shares, arena, conditions);
    const char *refusal = grants_watch_refusal(&shares->grants);
    if (refusal)
        condition_add_with_remedy(
            conditions, arena, CONDITION_NOTICE, "ShareRevocation", "Polling",
            "access is reviewed every 15 s",
            arena_printf(arena, "let Orlop list and watch roles and bindings: %s", refusal));
    LIST_FOREACH (struct share_mount, mount, &shares->mounts) {
        if (mount->state != MOUNT_WRITE_FAILED)
            continue;
        condition_add_with_remedy(conditions, arena, CONDITION_PROBLEM, "ShareFiles", "WriteFailed",
                                  mount->message, "see `orlop share list`");
        break;
    }
}

static int by_pod(const void *a, const void *b)
{
    const struct share_mount *left = *(void *const *)a, *right = *(void *const *)b;
    int order = strcmp(left->use.user.namespace, right->use.user.namespace);
    order = order ? order : strcmp(left->use.pod, right->use.pod);
    return order ? order : strcmp(left->target, right->target);
}

struct json *shares_list(const struct shares *shares, struct arena *arena)
{
    size_t count = 0;
    LIST_FOREACH (struct share_mount, mount, &shares->mounts)
        count++;
    const struct share_mount **sorted = arena_alloc(arena, count * sizeof *sorted);
    count = 0;
    LIST_FOREACH (struct share_mount, mount, &shares->mounts)
        if (mount->device)
            sorted[count++] = mount;
    qsort(sorted, count, sizeof *sorted, by_pod);

    struct json *result =
        json_build(arena, "{enabled: %d, mounts: []}", shares->gate.state == GATE_ON);
    for (size_t i = 0; i < count; i++) {
        const struct share_mount *mount = sorted[i];
        const struct share_user *user = &mount->use.user;
        json_append(
            json_member(result, "mounts"),
            json_build(arena,
                       "{namespace: %s, pod: %s, podUID: %s, serviceAccount: %s, kind: %s, "
                       "share: %s, refresh: %d, state: %s, filled: %d, message: %s, path: %s}",
                       user->namespace, mount->use.pod, mount->use.pod_uid, user->account,
                       share_kinds[user->type].share.kind, user->share, mount->use.refresh,
                       mount_state_name(mount->state), mount->origin != 0, mount->message,
                       mount->target));
    }
    return result;
}
