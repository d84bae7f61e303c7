#include "cli/undelete_choice.h"

#include "base/str.h"
#include "cli/confirm.h"
#include "cli/kept_list.h"
#include "kube/name.h"
#include "model/kinds.h"
#include "tasks/prebind.h"

static const char *namespace_of(const struct json *item)
{
    return str_or(json_get_string(item, "claim.namespace"),
                  json_get_string(item, "volumeSnapshot.namespace"));
}

bool undelete_is_asked_for(const struct undelete *undelete, const struct json *item)
{
    if (undelete->namespace)
        return str_eq(namespace_of(item), undelete->namespace);
    return str_eq(json_get_string(item, "id"), undelete->name) ||
           str_eq(listed_owner_key(undelete->arena, item), undelete->name);
}

static const struct json *pv_of(const struct undelete *undelete, const struct json *volume)
{
    JSON_FOREACH (pv, undelete->run.pvs)
        if (str_eq(json_get_string(pv, "spec.csi.volumeHandle"), json_get_string(volume, "id")))
            return pv;
    return NULL;
}

static int find_claim(const struct undelete *undelete, const char *namespace, const char *name,
                      struct json **ret, struct err *err)
{
    const struct record_owner owner = {.namespace = namespace, .name = name};
    return kube_sync_find(undelete->run.api, prebind_claim_path(undelete->arena, &owner), ret, err);
}

// 1 if the volume is on its way to being deleted.
static int is_being_deleted(const struct undelete *undelete, const struct json *volume,
                            struct err *err)
{
    const struct json *pv = pv_of(undelete, volume), *holder = json_get(pv, "spec.claimRef");
    struct json *claim;
    // The release of a PersistentVolume that never came to be used erases nothing.
    if (!json_member(holder, "uid") ||
        !json_equal(json_get(pv, "metadata.uid"), json_member(volume, "pvUid")) ||
        !str_eq(json_get_string(pv, "spec.persistentVolumeReclaimPolicy"), "Delete"))
        return 0;
    if (find_claim(undelete, json_get_string(holder, "namespace"), json_get_string(holder, "name"),
                   &claim, err) < 0)
        return err_code(err);
    return !json_equal(json_get(claim, "metadata.uid"), json_member(holder, "uid")) ||
           json_get(claim, "metadata.deletionTimestamp");
}

// *ret is NULL if there is none. A worker's credentials may list namespaces, but not get one.
static int find_namespace(const struct undelete *undelete, const char *name, struct json **ret,
                          struct err *err)
{
    struct kube_sync *api = undelete->run.api;
    const char *selector = str_join(undelete->arena, "fieldSelector=metadata.name%3D",
                                    kube_escape(undelete->arena, name), NULL);
    if (kube_sync_list(api, kube_sync_list_path(api, &namespace_kind, selector),
                       "metadata.uid metadata.deletionTimestamp", ret, err) < 0)
        return err_code(err);
    *ret = json_first(*ret);
    return 0;
}

// Reads everything. Returns 1 with the reason if a deletion that matters here has yet to finish.
static int look_once(struct undelete *undelete, struct err *err)
{
    struct adopt_run *run = &undelete->run;
    if (adopt_run_look_around(run, ITEM_VOLUME, NULL, err) < 0)
        return err_code(err);
    const char *namespace = str_or(undelete->namespace, run->claim.namespace), *going = NULL;
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        if (kept_list_read(run->socket, kind, undelete->arena, &undelete->kept[kind], err) < 0)
            return err_code(err);
        JSON_FOREACH (item, undelete->kept[kind]) {
            if (!undelete_is_asked_for(undelete, item) || json_get_bool(item, "replaced"))
                continue;
            namespace = str_or(namespace, namespace_of(item));
            going = json_get_bool(item, "objectsLeaving") ? json_get_string(item, "id") : going;
        }
    }
    JSON_FOREACH (volume, run->volumes) {
        int r =
            undelete_is_asked_for(undelete, volume) ? is_being_deleted(undelete, volume, err) : 0;
        if (r < 0)
            return r;
        going = r ? json_get_string(volume, "id") : going;
    }
    struct json *object = NULL;
    if (namespace && find_namespace(undelete, namespace, &object, err) < 0)
        return err_code(err);
    if (json_get(object, "metadata.deletionTimestamp"))
        going = str_join(undelete->arena, "namespace ", namespace, NULL);
    if (going)
        err_format(err, -ETIMEDOUT,
                   "%s is still being deleted; `orlop doctor` says what holds it up. Try again "
                   "once it has gone",
                   going);
    return going != NULL;
}

