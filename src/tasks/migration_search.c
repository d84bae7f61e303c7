#include "tasks/migration_search.h"

#include "base/str.h"
#include "model/names.h"

// A volume that somebody wrote by hand may be a directory that the host uses too, such as /var/log.
// Without node affinity, each node may have a directory of that path with other files in it.
static const char *why_left_out(const struct json *pv, bool is_on_node, bool is_started,
                                bool is_only_node)
{
    if (!is_on_node)
        return "it is on another node; run this there too";
    if (!json_get(pv, "spec.nodeAffinity") && !is_only_node)
        return "its volume does not say which node it is on; on that node, name the claim to move "
               "it";
    const char *provisioner =
        json_string(json_member(json_get(pv, "metadata.annotations"), PROVISIONED_BY_ANNOTATION));
    if (!is_started && provisioner && str_after(provisioner, "local-volume-provisioner"))
        return "its volume is usually a disk of its own; name the claim to move it";
    if (!is_started && !provisioner)
        return "no provisioner made its volume, so the host may use that directory too; name the "
               "claim to move it";
    return NULL;
}

int migration_search(struct kube_sync *api, const char *namespace, const char *node_name,
                     struct json **ret, struct err *err)
{
    struct json *pvs, *nodes;
    if (kube_sync_list(api, kube_path(api->arena, "v1", "nodes", NULL, NULL), "metadata.name",
                       &nodes, err) < 0 ||
        kube_sync_list(api, prebind_pv_path(api->arena, NULL),
                       "metadata.labels metadata.annotations spec.claimRef spec.hostPath "
                       "spec.local spec.volumeMode spec.nodeAffinity status.phase",
                       &pvs, err) < 0)
        return err_code(err);
    *ret = json_new(api->arena, JSON_ARRAY);
    JSON_FOREACH (pv, pvs) {
        const struct json *claim = json_get(pv, "spec.claimRef");
        bool is_started =
            str_eq(json_string(json_member(json_get(pv, "metadata.labels"), MIGRATION_STATE_LABEL)),
                   "started");
        if (!migration_directory(pv) ||
            (!is_started && !str_eq(json_get_string(pv, "status.phase"), "Bound")) ||
            (namespace && !str_eq(json_get_string(claim, "namespace"), namespace)))
            continue;
        int is_on_node = migration_is_on_node(api, pv, node_name, err);
        if (is_on_node < 0)
            return is_on_node;
        json_append(*ret, json_build(api->arena, "{claim: {namespace: %p, name: %p}, message: %s}",
                                     json_member(claim, "namespace"), json_member(claim, "name"),
                                     why_left_out(pv, is_on_node, is_started, nodes->length <= 1)));
    }
    return 0;
}

static const char *class_path(struct arena *arena, const char *name)
{
    return kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, name);
}

int migration_keep_class(struct kube_sync *api, const struct migration *migration,
                         const char *model, bool dry_run, struct err *err)
{
    struct arena *arena = api->arena;
    const char *name = migration->old_class_name;
    struct json *class, *copy;
    if (kube_sync_find(api, class_path(arena, name), &class, err) < 0 ||
        kube_sync_find(api, class_path(arena, str_or(model, "orlop")), &copy, err) < 0)
        return err_code(err);
    if (str_eq(json_get_string(class, "provisioner"), HOSTPATH_DRIVER))
        return !model ||
                       json_equal(json_member(class, "parameters"), json_member(copy, "parameters"))
                   ? 1
                   : err_set(err, -EEXIST,
                             "StorageClass %s is Orlop's already, and not like %.260s; leave out "
                             "--class, or delete the former",
                             name, model);
    if (class)
        return err_set(err, -EEXIST,
                       "StorageClass %s still belongs to %s. Switch that off, as the manual's "
                       "install.md says, or run `kubectl delete storageclass %s`, which harms no "
                       "volume",
                       name, json_get_string(class, "provisioner"), name);
    if (!str_eq(json_get_string(copy, "provisioner"), HOSTPATH_DRIVER))
        return err_set(err, -EINVAL, "Orlop has no StorageClass %.260s here; name one with --class",
                       str_or(model, "orlop"));
    // Of the model's annotations, the mark of the default class must not be copied.
    struct json *schedule = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (each, json_get(copy, "metadata.annotations"))
        if (str_after(each->key, SCHEDULE_PREFIX))
            json_set(schedule, each->key, json_copy(arena, each));
    copy = json_copy(arena, copy);
    json_set(copy, "metadata", json_build(arena, "{name: %s, annotations: %p}", name, schedule));
    if (migration->binding.volume.retained)
        json_set(copy, "reclaimPolicy", json_build(arena, "Retain"));
    const char *path =
        str_join(arena, class_path(arena, NULL), dry_run ? PREBIND_DRY_RUN : "", NULL);
    if (kube_sync_call(api, "POST", path, copy, NULL, err) < 0)
        return err_wrap(err, "make StorageClass %s", name);
    return !dry_run;
}