int undelete_await_deletions(struct undelete *undelete, struct err *err)
{
    struct kube_wait wait = kube_wait_for(undelete->run.timeout_ms);
    wait.longest_pause_ms = 3000;
    int r;
    do
        r = look_once(undelete, err);
    while (r > 0 && kube_wait_pause(&wait));
    return r == 0 ? 0 : err_code(err);
}

// -EEXIST if its claim has been made again, with another volume.
static int check_claim_is_free(const struct undelete *undelete, const struct json *volume,
                               struct err *err)
{
    const struct record_owner *target = &undelete->run.claim;
    const char *id = json_get_string(volume, "id");
    const char *namespace = str_or(target->namespace, namespace_of(volume));
    const char *name = str_or(target->name, json_get_string(volume, "claim.name"));
    struct json *claim;
    if (!namespace || !name)
        return err_set(err, -EINVAL, "its record names no claim; give one with --claim");
    if (find_claim(undelete, namespace, name, &claim, err) < 0)
        return err_code(err);
    const char *other = json_get_string(claim, "spec.volumeName");
    if (str_empty(other) || str_eq(other, id) ||
        str_eq(other, json_get_string(pv_of(undelete, volume), "metadata.name")))
        return 0;
    if (target->name)
        return err_set(err, -EEXIST,
                       "claim %s/%s has another volume; give --claim a name that is free",
                       namespace, name);
    return err_set(err, -EEXIST,
                   "claim %s/%s has been made again, with another volume. Run `orlop volume "
                   "undelete %s --claim %s/NEW-NAME`"
                   ". Or stop its workload, delete that claim, and run it without --claim",
                   namespace, name, id, namespace);
}

static void choose(struct undelete *undelete, enum item_kind kind, const struct json *item)
{
    json_append(undelete->chosen[kind], json_copy(undelete->arena, item));
}

// A volume that is still in the store counts if it has no claim: its policy was Retain, or an
// earlier run was interrupted.
static bool is_candidate(const struct undelete *undelete, const struct json *volume)
{
    if (!undelete_is_asked_for(undelete, volume) || json_get_bool(volume, "replaced"))
        return false;
    const struct json *pv = pv_of(undelete, volume);
    return json_member(volume, "deletedAt") || json_get_bool(volume, "orphan") ||
           json_get_bool(volume, "lost") ||
           (pv && !str_eq(json_get_string(pv, "status.phase"), "Bound"));
}

static bool is_recent(const struct json *volume)
{
    return json_member(volume, "deletedAt") || json_get_bool(volume, "lost");
}

// Fails if another candidate has served the same claim. The last one may be the empty volume that
// a StatefulSet made after the accident, so only a person can choose.
static int check_is_only_one(const struct undelete *undelete, const struct json *candidates,
                             const struct json *volume, struct err *err)
{
    struct arena *arena = undelete->arena;
    const char *key = listed_owner_key(arena, volume);
    JSON_FOREACH (other, candidates)
        if (other != volume && is_recent(other) >= is_recent(volume) &&
            str_eq(listed_owner_key(arena, other), key))
            return err_set(err, is_recent(other) == is_recent(volume) ? -EINVAL : -EEXIST,
                           "%s and %s have both served claim %s; undelete one by its id",
                           kept_list_describe(arena, volume), kept_list_describe(arena, other),
                           key);
    return 0;
}

static int choose_volumes(struct undelete *undelete, struct err *err)
{
    struct json *candidates = json_new(undelete->arena, JSON_ARRAY);
    const struct json *lists[] = {undelete->kept[ITEM_VOLUME], undelete->run.volumes};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        JSON_FOREACH (volume, lists[i])
            if (is_candidate(undelete, volume))
                json_append(candidates, json_copy(undelete->arena, volume));
    JSON_FOREACH (volume, candidates) {
        int r = check_is_only_one(undelete, candidates, volume, err);
        if (r == 0)
            r = check_claim_is_free(undelete, volume, err);
        if (r == 0)
            choose(undelete, ITEM_VOLUME, volume);
        else if (r != -EEXIST && r != -EINVAL)
            return r;
        else if (r == -EINVAL || is_recent(volume))
            adopt_run_note(&undelete->run, "volume", volume,
                           listed_owner_key(undelete->arena, volume), r, err);
    }
    return 0;
}

// A namespace also gets back the snapshots that are still in the store and have no VolumeSnapshot.
static int choose_snapshots_of_namespace(struct undelete *undelete, struct err *err)
{
    JSON_FOREACH (snapshot, undelete->kept[ITEM_SNAPSHOT])
        if (undelete_is_asked_for(undelete, snapshot))
            choose(undelete, ITEM_SNAPSHOT, snapshot);
    JSON_FOREACH (snapshot, undelete->run.snapshots) {
        if (!undelete_is_asked_for(undelete, snapshot))
            continue;
        struct json *object = NULL;
        const char *path =
            kube_path(undelete->arena, snapshot_kind.api_version, snapshot_kind.plural,
                      undelete->namespace, json_get_string(snapshot, "volumeSnapshot.name"));
        if (!json_get_bool(snapshot, "orphan") &&
            kube_sync_find(undelete->run.api, path, &object, err) < 0)
            return err_code(err);
        if (!object)
            choose(undelete, ITEM_SNAPSHOT, snapshot);
    }
    return 0;
}

int undelete_choose(struct undelete *undelete, struct err *err)
{
    const struct json *snapshot;
    if (undelete->kind == ITEM_SNAPSHOT) {
        JSON_FOREACH (member, undelete->kept[ITEM_SNAPSHOT])
            if (str_eq(kube_key(undelete->arena, namespace_of(member),
                                json_get_string(member, "group.name")),
                       undelete->name))
                choose(undelete, ITEM_SNAPSHOT, member);
        if (undelete->chosen[ITEM_SNAPSHOT]->length)
            return 0;
        if (kept_list_find(undelete->kept[ITEM_SNAPSHOT], undelete->name, false, undelete->arena,
                           &snapshot, err) < 0)
            return err_code(err);
        choose(undelete, ITEM_SNAPSHOT, snapshot);
        return 0;
    }
    if (undelete->namespace && choose_snapshots_of_namespace(undelete, err) < 0)
        return err_code(err);
    return choose_volumes(undelete, err);
}

// A namespace that has the name of a deleted one may be another tenant's.
enum exit_status undelete_confirm_namespace(const struct invocation *invocation,
                                            const struct undelete *undelete)
{
    const char *name = NULL;
    struct json *namespace = NULL;
    const struct json *tenant = NULL; // a namespace's UID
    struct err err;
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        JSON_FOREACH (item, undelete->chosen[kind]) {
            const char *own = namespace_of(item);
            if (!own || json_get_bool(item, "lost") ||
                !str_eq(str_or(undelete->run.claim.namespace, own), own))
                continue;
            if (!name && find_namespace(undelete, own, &namespace, &err) < 0)
                return command_fail(EXIT_FAILED, "%s", err.msg);
            name = own;
            const struct json *its_tenant = json_member(item, "namespaceUid");
            // The namespace that is yet to be made must not join the data of two earlier ones.
            tenant = namespace ? json_get(namespace, "metadata.uid") : tenant ? tenant : its_tenant;
            if ((namespace || its_tenant) && !json_equal(tenant, its_tenant))
                return confirm(invocation,
                               "Namespace %s %s been made again since this data was in it. Whoever "
                               "uses it now will be able to read the data.",
                               name, json_get_string(item, "namespaceUid") ? "has" : "may have");
        }
    return EXIT_DONE;
}
